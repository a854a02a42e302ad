// Finds the offsets of the segments from their ids, once those are sorted with skipped rows last.
#include "ids.cuh"

struct Args {
  const Id* ids;
  const Index* sorted_ids;  // read instead of `ids`, unless `is_unsorted` points to 0
  uint64* is_unsorted;      // may be null
  Index* offsets;
  int64 num_rows;
  int64 num_segments;
  int64 by_row;  // whether to renumber the segments, as `numbers_by_row` describes
};

__forceinline__ Index key_of(Id id, Index num_segments) {
  return min(Bits<Index>(clamp<Index>(id, -1, num_segments)), Bits<Index>(num_segments));
}

// Sets `is_unsorted`, which starts at 0, to N if the ids need a sort. That is the sort's length.
extern "C" __global__ void __launch_bounds__(kThreads) check_sorted(const Args args) {
  pdl_wait();
  const Index last = args.num_rows - 1, step = gridDim.x * kThreads * kItems;
  for (Index first = blockIdx.x * kThreads * kItems; first < last; first += step) {
    bool decreases = false;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const Id* pair = args.ids + min(Index(first + i * kThreads + threadIdx.x), last - 1);
      decreases |= key_of(pair[1], args.num_segments) < key_of(pair[0], args.num_segments);
    }
    if (__any_sync(kFullMask, decreases)) {
      if (threadIdx.x % kWarp == 0) store_relaxed(args.is_unsorted, uint64(args.num_rows));
      return;
    }
  }
}

// Each thread searches for one offset, so a run of empty segments costs no more than any other.
extern "C" __global__ void __launch_bounds__(kThreads) find_offsets(const Args args) {
  pdl_wait();
  __shared__ Index bounds[2];
  const Index num_rows = args.num_rows, num_segments = args.num_segments;
  const bool was_sorted = args.is_unsorted && *args.is_unsorted == 0;
  const auto key_at = [&](Index at) {
    return was_sorted ? key_of(args.ids[at], num_segments) : args.sorted_ids[at];
  };
  // Returns the test of whether a position is at or past an offset.
  const auto is_from = [&](Index number) {
    if (args.by_row && number > 0) number = min(key_at(number - 1) + 1, num_segments);
    return [&, number](Index at) { return key_at(at) >= number; };
  };

  // Two warps find the range of positions that the whole block searches.
  const Index first = Index(blockIdx.x) * kThreads, warp = threadIdx.x / kWarp;
  const Index last = args.by_row ? num_rows : num_segments;
  if (warp < 2) {
    const Index number = min(first + warp * (kThreads - 1), last);
    const Index guess = args.by_row ? number : Index(number / (last + 1.f) * num_rows);
    const Index found = warp_search<Index>(0, num_rows, guess, is_from(number));
    if (threadIdx.x % kWarp == 0) bounds[warp] = found;
  }
  __syncthreads();
  const Index number = first + threadIdx.x;
  if (number <= last) args.offsets[number] = bisect(bounds[0], bounds[1], is_from(number));
}
