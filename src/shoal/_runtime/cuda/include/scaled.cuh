// Products of floats as a mantissa and a power of two, which neither overflow nor underflow.
#pragma once

#include "intrinsics.cuh"

// Returns `mantissa` times two to the power of `exponent`, rounded to T.
template <class T, class Exponent>
__forceinline__ T with_exponent(T mantissa, Exponent exponent) {
  constexpr Exponent kPastAnyRange = 4096;
  return times_power_of_two(mantissa, int(max(-kPastAnyRange, min(exponent, kPastAnyRange))));
}

// A finite mantissa is 0, or has a magnitude from 0.5 to 1.
template <class T, class Exponent>
struct alignas(8) Scaled {
  T mantissa;
  Exponent exponent;

  Scaled() = default;
  __forceinline__ Scaled(T mantissa, Exponent exponent) : mantissa(mantissa), exponent(exponent) {}
  __forceinline__ Scaled(T value) {
    int power;
    mantissa = split_exponent(value, &power);
    exponent = power;
  }
  __forceinline__ explicit operator T() const { return with_exponent(mantissa, exponent); }

  __forceinline__ Scaled operator*(Scaled other) const {
    const T product = mantissa * other.mantissa;
    const bool small = absolute(product) < T(0.5);
    return {small ? 2 * product : product, exponent + other.exponent - Exponent(small)};
  }
};
