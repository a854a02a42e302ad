// Writes a thread's columns of the result of a reduction.
#pragma once

#include "axes.cuh"
#include "ids.cuh"
#include "partial.cuh"
#include "place.cuh"
#include "summary.cuh"
#include "vector.cuh"

template <class T>
__forceinline__ Vector<Summary, kVector> summarise(const Partial<T>& partial) {
  Vector<Summary, kVector> summaries;
  for (int i = 0; i < kVector; ++i) summaries.at[i] = Summary::of(partial.part[i]);
  return summaries;
}

struct Table {
  const Args& args;
  const Place& place;

  template <class T>
  __forceinline__ void write(Index segment, const Partial<T>& partial) const {
    if (!is_kept(segment, args.num_segments)) return;
    if constexpr (kOnto) {
      write_onto(args, segment, partial);
    } else if constexpr (kSummarises) {
      summarise(partial).store(reinterpret_cast<Summary*>(args.output), cell_of(segment));
    } else if (partial.is_void()) {
      fill(segment);
    } else {
      Positions positions;
      for (int i = 0; i < kVector; ++i) positions.at[i] = partial.position(i);
      store(segment, results(partial), positions);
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
  template <class T, class Strided>
  __forceinline__ void write_onto(const Strided& args, Index segment,
                                  const Partial<T>& partial) const {
    int64 offsets[2];
    locate(args.axes, cell_of(segment), offsets);
    Values own[1];
    Values::load_batch(own, args.output, {offsets[0]});
    Partial<T> whole = args.include_self ? Partial<T>::of(own[0], 0) : Partial<T>::none();
    whole.append(partial);
    results(whole).store(args.output, offsets[0]);
  }
  __forceinline__ int64 cell_of(Index segment) const { return segment * args.width + place.column; }
  __forceinline__ void store(Index segment, const Values& values,
                             const Positions& positions) const {
    values.store(args.output, cell_of(segment));
    if constexpr (kPositions) positions.store(args.positions, cell_of(segment));
  }
};
