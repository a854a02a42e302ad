// What the rows of a segment are normalised by: a few numbers for each column, and their use.
#pragma once

#include "convert.cuh"
#include "reducer.cuh"

constexpr bool kSummarises =
    kOp == Op::softmax || kOp == Op::log_softmax || kOp == Op::center || kOp == Op::softmax_jvp;

struct Summary {
  using Wide = Widened<Value>;
  static constexpr int kParts = kOp == Op::softmax_jvp ? 1 : 2;

  Wide part[kParts];  // what is subtracted from a row, and then what finishes it

  // From the parts of a `Partial`.
  template <class T>
  static __forceinline__ Summary of(const T* parts) {
    T shift = parts[0], finish = parts[kParts - 1];
    if constexpr (kOp == Op::softmax || kOp == Op::log_softmax) {
      finish = kOp == Op::softmax ? 1 / finish : logarithm(finish);
      // Rows that are all -inf are shifted by 0, which leaves them so. A NaN stays in the sum.
      if (shift == -infinity<T>()) shift = 0;
    }
    if constexpr (kOp == Op::center) finish *= parts[3];
    Summary summary;
    summary.part[kParts - 1] = finish;
    summary.part[0] = shift;
    return summary;
  }

  template <class T>
  __forceinline__ T normalise(T value, T weight) const {
    const T finish = part[kParts - 1];
    if constexpr (kOp == Op::softmax) return exponential(difference(value, part[0])) * finish;
    if constexpr (kOp == Op::log_softmax) return difference(value, part[0]) - finish;
    if constexpr (kOp == Op::center) return (value - part[0]) - finish;
    return weight * (value - part[0]);
  }
};
