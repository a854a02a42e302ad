// Copies indices, and asserts that they are in range and, if they are offsets, in order.
#include "intrinsics.cuh"

struct Args {
  const Index* indices;
  Narrow* copy;
  int64 count;
  int64 end;
  int64 sorted_length;  // the length of the slices that must not decrease, or 0
};

extern "C" __global__ void __launch_bounds__(kThreads) copy_checked(const Args args) {
  pdl_wait();
  const int64 first = int64(blockIdx.x) * kThreads * kItems + threadIdx.x;
  Index indices[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    indices[i] = args.indices[min(first + i * kThreads, args.count - 1)];
  }
  bool in_range = true, in_order = true;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const int64 at = first + i * kThreads;
    if (at >= args.count) break;
    args.copy[at] = Narrow(indices[i]);
    in_range &= uint64(indices[i]) < uint64(args.end);
    if (args.sorted_length && at && indices[i] < args.indices[at - 1])
      in_order &= at % args.sorted_length == 0;
  }
  require(in_range, "an index is out of range");
  require(in_order, "offsets must not decrease");
}
