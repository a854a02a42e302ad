// Fills the empty segments of a sorted reduction.
//
// Segments are taken in spans of 32. The thread that passes a gap between two ids fills the part
// that shares a span with either. Spans with no rows at all are found by searching the ids, so
// that one long gap is not left to one thread.
#pragma once

#include "table.cuh"

constexpr int kSpan = 32;
constexpr bool kFills = !kOnto && !kSummarises;  // no row reads an empty segment's summary

struct Gaps : Table {
  // The ends of the gaps that come before the rows [begin, end), or after the very last row.
  __forceinline__ void fill_gaps(const Ids<Id>& ids, Index begin, Index end) const {
    const Index rows = args.num_rows;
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

  // The spans without rows among the tile's share of the segments. The whole block calls it.
  __forceinline__ void fill_vacant(const Ids<Id>& ids) const {
    __shared__ bool vacant[kSegmentsPerTile / kSpan];
    const Index first = share_begin(), end = share_end();
    if (first == end) return;
    bool any = false;
    for (int span = threadIdx.x; first + span * kSpan < end; span += kThreads) {
      const Index low = first + span * kSpan;
      any |= vacant[span] = !has_rows(ids, low, min(low + kSpan, end));
    }
    if (!__syncthreads_or(any) || !place.active) return;
    for (Index segment = first + place.group; segment < end; segment += place.groups) {
      if (vacant[(segment - first) / kSpan]) fill(segment);
    }
  }

  // The empty segments of the tile's share, whose offsets are also checked.
  __forceinline__ void fill_empty(const Offsets<Id>& offsets) const {
    __shared__ uint32 empty[kSegmentsPerTile / kWarp];  // a bit for each
    const Index first = share_begin();
    const int count = share_end() - first, lane = threadIdx.x % kWarp;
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
    if (kFills && __syncthreads_or(any) && place.active) {
      for (int at = place.group; at < count; at += place.groups) {
        if (empty[at / kWarp] >> at % kWarp & 1) fill(first + at);
      }
    }
  }

 private:
  // A bisection that stops at any row of the segments [low, high).
  __forceinline__ bool has_rows(const Ids<Id>& ids, Index low, Index high) const {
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
  __forceinline__ Index share_begin() const {
    return min(place.tile * args.share, args.num_segments);
  }
  __forceinline__ Index share_end() const {
    return min((place.tile + 1) * args.share, args.num_segments);
  }
};
