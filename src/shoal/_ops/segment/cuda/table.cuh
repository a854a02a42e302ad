// Writes a thread's columns of the result of a sorted reduction, empty segments included.
//
// Segments are taken in spans of 32. The thread that passes a gap between two ids fills the part
// that shares a span with either. Spans with no rows at all are found by searching the ids, so
// that one long gap is not left to one thread.
#pragma once

#include "axes.cuh"
#include "membership.cuh"
#include "partial.cuh"
#include "place.cuh"
#include "summary.cuh"
#include "vector.cuh"

constexpr int kSpan = 32;
constexpr bool kFills = !kOnto && !kSummarises;  // no row reads an empty segment's summary

struct Table {
  const Args& args;
  const Place& place;

  template <class T>
  __forceinline__ void write(Index segment, const Partial<T>& partial) const {
    if (!is_kept(segment, args.num_segments)) return;
    if constexpr (kOnto) {
      write_onto(segment, partial);
    } else if constexpr (kSummarises) {
      Vector<Summary, kVector> summaries;
      for (int i = 0; i < kVector; ++i) summaries.at[i] = Summary::of(partial.part[i]);
      summaries.store(reinterpret_cast<Summary*>(args.output), cell_of(segment));
    } else if (partial.is_void()) {
      fill(segment);
    } else {
      Positions positions;
      for (int i = 0; i < kVector; ++i) positions.at[i] = partial.position(i);
      store(segment, results(partial), positions);
    }
  }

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
    const Index rows = args.num_rows, first = share_begin(), end = share_end();
    if (first == end) return;
    bool any = false;
    for (int span = threadIdx.x; first + span * kSpan < end; span += kThreads) {
      const Index low = first + span * kSpan;
      const Index row = bisect<Index>(0, rows, [&](Index row) { return ids.of(row) >= low; });
      any |= vacant[span] = row == rows || ids.of(row) >= min(low + kSpan, end);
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
      const uint32 bits = __ballot_sync(kWholeWarp, size == 0);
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

  __forceinline__ void fill(Index segment) const {
    const Position nowhere = kLocated ? args.all_rows : 0;
    store(segment, Values::all(from_argument<Result>(args.fill)), Positions::all(nowhere));
  }

 private:
  using Values = Vector<Result, kVector>;
  using Positions = Vector<Position, kVector>;

  template <class T>
  __forceinline__ Values results(const Partial<T>& partial) const {
    Values values;
    for (int i = 0; i < kVector; ++i)
      values.at[i] = narrow<Result>(partial.result(i, args.correction));
    return values;
  }
  template <class T>
  __forceinline__ void write_onto(Index segment, const Partial<T>& partial) const {
    int64 offsets[2];
    locate(args.axes, cell_of(segment), offsets);
    Values own[1];
    Values::load_batch(own, args.output, {offsets[0]});
    Partial<T> whole = args.include_self ? Partial<T>::of(own[0], 0) : Partial<T>::none();
    whole.append(partial);
    results(whole).store(args.output, offsets[0]);
  }
  __forceinline__ int64 cell_of(Index segment) const { return segment * args.width + place.column; }
  __forceinline__ Index share_begin() const {
    return min(place.tile * args.share, args.num_segments);
  }
  __forceinline__ Index share_end() const {
    return min((place.tile + 1) * args.share, args.num_segments);
  }
  __forceinline__ void store(Index segment, const Values& values,
                             const Positions& positions) const {
    values.store(args.output, cell_of(segment));
    if constexpr (kPositions) positions.store(args.positions, cell_of(segment));
  }
};
