// A thread's columns of the reduction of some consecutive rows.
//
// A product of floats is kept as a mantissa and an exponent. Exponentials are kept as their
// greatest exponent and their sum scaled by it. Moments are kept as the first value, the mean's
// distance from that, and the sum of squared deviations, so that data far from 0 loses nothing; two
// sets merge by the formula of Chan, Golub and LeVeque. The last two are measured in a unit, the
// power of two near the greatest magnitude, so that no square overflows or vanishes.
#pragma once

#include "convert.cuh"
#include "reducer.cuh"
#include "scaled.cuh"

constexpr bool kScaled = kOp == Op::prod && kIsFloat<Wide>;
constexpr bool kExponentials = kOp == Op::logsumexp || kOp == Op::softmax || kOp == Op::log_softmax;
constexpr bool kMoments = kOp == Op::var || kOp == Op::std || kOp == Op::center;
constexpr bool kLocated = kExtremum && kPositions;
// Whether the result depends on which rows have their sources inside the data.
constexpr bool kTracksKept = kSourced && (kExtremum || kOp == Op::mean);

template <class T>
struct Partial {
  static constexpr int kParts = kMoments ? 4 : kExponentials || kScaled ? 2 : 1;
  static constexpr int kTallies = kLocated ? kVector : 1;
  static constexpr Index kNoRow = kLocated && kSourced ? -1 : 0;

  T part[kVector][kParts];
  Index tally[kTallies];  // the row of each extremum, or the number of rows

  static __forceinline__ Partial none() {
    Partial partial{};
    for (auto& parts : partial.part) parts[0] = kExponentials ? -infinity<T>() : identity<T>();
    for (Index& tally : partial.tally) tally = kNoRow;
    return partial;
  }

  // The values of a row that is not `kept` must be the identity.
  template <class Values>
  static __forceinline__ Partial of(const Values& values, Index row, bool kept = true) {
    Partial partial{};
    for (int i = 0; i < kVector; ++i) {
      T* parts = partial.part[i];
      parts[0] = widen_to<T>(values.at[i]);
      if constexpr (kScaled) set(parts, Scaled<T, T>(parts[0]));
      if constexpr (kExponentials) parts[1] = 1;
      if constexpr (kMoments) parts[3] = unit_of(parts[0]);
    }
    for (Index& tally : partial.tally) tally = !kept ? kNoRow : kLocated ? row : 1;
    return partial;
  }

  // Whether it has taken rows, but none that was kept.
  __forceinline__ bool is_void() const { return kTracksKept && tally[0] == kNoRow; }

  // Takes in the rows that follow these. If they only tie with the identity their position is
  // lost, so a segment's partial must start from its first row, never from `none`.
  __forceinline__ void append(const Partial& later) {
    for (int i = 0; i < kVector; ++i) {
      if constexpr (kExponentials) {
        append_exponentials(part[i], later.part[i]);
      } else if constexpr (kMoments) {
        append_moments(part[i], later.part[i], tally[0], later.tally[0]);
      } else if constexpr (kScaled) {
        set(part[i], product(part[i]) * product(later.part[i]));
      } else {
        if constexpr (kLocated) {
          const bool first = kSourced && tally[i] == kNoRow;
          if (first || displaces(later.part[i][0], part[i][0])) tally[i] = later.tally[i];
        }
        part[i][0] = combine(part[i][0], later.part[i][0]);
      }
    }
    if constexpr (kOp == Op::mean || kMoments || (kTracksKept && !kLocated))
      tally[0] += later.tally[0];
  }

  // Becomes empty, ready to `append` the first row of a segment.
  __forceinline__ void restart(const Partial& first) {
    *this = none();
    if constexpr (kLocated) {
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
      return (kOp == Op::std ? square_root(variance) : variance * parts[3]) * parts[3];
    } else if constexpr (kScaled && !kPositions) {
      return T(product(parts));
    } else {
      return kOp == Op::mean ? parts[0] / T(tally[0]) : parts[0];
    }
  }

  // What is written beside the result.
  __forceinline__ Position position(int column) const {
    return kScaled ? Position(part[column][kParts - 1]) : Position(tally[kLocated ? column : 0]);
  }

 private:
  // The bits of the least normal T, which are the step from one power of two to the next.
  static constexpr Bits<T> kDoubling = Bits<T>(1) << (sizeof(T) == 4 ? 23 : 52);
  static constexpr Bits<T> kInfinite = kSignBit<T> - kDoubling;

  static __forceinline__ Scaled<T, T> product(const T* parts) { return {parts[0], parts[1]}; }
  static __forceinline__ void set(T* parts, Scaled<T, T> product) {
    parts[0] = product.mantissa, parts[1] = product.exponent;
  }

  // Both a unit and its reciprocal are normal numbers.
  static __forceinline__ T unit_of(T value) {
    const Bits<T> power = bit_cast<Bits<T>>(value) & kInfinite;
    return bit_cast<T>(max(Bits<T>(kDoubling), min(power, Bits<T>(kInfinite - 2 * kDoubling))));
  }
  static __forceinline__ T reciprocal(T unit) {
    return bit_cast<T>(Bits<T>(kInfinite - kDoubling - bit_cast<Bits<T>>(unit)));
  }

  static __forceinline__ void append_exponentials(T* own, const T* later) {
    const T rise = difference(later[0], own[0]), scale = fast_exponential(rise > 0 ? -rise : rise);
    own[1] = rise > 0 ? own[1] * scale + later[1] : own[1] + later[1] * scale;
    if (rise > 0) own[0] = later[0];
  }

  static __forceinline__ void append_moments(T* own, const T* later, Index rows, Index more) {
    const T share = T(more) / T(max(rows + more, Index(1)));
    if (rows == 0) own[0] = later[0];
    const T unit = max(own[3], later[3]), per_unit = reciprocal(unit);
    const T own_scale = own[3] * per_unit, scale = later[3] * per_unit, mean = own[1] * own_scale;
    // For a single row, which is known at compile time, the terms of `later` fall away.
    const T gap =
        (later[0] * per_unit - own[0] * per_unit) + (more == 1 ? -mean : later[1] * scale - mean);
    T squares = gap * (gap * (T(rows) * share));
    if (more != 1) squares += later[2] * scale * scale;
    own[1] = mean + gap * share;
    own[2] = own[2] * own_scale * own_scale + squares;
    own[3] = unit;
  }
};
