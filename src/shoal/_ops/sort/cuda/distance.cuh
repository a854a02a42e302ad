// Distances between values of 32 or 64 bits, as floats. They round, but never against the order.
#pragma once

#include "convert.cuh"

using Scale = Conditional<kIsSame<Value, float64>, float64, float32>;

// Returns `value - origin`, or half of that for integers, which then cannot overflow.
template <class T>
__forceinline__ Scale distance(T value, T origin) {
  if constexpr (kIsFloat<T>) {
    return widen(value) - widen(origin);
  } else {
    return Conditional<sizeof(T) == 8, int64, int32>((value >> 1) - (origin >> 1));
  }
}

__forceinline__ bool is_positive_and_finite(Scale x) { return x + x > x; }
