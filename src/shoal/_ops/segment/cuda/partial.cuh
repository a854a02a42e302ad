// A thread's columns of the reduction of some consecutive rows.
//
// Exponentials are kept as their greatest exponent and their sum scaled by it. Moments are kept as
// the first value, the mean's distance from that, and the sum of squared deviations, so that data
// far from 0 loses nothing; two sets merge by the formula of Chan, Golub and LeVeque.
#pragma once

#include "convert.cuh"
#include "reducer.cuh"

constexpr bool kExponentials = kOp == Op::logsumexp || kOp == Op::softmax || kOp == Op::log_softmax;
constexpr bool kMoments = kOp == Op::var || kOp == Op::std || kOp == Op::centre;

template <class T>
struct Partial {
  static constexpr int kParts = kMoments ? 3 : kExponentials ? 2 : 1;
  static constexpr int kTallies = kPositions ? kVector : 1;

  T part[kVector][kParts];
  Index tally[kTallies];  // the row of each extremum, or the number of rows

  static __forceinline__ Partial none() {
    Partial partial{};
    for (auto& parts : partial.part) parts[0] = kExponentials ? -infinity<T>() : identity<T>();
    return partial;
  }

  template <class Values>
  static __forceinline__ Partial of(const Values& values, Index row) {
    Partial partial{};
    for (int i = 0; i < kVector; ++i) {
      partial.part[i][0] = widen(values.at[i]);
      if constexpr (kExponentials) partial.part[i][1] = 1;
    }
    for (Index& tally : partial.tally) tally = kPositions ? row : 1;
    return partial;
  }

  // Takes in the rows that follow these. If they only tie with the identity their position is
  // lost, so a segment's partial must start from its first row, never from `none`.
  __forceinline__ void append(const Partial& later) {
    for (int i = 0; i < kVector; ++i) {
      if constexpr (kExponentials) {
        append_exponentials(part[i], later.part[i]);
      } else if constexpr (kMoments) {
        append_moments(part[i], later.part[i], tally[0], later.tally[0]);
      } else {
        if (kPositions && displaces(later.part[i][0], part[i][0])) tally[i] = later.tally[i];
        part[i][0] = combine(part[i][0], later.part[i][0]);
      }
    }
    if constexpr (kOp == Op::mean || kMoments) tally[0] += later.tally[0];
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
    for (int i = 0; i < kVector; ++i) {
      for (int j = 0; j < kParts; ++j) partial.part[i][j] = part[i][j];
    }
    for (int i = 0; i < kTallies; ++i) partial.tally[i] = tally[i];
    return partial;
  }

  __forceinline__ T result(int column, int64 correction) const {
    const T* parts = part[column];
    if constexpr (kExponentials) {
      return parts[0] + logarithm(parts[1]);
    } else if constexpr (kMoments) {
      const T squares = parts[2] + 0 * parts[1];  // NaN if the mean is infinite
      const T variance = tally[0] > correction ? squares / T(tally[0] - correction) : 0;
      return kOp == Op::std ? square_root(variance) : variance;
    } else {
      return kOp == Op::mean ? parts[0] / T(tally[0]) : parts[0];
    }
  }

 private:
  static __forceinline__ void append_exponentials(T* own, const T* later) {
    const T rise = difference(later[0], own[0]), scale = quick_exponential(rise > 0 ? -rise : rise);
    own[1] = rise > 0 ? own[1] * scale + later[1] : own[1] + later[1] * scale;
    if (rise > 0) own[0] = later[0];
  }

  static __forceinline__ void append_moments(T* own, const T* later, Index rows, Index more) {
    const T share = T(more) / T(max(rows + more, Index(1)));
    if (rows == 0) own[0] = later[0];
    const T gap = (later[0] - own[0]) + (later[1] - own[1]);
    own[1] += gap * share;
    own[2] += later[2] + gap * (gap * (T(rows) * share));
  }
};
