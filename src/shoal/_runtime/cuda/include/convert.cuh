// Conversions between storage types and compute types.
#pragma once

#include "intrinsics.cuh"

#ifndef SHOAL_ROUNDS_TO_BFLOAT16
__forceinline__ bfloat16 to_bfloat16(float32 value) {
  const uint32 bits = bit_cast<uint32>(value);
  return {uint16(value == value ? (bits + 0x7FFF + (bits >> 16 & 1)) >> 16 : 0x7FFF)};
}
#endif

// The type of at least 32 bits that holds every T.
template <class T>
using Widened =
    Conditional<sizeof(T) >= 4, T,
                Conditional<kIsFloat<T>, float32, Conditional<kIsSigned<T>, int32, uint32>>>;

template <class T>
__forceinline__ Widened<T> widen(T value) {
  if constexpr (kIsSame<T, float16>) {
    return to_float32(value);
  } else if constexpr (kIsSame<T, bfloat16>) {
    return bit_cast<float32>(uint32(value.bits) << 16);
  } else {
    return value;
  }
}

// Converts to a type of at least 32 bits. A signed integer is sign-extended, whatever To is.
template <class To, class T>
__forceinline__ To widen_to(T value) {
  return To(widen(value));
}

// Rounds a float to nearest, and wraps an integer.
template <class T, class From>
__forceinline__ T narrow(From value) {
  if constexpr (kIsSame<T, float16>) {
    return to_float16(value);
  } else if constexpr (kIsSame<T, bfloat16>) {
    return to_bfloat16(value);
  } else {
    return T(value);
  }
}

// Returns the marker of an invalid result: NaN, or 0 for an integer.
template <class T>
__forceinline__ T invalid() {
  return kIsFloat<T> ? narrow<T>(bit_cast<float32>(0x7FC00000)) : T{};
}

// Clamps an integer of any type to [low, high] without wrapping. `low` is 0 or -1.
template <class Index, class T>
__forceinline__ Index clamp(T value, Index low, Index high) {
  using Signed = Conditional<sizeof(T) == 8, int64, Index>;
  if constexpr (kIsSigned<T>) {
    return max(Signed(low), min(Signed(value), Signed(high)));
  } else {
    return min(Bits<Signed>(value), Bits<Signed>(high));
  }
}
