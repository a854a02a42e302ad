// The per-segment statistics that a normalization applies to each column of each row.
#pragma once

#include "convert.cuh"
#include "reducer.cuh"

constexpr bool kNormalizes =
    kOp == Op::softmax || kOp == Op::log_softmax || kOp == Op::center || kOp == Op::softmax_jvp;

struct Stats {
  using Wide = Widened<Result>;
  static constexpr int kParts = kOp == Op::softmax_jvp ? 1 : 2;

  Wide part[kParts];  // the shift that is subtracted, then a factor or a second shift

  // Builds the statistics from the parts of a `Partial`.
  template <class T>
  static __forceinline__ Stats of(const T* parts) {
    T shift = parts[0], second = parts[kParts - 1];
    if constexpr (kOp == Op::softmax || kOp == Op::log_softmax) {
      second = kOp == Op::softmax ? 1 / second : logarithm(second);
      // A segment that is all -inf is shifted by 0, so it stays -inf. A NaN stays in the sum.
      if (shift == -infinity<T>()) shift = 0;
    }
    if constexpr (kOp == Op::center) second *= parts[3];
    Stats stats;
    stats.part[kParts - 1] = second;
    stats.part[0] = shift;
    return stats;
  }

  template <class T>
  __forceinline__ T normalize(T value, T weight) const {
    const T second = part[kParts - 1];
    if constexpr (kOp == Op::softmax) return exponential(difference(value, part[0])) * second;
    if constexpr (kOp == Op::log_softmax) return difference(value, part[0]) - second;
    if constexpr (kOp == Op::center) return (value - part[0]) - second;
    return weight * (value - part[0]);
  }
};
