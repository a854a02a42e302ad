// Writes the length of each segment to every column of its row, or finds the greatest length.
#include "partition.cuh"
#include "scan.cuh"

struct Args : PartitionArgs {
  Output* output;
  int64 are_lengths;  // whether `offsets` holds the lengths themselves
  int64 width;
};

// The result is negative if the offsets decrease.
__forceinline__ Index length_of(const Args& args, int64 segment) {
  const Offsets<Id> offsets = offsets_of(args);
  const Index end = offsets.start(segment + !args.are_lengths);
  return end - (args.are_lengths ? 0 : offsets.start(segment));
}

extern "C" __global__ void __launch_bounds__(kThreads) write_lengths(const Args args) {
  pdl_wait();
  const int64 first = int64(blockIdx.x) * kThreads * kItems + threadIdx.x;
  const int64 count = args.num_segments * args.width;
  Index lengths[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const uint64 at = min(first + i * kThreads, count - 1);
    lengths[i] = length_of(args, args.width == 1 ? at : at / args.width);
  }
  bool ordered = true;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    ordered &= lengths[i] >= 0;
    if (first + i * kThreads < count) args.output[first + i * kThreads] = lengths[i];
  }
  require_ordered_offsets(ordered);
}

// Each block writes the greatest of the lengths that it reads.
extern "C" __global__ void __launch_bounds__(kThreads) find_longest(const Args args) {
  pdl_wait();
  __shared__ Index per_warp[kThreads / kWarp];
  const int64 step = int64(gridDim.x) * kThreads;
  Index longest = 0;
  bool ordered = true;
#pragma unroll 8
  for (int64 at = blockIdx.x * kThreads + threadIdx.x; at < args.num_segments; at += step) {
    const Index length = length_of(args, at);
    longest = max(longest, length);
    ordered &= length >= 0;
  }
  require_ordered_offsets(ordered);
  longest = warp_reduce(longest, [](Index a, Index b) { return max(a, b); });
  if (threadIdx.x % kWarp == 0) per_warp[threadIdx.x / kWarp] = longest;
  __syncthreads();
  if (threadIdx.x > 0) return;
  for (const Index each : per_warp) longest = max(longest, each);
  args.output[blockIdx.x] = longest;
}
