// Compensated float32 sums, which track their rounding errors and stay accurate for any number of
// terms. They replace float64, which consumer GPUs compute 32 to 64 times more slowly.
#pragma once

#include "intrinsics.cuh"

// Returns the exact rounding error of `a + b` (Knuth's two-sum), or NaN if the sum is infinite.
__forceinline__ float32 rounding_error(float32 a, float32 b) {
  const float32 sum = a + b, taken = sum - a;
  return (a - (sum - taken)) + (b - taken);
}

// One thread's sum. Only float32 is compensated.
template <class T>
struct KahanSum {
  T total = 0, error = 0;

  __forceinline__ void add(T term) {
    if constexpr (kIsSame<T, float32>) {
      term += error;
      error = rounding_error(total, term);
      if (error != error) error = 0;
    }
    total += term;
  }
};

// A block adds to a sum in shared memory with atomics. A float32 sum keeps its error in a second
// word, `plane` words later. A thread may first add `kLongestRun` terms without compensation.
template <class T>
constexpr int kSumPlanes = kIsSame<T, float32> ? 2 : 1;
constexpr int kLongestRun = 16;

template <class T>
__forceinline__ void add_to_shared(T* sum, int plane, T term) {
  if constexpr (kSumPlanes<T> == 1) {
    atomicAdd(sum, term);
  } else {
    // Most errors are negligible next to their own terms, and need no second atomic: together they
    // come to under 3e-6 of the sum of magnitudes.
    constexpr float32 kNegligible = 0x3p-20f;
    float32 before = atomicAdd(sum, term), error = rounding_error(before, term);
    if (!(absolute(error) > absolute(term) * kNegligible)) return;
    const float32 errors = atomicAdd(sum + plane, error) + error;
    // Move the errors to the sum before they grow enough to suffer from rounding themselves.
    if (absolute(errors) <= absolute(before) * 0x1p-20f) return;
    term = atomicExch(sum + plane, 0.f);
    error = rounding_error(atomicAdd(sum, term), term);
    if (error == error) atomicAdd(sum + plane, error);
  }
}

// Reads a shared sum. A barrier must separate this from the additions.
template <class To, class T>
__forceinline__ To shared_sum(const T* sum, int plane) {
  if constexpr (kSumPlanes<T> == 2) {
    if (sum[plane] != 0) return To(sum[0]) + sum[plane];
  }
  return To(sum[0]);
}
