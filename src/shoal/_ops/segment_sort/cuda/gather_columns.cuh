// Copies `[N, width]` to `[width, N]` in the order of a partition, so that each column of each
// segment is contiguous. A single column that turns out to be in order needs no copy.
#include "transpose_tile.cuh"
#include "intrinsics.cuh"

struct Args : TransposeArgs {
  const Index* order;  // these two are as in `PartitionArgs`
  const uint64* is_unsorted;
};

extern "C" __global__ void __launch_bounds__(kThreads) gather_columns(const Args args) {
  pdl_wait();
  const Index* order = args.is_unsorted && *args.is_unsorted == 0 ? nullptr : args.order;
  if (!order && args.columns == 1) return;
  transpose_tile(args, [&](int64 position) { return order ? order[position] : position; });
}
