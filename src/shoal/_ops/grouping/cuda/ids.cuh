// Cursors that find the segment of a row, from ids or from offsets. A skipped row gets -1 or S, so
// sorted ids stay sorted.
#pragma once

#include "convert.cuh"
#include "search.cuh"

template <class T>
struct Ids {
  const T* ids;  // starts at row `origin`
  Index origin, num_segments;

  __forceinline__ Index of(Index row) const {
    return clamp<Index>(ids[row - origin], -1, num_segments);
  }
  // Like `of`, but also accepts row -1.
  __forceinline__ Index seek(Index row) const { return row < 0 ? -1 : of(row); }
};

// The ids of fewer than 32 rows, read once to find where their runs end.
template <class T>
struct ShortIds : Ids<T> {
  Index begin;
  uint32 ends;             // Bit i is set if a run ends before row `begin + i`.
  bool decreases = false;  // also from the row before

  __forceinline__ ShortIds(const Ids<T>& all, Index begin, int rows)
      : Ids<T>(all), begin(begin), ends(1u << rows) {
    const T* ids = all.ids + (begin - all.origin);
#pragma unroll 4
    for (int i = 1; i < rows; ++i) {
      ends |= uint32(ids[i] != ids[i - 1]) << i;
      decreases |= ids[i] < ids[i - 1];
    }
    // Ids may decrease among those that are skipped.
    const int suspects = decreases ? rows : min(rows, 1);
    decreases = false;
#pragma unroll 1
    for (int i = 0; i < suspects; ++i) decreases |= all.of(begin + i) < all.seek(begin + i - 1);
  }
  __forceinline__ Index run_end(Index row) const { return row + __ffs(ends >> (row - begin + 1)); }
};

// A cursor over offsets. `seek` places it, and `of` then takes rows below N in increasing order.
template <class T>
struct Offsets {
  const T* offsets;
  Index num_rows, num_segments;
  Index segment, end;  // the current segment, and the row after it

  __forceinline__ Index start(Index segment) const {
    return clamp<Index>(offsets[segment], 0, num_rows);
  }
  __forceinline__ Index size(Index segment) const { return start(segment + 1) - start(segment); }
  // The whole warp must call this together, and lane 0 must have the lowest row.
  __forceinline__ void seek(Index row) {
    // Search together for the first boundary past the lowest row, from an interpolated guess.
    const Index least = __shfl_sync(kFullMask, row, 0);
    const auto past = [&](Index segment) { return start(segment) > least; };
    const Index guess = (least + 1.f) / (num_rows + 1.f) * num_segments;
    const Index next = warp_search<Index>(0, num_segments + 1, guess, past);
    // The warp loads the next 32 boundaries, and each lane counts those that its row has passed.
    const Index mine = next + threadIdx.x % kWarp;
    const Index boundary = mine <= num_segments ? start(mine) : num_rows;
    int passed = 0;
    for (int step = kWarp / 2; step > 0; step /= 2) {
      if (__shfl_sync(kFullMask, boundary, passed + step - 1) <= row) passed += step;
    }
    segment = min(next + passed - 1, num_segments);
    end = __shfl_sync(kFullMask, boundary, passed);
    of(row);
  }
  __forceinline__ Index of(Index row) {
    if (row < end || enter(segment + 1) > row) return segment;
    const auto past = [&](Index segment) { return start(segment) > row; };
    enter(gallop<Index>(segment + 2, num_segments + 1, past) - 1);
    return segment;
  }
  // Returns the end of the run that `of` last found.
  __forceinline__ Index run_end(Index) const { return end; }
  __forceinline__ Index enter(Index found) {
    segment = found;
    return end = found < num_segments ? start(found + 1) : num_rows;
  }
};

__forceinline__ void require_ordered_offsets(bool ordered) {
  require(ordered, "offsets must not decrease");
}

// Checks every offset, with the threads of the whole grid.
template <class T>
__forceinline__ void check_all_offsets(const Offsets<T>& offsets, int64 num_segments) {
  const int64 step = int64(gridDim.x) * kThreads;
  for (int64 at = int64(blockIdx.x) * kThreads + threadIdx.x; at < num_segments; at += step) {
    require_ordered_offsets(offsets.size(at) >= 0);
  }
}

// Returns whether an id names one of the segments, so that its row is not skipped.
__forceinline__ bool is_segment(Index segment, Index num_segments) {
  return Bits<Index>(segment) < Bits<Index>(num_segments);
}
