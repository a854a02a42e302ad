// Exact comparisons of numbers that have no common type: 64-bit integers with floats, or with
// integers of the other signedness.
#pragma once

#include "convert.cuh"

// A number rounded to an adjacent `value` of T. The flags say if the number is above or below it.
template <class T>
struct Nearest {
  T value;
  bool above, below;

  __forceinline__ bool is_at_least(T other) const { return below ? value > other : value >= other; }
  __forceinline__ bool is_at_most(T other) const { return above ? value < other : value <= other; }
};

// T must have 64 bits. NaN counts as above every integer.
template <class T, class From>
__forceinline__ Nearest<T> nearest(From number) {
  using Wide = Conditional<kIsFloat<From>, float64, Conditional<kIsSigned<From>, int64, uint64>>;
  const Wide x = widen(number);
  if constexpr (kIsSame<T, Wide>) {
    return {x, false, false};
  } else if constexpr (kIsFloat<T>) {
    const Nearest<Wide> back = nearest<Wide>(T(x));
    return {T(x), !back.is_at_least(x), !back.is_at_most(x)};
  } else {
    constexpr T kLeast = kIsSigned<T> ? T(kSignBit<T>) : T(0), kGreatest = ~kLeast;
    if constexpr (kIsFloat<Wide>) {
      if (!(x < Wide(kGreatest))) return {kGreatest, true, false};  // the float is kGreatest + 1
      if (x < Wide(kLeast)) return {kLeast, false, true};
      return {T(x), x > Wide(T(x)), x < Wide(T(x))};
    } else {
      if (int64(x) >= 0) return {T(x), false, false};
      return {kIsSigned<T> ? kGreatest : kLeast, kIsSigned<T>, !kIsSigned<T>};
    }
  }
}
