// The arithmetic of the reduction `kOp`. Integer sums and products use unsigned types, which wrap.
#pragma once

#include "intrinsics.cuh"

constexpr bool kExtremum = kOp == Op::max || kOp == Op::min;

template <class T>
__forceinline__ T infinity() {
  return bit_cast<float32>(0x7F800000);
}

// Returns `a - b`, or 0 for equal infinities.
template <class T>
__forceinline__ T difference(T a, T b) {
  return a == b ? 0 : a - b;
}

template <class T>
__forceinline__ T identity() {
  if constexpr (!kExtremum) {
    return T(kOp == Op::prod);
  } else if constexpr (kIsFloat<T>) {
    return kOp == Op::max ? -infinity<T>() : infinity<T>();
  } else {
    const T lowest = kIsSigned<T> ? kSignBit<T> : 0;
    return kOp == Op::max ? lowest : ~lowest;
  }
}

// Whether a later value replaces the extremum. On a tie it does not, and the first NaN stays.
template <class T>
__forceinline__ bool displaces(T later, T earlier) {
  return !(kOp == Op::max ? later <= earlier : later >= earlier) && earlier == earlier;
}

template <class T>
__forceinline__ T combine(T earlier, T later) {
  if constexpr (kExtremum) {
    return displaces(later, earlier) ? later : earlier;
  } else if constexpr (kOp == Op::prod) {
    return earlier * later;
  } else {
    return earlier + later;
  }
}

// Sets `*address` to `change(*address)` by a compare-and-swap loop that starts from `guess`.
template <class T, class Change>
__forceinline__ void update_atomically(T* address, T guess, Change change) {
  for (Bits<T> seen = bit_cast<Bits<T>>(guess), expected = ~seen; seen != expected;) {
    const auto next = bit_cast<Bits<T>>(change(bit_cast<T>(expected = seen)));
    if (next != seen) seen = atomicCAS(reinterpret_cast<Bits<T>*>(address), expected, next);
  }
}
