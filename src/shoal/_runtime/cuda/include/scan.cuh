// Reductions and prefix sums over the threads of a warp or of a block. Every thread calls them.
#pragma once

#include "types.cuh"

// Tiles that scan across blocks publish a word that is zero, or a count with one of these marks:
// that of the tile alone, or that of all tiles so far.
template <class Word>
constexpr Word kTileAggregate = kSignBit<Word> / 2;
template <class Word>
constexpr Word kInclusivePrefix = kSignBit<Word>;

template <class T, class Combine>
__forceinline__ T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2) {
    value = combine(value, __shfl_xor_sync(kFullMask, value, distance));
  }
  return value;
}

template <class T>
__forceinline__ T warp_sum(T value) {
  return warp_reduce(value, [](T a, T b) { return a + b; });
}

template <class T>
__forceinline__ T warp_min(T value) {
  return warp_reduce(value, [](T a, T b) { return min(a, b); });
}

// The sum over this lane and the earlier ones of its group of `lanes`, which is a power of two.
template <class T>
__forceinline__ T inclusive_warp_sum(T value, int lanes = kWarp) {
  for (int distance = 1; distance < lanes; distance *= 2) {
    const T earlier = __shfl_up_sync(kFullMask, value, distance);
    if ((threadIdx.x & (lanes - 1)) >= distance) value += earlier;
  }
  return value;
}

// How many earlier lanes are among `lanes`.
__forceinline__ int count_lower_lanes(uint32 lanes) {
  return __popc(lanes & ((1u << threadIdx.x % kWarp) - 1));
}

// The sum of the values of all earlier threads. A barrier must come between two calls that share
// `warp_totals`, which is shared memory.
template <class T, int kWarps>
__forceinline__ T exclusive_sum(T value, T (&warp_totals)[kWarps]) {
  const int warp = threadIdx.x / kWarp;
  T sum = inclusive_warp_sum(value);
  if (threadIdx.x % kWarp == kWarp - 1) warp_totals[warp] = sum;
  __syncthreads();
  for (int i = 0; i < kWarps - 1; ++i) {
    if (i < warp) sum += warp_totals[i];
  }
  return sum - value;
}
