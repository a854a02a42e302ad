// Warp-wide and block-wide reductions and prefix sums. Every thread of the group must call them.
#pragma once

#include "types.cuh"

// Flags for decoupled look-back. A tile's status word is 0, or a count with one of these flags: the
// count of that tile alone, or of all tiles up to and including it.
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

// An inclusive prefix sum within each group of `lanes` lanes, which is a power of two.
template <class T>
__forceinline__ T inclusive_warp_sum(T value, int lanes = kWarp) {
  for (int distance = 1; distance < lanes; distance *= 2) {
    const T earlier = __shfl_up_sync(kFullMask, value, distance);
    if ((threadIdx.x & (lanes - 1)) >= distance) value += earlier;
  }
  return value;
}

// Counts the lanes in the mask `lanes` that are below this thread's.
__forceinline__ int count_lower_lanes(uint32 lanes) {
  return __popc(lanes & ((1u << threadIdx.x % kWarp) - 1));
}

// An exclusive prefix sum over the block. `warp_totals` is shared memory, and a barrier must
// separate two calls that use the same one.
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
