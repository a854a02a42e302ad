// Writes the edges of equal bins.
#include "linspace.cuh"

struct Args {
  float64* output;
  int64 linspace[4];
};

extern "C" __global__ void __launch_bounds__(kThreads) write_edges(const Args args) {
  const Linspace linspace = bit_cast<Linspace>(args.linspace);
  const int64 at = int64(blockIdx.x) * kThreads + threadIdx.x;
  if (at <= linspace.bins) args.output[at] = linspace.edge(at);
}
