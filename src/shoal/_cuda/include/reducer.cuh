// The arithmetic of the reduction `kOp`. Integer sums and products use unsigned types, which wrap.
#pragma once

#include "intrinsics.cuh"

constexpr bool kExtremum = kOp == Op::max || kOp == Op::min;

template <class T>
__forceinline__ T infinity() {
  return bit_cast<float32>(0x7F800000);
}

// `a - b`, and 0 for equal infinities.
template <class T>
__forceinline__ T difference(T a, T b) {
  return a == b ? 0 : a - b;
}

template <class T>
__forceinline__ T identity() {
  if constexpr (!kExtremum) {
    return kOp == Op::prod;
  } else if constexpr (kIsFloat<T>) {
    return kOp == Op::max ? -infinity<T>() : infinity<T>();
  } else {
    const T lowest = kIsSigned<T> ? kSignBit<T> : 0;
    return kOp == Op::max ? lowest : ~lowest;
  }
}

// Whether a later value takes over as the extremum. A tie does not, and the first NaN stays.
template <class T>
__forceinline__ bool displaces(T later, T earlier) {
  return !(kOp == Op::max ? later <= earlier : later >= earlier) && earlier == earlier;
}

template <class T>
__forceinline__ T combine(T earlier, T later) {
  if constexpr (kExtremum) {
    return displaces(later, earlier) ? later : earlier;
  } else {
    return kOp == Op::prod ? earlier * later : earlier + later;
  }
}
