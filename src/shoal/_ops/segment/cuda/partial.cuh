// The partial result of a reduction over consecutive rows, for one thread's columns.
//
// A sum, a mean or an extremum keeps one number per column. The others keep several:
// 1. A product of floats keeps a mantissa and an exponent, so that it cannot overflow or underflow.
// 2. A softmax or a logsumexp keeps the running maximum and the sum of exponentials relative to it,
//    as in the online softmax.
// 3. A variance keeps the first value, the mean's distance from it, the sum of squared deviations,
//    and a unit. The first value spares data far from 0 any cancellation. The unit is the power of
//    two near the greatest magnitude. The mean and the squares are measured in it, so that no
//    square overflows or underflows. Two partials merge by the formula of Chan, Golub and LeVeque.
//
// With `kSkipNan`, a missing element counts as the identity, and each column has its own tally.
#pragma once

#include "convert.cuh"
#include "reducer.cuh"
#include "scaled.cuh"

constexpr bool kScaled = kOp == Op::prod && kIsFloat<Wide>;
constexpr bool kExponentials = kOp == Op::logsumexp || kOp == Op::softmax || kOp == Op::log_softmax;
constexpr bool kMoments = kOp == Op::var || kOp == Op::std || kOp == Op::center;
constexpr bool kArgExtremum = kExtremum && kPositions;
// Whether a segment with rows may yet be empty, and that changes its result.
constexpr bool kTracksEmpty =
    (kGathered || kSkipNan) && (kExtremum || kOp == Op::mean || kMarksEmpty);
// Whether a row has a flag for its gather index. With `kSkipNan` such a row loads as NaN instead.
constexpr bool kTracksValid = kTracksEmpty && !kSkipNan;
constexpr bool kTalliesRows = kOp == Op::mean || kMoments || (kTracksEmpty && !kArgExtremum);

template <class T>
__forceinline__ bool is_missing(T element) {
  return kSkipNan && widen(element) != widen(element);
}

template <class T>
struct Partial {
  static constexpr int kParts = kMoments ? 4 : kExponentials || kScaled ? 2 : 1;
  static constexpr int kTallies = kArgExtremum || (kSkipNan && kTalliesRows) ? kVector : 1;
  static constexpr Index kNoRow = kArgExtremum && kTracksEmpty ? -1 : 0;

  T part[kVector][kParts];
  Index tally[kTallies];  // the row of each extremum, or the number of rows

  static __forceinline__ Partial none() {
    Partial partial{};
    for (auto& parts : partial.part) parts[0] = first_part();
    for (Index& tally : partial.tally) tally = kNoRow;
    return partial;
  }

  // Returns the partial of one row, whose `values` were made from `elements` of the data. The
  // values of a row that is not `valid` must be the identity.
  template <class Values, class Elements>
  static __forceinline__ Partial of(const Values& values, const Elements& elements, Index row,
                                    bool valid = true) {
    Partial partial{};
    for (int i = 0; i < kVector; ++i) {
      const bool missing = is_missing(elements.at[i]);
      T* parts = partial.part[i];
      parts[0] = missing ? first_part() : widen_to<T>(values.at[i]);
      if constexpr (kScaled) set(parts, Scaled<T, T>(parts[0]));
      if constexpr (kExponentials) parts[1] = !missing;
      if constexpr (kMoments) parts[3] = unit_of(parts[0]);
      if (i < kTallies) partial.tally[i] = !valid || missing ? kNoRow : kArgExtremum ? row : 1;
    }
    return partial;
  }

  // Returns whether every row that it has taken had a gather index out of range.
  __forceinline__ bool all_skipped() const { return kTracksValid && tally[0] == kNoRow; }

  // Returns whether a column has too few elements for a result, although its segment has rows.
  __forceinline__ bool lacks_result(int column, int64 correction) const {
    if (kMoments) return tally_of(column) <= correction;
    if (kExponentials) return kSkipNan && part[column][kParts - 1] == 0;
    return kSkipNan && kTracksEmpty && tally_of(column) == kNoRow;
  }

  // Combines with the rows that follow. A row that only ties with the identity would lose its
  // position, so a segment's partial must begin with `restart`, never with `none`.
  __forceinline__ void append(const Partial& later) {
    for (int i = 0; i < kVector; ++i) {
      if constexpr (kExponentials) {
        append_exponentials(part[i], later.part[i]);
      } else if constexpr (kMoments) {
        append_moments(part[i], later.part[i], tally_of(i), later.tally_of(i));
      } else if constexpr (kScaled) {
        set(part[i], product(part[i]) * product(later.part[i]));
      } else {
        if constexpr (kArgExtremum) {
          const bool first = kTracksEmpty && tally[i] == kNoRow;
          if (first || displaces(later.part[i][0], part[i][0])) tally[i] = later.tally[i];
        }
        part[i][0] = combine(part[i][0], later.part[i][0]);
      }
    }
    for (int i = 0; kTalliesRows && i < kTallies; ++i) tally[i] += later.tally[i];
  }

  // Becomes empty, ready to `append` the first row of a segment.
  __forceinline__ void restart(const Partial& first) {
    *this = none();
    if constexpr (kArgExtremum) {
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
      const T variance = squares / T(tally_of(column) - correction);
      return (kOp == Op::std ? square_root(variance) : variance * parts[3]) * parts[3];
    } else if constexpr (kScaled && !kPositions) {
      return T(product(parts));
    } else {
      return kOp == Op::mean ? parts[0] / T(tally_of(column)) : parts[0];
    }
  }

  // Returns the value for the `positions` output: an exponent, or the row of an extremum.
  __forceinline__ Position position(int column) const {
    return kScaled ? Position(part[column][kParts - 1]) : Position(tally_of(column));
  }

 private:
  static __forceinline__ T first_part() { return kExponentials ? -infinity<T>() : identity<T>(); }
  __forceinline__ Index tally_of(int column) const { return tally[kTallies > 1 ? column : 0]; }

  // The bits of the smallest normal T. Adding them to a float's bits doubles it.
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
    // With `kSkipNan` the columns cannot share this division.
    const T all = max(rows + more, Index(1));
    const T fraction = kSkipNan && more <= 1 ? (more ? fast_reciprocal(all) : 0) : T(more) / all;
    if (rows == 0) own[0] = later[0];
    const T unit = max(own[3], later[3]), per_unit = reciprocal(unit);
    const T own_scale = own[3] * per_unit, scale = later[3] * per_unit, mean = own[1] * own_scale;
    // For a single row, which is known at compile time, the moments of `later` drop out.
    const T delta =
        (later[0] * per_unit - own[0] * per_unit) + (more <= 1 ? -mean : later[1] * scale - mean);
    T squares = delta * (delta * (T(rows) * fraction));
    if (more > 1) squares += later[2] * scale * scale;
    own[1] = mean + delta * fraction;
    own[2] = own[2] * own_scale * own_scale + squares;
    own[3] = unit;
  }
};
