// A thread's columns of the reduction of some consecutive rows.
#pragma once

#include "reducer.cuh"

template <class T>
struct Partial {
  static constexpr int kTallies = kPositions ? kVector : 1;

  T value[kVector];
  Index tally[kTallies];  // the row of each extremum, or for a mean the number of rows

  static __forceinline__ Partial none() {
    Partial partial{};
    for (int i = 0; i < kVector; ++i) partial.value[i] = identity<T>();
    return partial;
  }

  // Takes in the rows that follow these. If they only tie with the identity their position is
  // lost, so a segment's partial must start from its first row, never from `none`.
  __forceinline__ void append(const Partial& later) {
    for (int i = 0; i < kVector; ++i) {
      if constexpr (kPositions) {
        if (displaces(later.value[i], value[i])) tally[i] = later.tally[i];
      }
      value[i] = combine(value[i], later.value[i]);
    }
    if constexpr (kOp == Op::mean) tally[0] += later.tally[0];
  }

  // Becomes empty, ready to `append` the first row of a segment.
  __forceinline__ void restart(const Partial& first) {
    *this = none();
    if constexpr (kPositions) {
      for (int i = 0; i < kTallies; ++i) tally[i] = first.tally[i];
    }
  }

  template <class To>
  __forceinline__ Partial<To> as() const {
    Partial<To> partial;
    for (int i = 0; i < kVector; ++i) partial.value[i] = value[i];
    for (int i = 0; i < kTallies; ++i) partial.tally[i] = tally[i];
    return partial;
  }
};
