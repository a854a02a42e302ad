// Fills the empty segments of a sorted reduction.
//
// With offsets, each tile checks a range of the segments. With ids, segments are taken in aligned
// spans of 32. The thread that passes a gap between two ids fills the part that shares a span with
// either id. Tiles search the ids for spans with no rows at all, so one long gap is not left to one
// thread.
#pragma once

#include "output_writer.cuh"

constexpr int kSpan = 32;
// A scatter leaves empty segments alone, and no row reads an empty segment's `Stats`.
constexpr bool kFills = !kAccumulate && !kNormalizes;

struct EmptySegments : OutputWriter {
  // Fills both ends of each gap before a row of [begin, end), and of the gap after the last row.
  __forceinline__ void fill_gaps(const Ids<Id>& ids, Index begin, Index end) const {
    const Index rows = args.num_items;
    Index before = ids.seek(begin - 1);
#pragma unroll 1
    for (Index row = begin; row < end + (begin < end && end == rows); ++row) {
      const Index after = row < rows ? ids.of(row) : args.num_segments;
#pragma unroll 1
      for (Index segment = before + 1; segment < after; ++segment) {
        if (segment % kSpan == 0) segment = max(segment, Index(after & -kSpan));
        if (segment < after) fill(segment);
      }
      before = after;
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
  // A binary search that stops at any row of the segments [low, high).
  __forceinline__ bool has_rows(const Ids<Id>& ids, Index low, Index high) const {
    for (Index begin = 0, end = args.num_items; begin < end;) {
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
