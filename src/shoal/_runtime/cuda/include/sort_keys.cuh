// Unsigned sort keys. Both zeros share a key, and all NaNs share the greatest key.
#pragma once

#include "types.cuh"

// Radix sort and radix select process a key one byte at a time.
constexpr int kDigitBits = 8, kDigits = 1 << kDigitBits;

// Only the low `kKeyBits<T>` bits are used.
template <class T>
using KeyOf = Conditional<sizeof(T) == 8, uint64, uint32>;
template <class T>
constexpr int kKeyBits = 8 * sizeof(T);
template <class T>
constexpr KeyOf<T> kLastKey = Bits<T>(~Bits<T>(0));

// The bits of a float type's infinity. This is also the key of zero, so -infinity has the key 0.
template <class T>
constexpr KeyOf<T> kInfinity = kIsSame<T, float16>    ? 0x7C00
                               : kIsSame<T, bfloat16> ? 0x7F80
                               : sizeof(T) == 4       ? 0x7F800000
                                                      : KeyOf<T>(0x7FF0000000000000);

template <class T>
__forceinline__ bool is_nan(T value) {
  if constexpr (kIsHalf<T>) {
    return value.bits % kSignBit<T> > kInfinity<T>;
  } else {
    return value != value;
  }
}

template <class T>
__forceinline__ KeyOf<T> key_of(T value) {
  const KeyOf<T> bits = bit_cast<Bits<T>>(value), sign = kSignBit<T>, zero = kInfinity<T>;
  if constexpr (kIsFloat<T>) {
    return is_nan(value) ? kLastKey<T> : bits >= sign ? zero + sign - bits : zero + bits;
  } else {
    return kIsSigned<T> ? bits ^ sign : bits;
  }
}

template <class T>
__forceinline__ bool keys_equal(T a, T b) {
  if constexpr (kIsHalf<T>) {
    return key_of(a) == key_of(b);
  } else {
    return (a == b) | (is_nan(a) & is_nan(b));
  }
}

// Returns one of the values that have this key.
template <class T>
__forceinline__ T value_of(KeyOf<T> key) {
  const KeyOf<T> sign = kSignBit<T>, zero = kInfinity<T>;
  if constexpr (kIsFloat<T>) {
    if (key != kLastKey<T>) key = key < zero ? zero + sign - key : key - zero;
  }
  return bit_cast<T>(Bits<T>(kIsSigned<T> ? key ^ sign : key));
}

// Converts between values and keys that ascend, for either direction of sorting.
template <class T>
struct Direction {
  KeyOf<T> flip;

  __forceinline__ explicit Direction(bool descending) : flip(descending ? kLastKey<T> : 0) {}
  __forceinline__ KeyOf<T> key(T value) const { return key_of(value) ^ flip; }
  __forceinline__ T value(KeyOf<T> key) const { return value_of<T>(key ^ flip); }
  __forceinline__ T last() const { return value(kLastKey<T>); }
};
