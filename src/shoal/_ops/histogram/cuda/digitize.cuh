// The steps before and after a search of monotonic bins. The host does not know their direction.
#include "convert.cuh"

struct Args {
  const Edge* bins;
  Edge* increasing;
  Position* indices;
  int64 length;  // of the bins, at least 1
  int64 count;   // of the indices
};

__forceinline__ bool decreases(const Args& args) {
  return args.bins[0] > args.bins[args.length - 1];
}

// Copies the bins in increasing order, and checks that they are monotonic.
extern "C" __global__ void __launch_bounds__(kThreads) copy_increasing(const Args args) {
  pdl_wait();
  const int64 at = int64(blockIdx.x) * kThreads + threadIdx.x;
  if (at >= args.length) return;
  const bool flips = decreases(args);
  const Edge edge = args.bins[at], earlier = args.bins[max(at - 1, int64(0))];
  require(at == 0 || (flips ? earlier >= edge : earlier <= edge), "bins must be monotonic");
  args.increasing[flips ? args.length - 1 - at : at] = edge;
}

// Turns positions in the copy into positions in the bins themselves.
extern "C" __global__ void __launch_bounds__(kThreads) mirror_indices(const Args args) {
  pdl_wait();
  if (!decreases(args)) return;
  const int64 stride = int64(gridDim.x) * kThreads;
#pragma unroll 4
  for (int64 at = int64(blockIdx.x) * kThreads + threadIdx.x; at < args.count; at += stride)
    args.indices[at] = args.length - args.indices[at];
}
