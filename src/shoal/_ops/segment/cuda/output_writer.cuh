// The epilogue of a reduction: finishes a thread's columns of a segment, and stores them. Include
// it after `Args` is declared.
#pragma once

#include "axes.cuh"
#include "columns.cuh"
#include "ids.cuh"
#include "partial.cuh"
#include "stats.cuh"
#include "thread_map.cuh"
#include "vector.cuh"

// A scatter leaves empty segments alone, and no row reads an empty segment's `Stats`.
constexpr bool kFills = !kAccumulate && !kNormalizes;

template <class T>
__forceinline__ Vector<Stats, kVector> stats_of(const Partial<T>& partial) {
  Vector<Stats, kVector> stats;
  for (int i = 0; i < kVector; ++i) stats.at[i] = Stats::of(partial.part[i]);
  return stats;
}

// Shared memory that stands in for a range of the output, so that the block can store it coalesced.
struct OutputWindow {
  Result* results = nullptr;
  Index first = 0;
  uint32 segments = 0;

  // Makes every segment empty. The whole block calls this and `flush`, with barriers between.
  __forceinline__ void clear(const Args& args) const {
#pragma unroll 1
    for (int i = threadIdx.x; i < int(segments) * int(args.width); i += kThreads) {
      results[i] = from_argument<Result>(args.fill);
    }
  }
  // Stores the segments before `end`.
  __forceinline__ void flush(const Args& args, Index end) const {
    const int count = clamp<Index>(end - first, 0, segments) * int(args.width);
    Result* const to = args.output + first * args.width;
#pragma unroll 1
    for (int i = threadIdx.x; i < count; i += kThreads) to[i] = results[i];
  }
};

struct OutputWriter {
  const Args& args;
  const ThreadMap& map;
  OutputWindow window = {};

  template <class T>
  __forceinline__ void write(Index segment, const Partial<T>& partial) const {
    if (!is_segment(segment, args.num_segments)) return;
    if constexpr (kAccumulate) {
      accumulate_strided(args, segment, partial);
    } else if constexpr (kNormalizes) {
      stats_of(partial).store(reinterpret_cast<Stats*>(args.output), offset_of(segment));
    } else if (partial.all_skipped()) {
      fill(segment);
    } else {
      Positions positions;
      for (int i = 0; i < kVector; ++i) {
        const bool has_no_row = kArgExtremum && partial.lacks_result(i, 0);
        positions.at[i] = has_no_row ? args.num_rows : partial.position(i);
      }
      store(segment, results(partial), positions);
    }
  }

  // Writes an empty segment.
  __forceinline__ void fill(Index segment) const {
    const Position no_row = kArgExtremum ? args.num_rows : 0;
    store(segment, Values::all(from_argument<Result>(args.fill)), Positions::all(no_row));
  }

 private:
  using Values = Vector<Result, kVector>;
  using Positions = Vector<Position, kVector>;

  template <class T>
  __forceinline__ Values results(const Partial<T>& partial) const {
    Values values;
    for (int i = 0; i < kVector; ++i) {
      values.at[i] = partial.lacks_result(i, args.correction)
                         ? from_argument<Result>(args.fill)
                         : narrow<Result>(partial.result(i, args.correction));
    }
    return values;
  }
  // Combines with the output's contents. It is a template because only `CarryArgs` has these
  // fields.
  template <class T, class StridedArgs>
  __forceinline__ void accumulate_strided(const StridedArgs& args, Index segment,
                                          const Partial<T>& partial) const {
    int64 offsets[2];
    locate(args.axes, offset_of(segment), offsets);
    Values current[1];
    Values::load_batch(current, args.output, {offsets[0]});
    Partial<T> combined =
        args.include_self ? Partial<T>::of(current[0], current[0], 0) : Partial<T>::none();
    combined.append(partial);
    results(combined).store(args.output, offsets[0]);
  }
  __forceinline__ int64 offset_of(Index segment) const {
    return segment * args.width + first_column(map.column);
  }
  __forceinline__ void store(Index segment, const Values& values,
                             const Positions& positions) const {
    if (Bits<Index>(segment - window.first) < window.segments) {
      Result* to = window.results + int(segment - window.first) * int(args.width) + int(map.column);
      for (int i = 0; i < kVector; ++i) to[i] = values.at[i];
      return;
    }
    store_columns(values, args.output, offset_of(segment));
    if constexpr (kPositions) store_columns(positions, args.positions, offset_of(segment));
  }
};
