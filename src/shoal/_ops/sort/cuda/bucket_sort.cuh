// Sorts tiles of whole buckets in shared memory, from the spare buffers into the outputs. This is
// the last step of the sort that `bucket_counts.cuh` describes.
#include "block_sort.cuh"
#include "bucket_args.cuh"
#include "interpolation_sort.cuh"

// Sorts the `length` elements at `begin`, unless they are too uneven. Returns whether it did.
__forceinline__ bool try_even_tile(const Args& args, int begin, int length) {
  // Indices can break ties themselves. Other payloads are fetched by their place.
  const bool is_tagged = kWritesIndices && !args.payloads;
  const auto write = [&](uint32 to, uint32 tag, Value value) {
    if (args.writes_values) args.values[to] = value;
    if (kWritesIndices) args.indices[to] = is_tagged ? tag : args.spare_payloads[tag];
  };
  const Payload* tags = is_tagged ? args.spare_payloads : nullptr;
  return try_interpolation_sort(args.spare_values, tags, begin, length, args.descending, write);
}

// Sorts any tile, by radix. The payloads then replace the values in shared memory, and follow them.
__forceinline__ void sort_uneven_tile(const Args& args, int begin, int length) {
  const int size = args.num_slices * args.length, items = (length + kThreads - 1) / kThreads;
  const auto write = [&](uint32 rank, uint32, Value value) {
    if (args.writes_values) args.values[begin + rank] = value;
  };
  const Direction<Value> direction(args.descending);
  sort_in_block(args.spare_values, size, begin, length, items, direction, write);
  if (!kWritesIndices) return;
  __syncthreads();
  uint8* free = slice_memory();
  const Payload* payloads = stage(free, args.spare_payloads, size, begin, begin + length);
  cp_async_wait_all();
  __syncthreads();
#pragma unroll 2
  for (uint32 rank = threadIdx.x; rank < length; rank += kThreads) {
    args.indices[begin + rank] = payloads[sorted_index(rank)];
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm) sort_buckets(const Args args) {
  pdl_wait();
  if (!(*args.all_active & kBucketed)) return;
  const uint32 groups = args.parts, lane = threadIdx.x % kWarp;
#pragma unroll 1
  for (uint32 task = blockIdx.x; task < groups * uint32(args.num_slices); task += gridDim.x) {
    // Each lane holds one of the group's bounds, and each tile takes as many buckets as fit.
    const uint32 slice = task / groups, group = args.group;
    const uint32 bucket = task % groups * group + min(lane, group);
    const uint32 buckets = args.buckets, length = args.length;
    const int bound =
        slice * length + (bucket < buckets ? args.starts[slice * buckets + bucket] : length);
    if (!(args.active_passes[slice] & kBucketed)) continue;
#pragma unroll 1
    for (int begin = __shfl_sync(kFullMask, bound, 0);;) {
      const int fitting = __popc(__ballot_sync(kFullMask, bound - begin <= kTileKeys));
      const int end = __shfl_sync(kFullMask, bound, fitting - 1);
      if (end == begin) break;
      if (!try_even_tile(args, begin, end - begin)) sort_uneven_tile(args, begin, end - begin);
      __syncthreads();
      begin = end;
    }
  }
}
