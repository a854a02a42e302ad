// The epilogue of a reduction: finishes a thread's columns of a segment, and stores them. Include
// it after `Args` is declared.
#pragma once

#include "axes.cuh"
#include "ids.cuh"
#include "partial.cuh"
#include "stats.cuh"
#include "thread_map.cuh"
#include "vector.cuh"

template <class T>
__forceinline__ Vector<Stats, kVector> stats_of(const Partial<T>& partial) {
  Vector<Stats, kVector> stats;
  for (int i = 0; i < kVector; ++i) stats.at[i] = Stats::of(partial.part[i]);
  return stats;
}

struct OutputWriter {
  const Args& args;
  const ThreadMap& map;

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
  // Combines with the output's contents. It is a template because only sorted.cuh has these fields.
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
  __forceinline__ int64 offset_of(Index segment) const { return segment * args.width + map.column; }
  __forceinline__ void store(Index segment, const Values& values,
                             const Positions& positions) const {
    values.store(args.output, offset_of(segment));
    if constexpr (kPositions) positions.store(args.positions, offset_of(segment));
  }
};
