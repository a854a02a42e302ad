// The partial results of scans, and their arithmetic. `join(earlier, later)` is associative.
#pragma once

#include "convert.cuh"
#include "reducer.cuh"
#include "scaled.cuh"

// Whether a later value replaces the extremum. With `kSkipNan`, NaN is the identity.
template <class T>
__forceinline__ bool is_record(T later, T earlier) {
  if (!kSkipNan) return displaces(later, earlier);
  return !(kOp == Op::max ? later <= earlier : later >= earlier) && later == later;
}

template <class T>
__forceinline__ T join(T earlier, T later) {
  if constexpr (kExtremum) return is_record(later, earlier) ? later : earlier;
  return combine(earlier, later);
}

// Converts a partial result between the type that a tile uses and the wider type of its carry.
template <class To, class From>
__forceinline__ void assign(To& to, From from) {
  to = To(from);
}

template <class T, class Exponent, class From, class FromExponent>
__forceinline__ void assign(Scaled<T, Exponent>& to, Scaled<From, FromExponent> from) {
  constexpr FromExponent kLimit = kMaxExponent;
  to = {T(from.mantissa), Exponent(max(-kLimit, min(from.exponent, kLimit)))};
}

// The product and the sum in a recurrence, where zero times anything is zero.
template <class T>
__forceinline__ T times(T a, T b) {
  return a == 0 || b == 0 ? 0 : a * b;
}

template <class T, class Exponent>
__forceinline__ Scaled<T, Exponent> times(Scaled<T, Exponent> a, Scaled<T, Exponent> b) {
  return a.mantissa == 0 || b.mantissa == 0 ? Scaled<T, Exponent>{0, 0} : a * b;
}

template <class T>
__forceinline__ T plus(T a, T b) {
  return a + b;
}

template <class T, class Exponent>
__forceinline__ Scaled<T, Exponent> plus(Scaled<T, Exponent> a, Scaled<T, Exponent> b) {
  const bool a_leads = b.mantissa == 0 || (a.mantissa != 0 && a.exponent > b.exponent);
  const Scaled<T, Exponent> large = a_leads ? a : b, small = a_leads ? b : a;
  // A term that is 2^100 times smaller changes nothing, so the factor can be a normal float32.
  const int gap = max(Exponent(0), min(large.exponent - small.exponent, Exponent(100)));
  Scaled<T, Exponent> sum(large.mantissa + small.mantissa * bit_cast<float32>((127 - gap) << 23));
  sum.exponent += large.exponent;
  return sum;
}

// The map from z to `factor * z + term`: the effect of some steps of a recurrence.
template <class Number>
struct Affine {
  Number factor, term;

  __forceinline__ Number operator()(Number z) const { return plus(times(factor, z), term); }
};

template <class Number>
__forceinline__ Affine<Number> join(Affine<Number> earlier, Affine<Number> later) {
  return {times(earlier.factor, later.factor), later(earlier.term)};
}

template <class To, class From>
__forceinline__ void assign(Affine<To>& to, Affine<From> from) {
  assign(to.factor, from.factor);
  assign(to.term, from.term);
}

template <class To, class From>
__forceinline__ To converted(From from) {
  To to;
  assign(to, from);
  return to;
}
