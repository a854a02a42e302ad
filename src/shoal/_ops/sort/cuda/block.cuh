// Sorts each slice with one block, by the radix sort of `block_sort.cuh`.
#include "block_sort.cuh"
#include "slice_args.cuh"

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm) block_sort(const Args args) {
  pdl_wait();
  const int length = args.length;
  const int64 origin = blockIdx.x * args.length;
  const auto write = [&](int rank, uint32 index, const Value& value) {
    if (args.values) args.values[origin + rank] = value;
    if (!args.indices) return;
    args.indices[origin + rank] = args.payloads ? args.payloads[origin + index] : index;
  };
  const Direction<Value> direction(args.descending);
  sort_in_block(args.x, args.num_slices * length, origin, length, kItems, direction, write);
}
