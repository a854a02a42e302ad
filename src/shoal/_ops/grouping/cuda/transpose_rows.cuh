// Swaps the first two axes of an array of shape [rows, columns, width]. The stores coalesce, and
// the loads do so in runs of `width` elements.
#include "intrinsics.cuh"

struct Args {
  const Value* source;
  Value* target;
  int64 count;
  int64 rows;
  int64 columns;
  int64 width;
};

extern "C" __global__ void __launch_bounds__(kThreads) transpose_rows(const Args args) {
  pdl_wait();
  const int64 first = int64(blockIdx.x) * (kThreads * kItems) + threadIdx.x;
  const Index rows = args.rows, columns = args.columns, width = args.width;
  Value values[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const Index at = min(first + i * kThreads, args.count - 1), entry = at / width;
    values[i] = args.source[(entry % rows * columns + entry / rows) * width + at % width];
  }
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (first + i * kThreads < args.count) args.target[first + i * kThreads] = values[i];
  }
}
