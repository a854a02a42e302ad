// Fills the empty segments of a sorted reduction.
//
// With offsets, each tile checks a range of the segments. With ids, segments are taken in aligned
// spans of 32. The thread that passes a gap between two ids fills the part that shares a span with
// either id. Tiles search the ids for spans with no rows at all, so one long gap is not left to one
// thread.
#pragma once

#include "output_writer.cuh"

constexpr int kSpan = 32, kInterpolationSteps = 3;
using Gaps = Conditional<kStaged, uint32, uint64>;  // It has a bit for each row of a subtile.

struct EmptySegments : OutputWriter {
  // Fills both ends of the gap before the row `begin + i`, for each bit `i` of `gaps`.
  __forceinline__ void fill_gaps(const Ids<Id>& ids, Index begin, Gaps gaps) const {
#pragma unroll 1
    while (gaps) {
      const int bit = 63 - __clzll(gaps);
      gaps ^= Gaps(1) << bit;
      fill_gap(ids.seek(begin + bit - 1), ids.of(begin + bit));
    }
  }

  __forceinline__ void fill_gap(Index before, Index after) const {
#pragma unroll 1
    for (Index segment = before + 1; segment < after; ++segment) {
      if (segment % kSpan == 0) segment = max(segment, Index(after & -kSpan));
      if (segment < after) fill(segment);
    }
  }

  // Fills the spans without rows in the tile's range of segments. The whole block must call it.
  __forceinline__ void fill_empty_spans(const Ids<Id>& ids) const {
    __shared__ bool is_empty[kSegmentsPerTile / kSpan];
    const Index first = first_segment_of(map.tile), end = first_segment_of(map.tile + 1);
    if (first == end) return;
    bool any = false;
    for (int span = threadIdx.x; first + span * kSpan < end; span += kThreads) {
      const Index low = first + span * kSpan;
      any |= is_empty[span] = !has_rows(ids, low, min(low + kSpan, end));
    }
    if (!__syncthreads_or(any) || !map.active) return;
    for (Index segment = first + map.group; segment < end; segment += map.groups) {
      if (is_empty[(segment - first) / kSpan]) fill(segment);
    }
  }

  // Fills the empty segments in the tile's range, and checks their offsets.
  __forceinline__ void fill_empty(const Offsets<Id>& offsets) const {
    __shared__ uint32 empty[kSegmentsPerTile / kWarp];  // one bit per segment
    const Index first = first_segment_of(map.tile);
    const int count = first_segment_of(map.tile + 1) - first, lane = threadIdx.x % kWarp;
    if (count == 0) return;
    bool any = false, ordered = true;
#pragma unroll 4
    for (int at = threadIdx.x; at - lane < count; at += kThreads) {
      const Index size = offsets.size(first + min(at, count - 1));
      const uint32 bits = __ballot_sync(kFullMask, size == 0);
      if (lane == 0) empty[at / kWarp] = bits;
      any |= size == 0;
      ordered &= size >= 0;
    }
    require_ordered_offsets(ordered);
    if (kFills && __syncthreads_or(any) && map.active) {
      for (int at = map.group; at < count; at += map.groups) {
        if (empty[at / kWarp] >> at % kWarp & 1) fill(first + at);
      }
    }
  }

 private:
  // Searches for any row of the segments [low, high). A few interpolation steps find one if the
  // segments have similar lengths, and otherwise a binary search follows.
  __forceinline__ bool has_rows(const Ids<Id>& ids, Index low, Index high) const {
    const float32 rows_per_segment = args.num_rows * fast_reciprocal(float32(args.num_segments));
    Index row = args.num_rows / 2, found = args.num_rows ? ids.of(row) : 0;
    // The middle row shows whether that is likely, and stays cached.
    const Index error = found - args.num_segments / 2;
    const bool is_even = args.num_rows && max(error, -error) <= args.num_segments / 256 + kSpan;
#pragma unroll 1
    for (int step = 0; is_even && step < kInterpolationSteps; ++step) {
      const float32 distance = (low + (high - low) / 2 - found) * rows_per_segment;
      row = clamp<int64>(row + int64(distance), 0, args.num_rows - 1);
      found = ids.of(row);
      if (found >= low && found < high) return true;
    }
    for (Index begin = 0, end = args.num_rows; begin < end;) {
      const Index middle = begin + (end - begin) / 2, segment = ids.of(middle);
      if (segment < low) {
        begin = middle + 1;
      } else if (segment >= high) {
        end = middle;
      } else {
        return true;
      }
    }
    return false;
  }
  __forceinline__ Index first_segment_of(int64 tile) const {
    return min(tile * args.tile_segments, args.num_segments);
  }
};
