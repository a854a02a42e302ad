// Prefix sums over the threads of a block.
#pragma once

#include "types.cuh"

// The sum of the values of all earlier threads. Every thread calls it; a barrier must come between
// two calls that share `warp_totals`, which is shared memory.
template <class T, int kWarps>
__forceinline__ T exclusive_sum(T value, T (&warp_totals)[kWarps]) {
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
  T sum = value;
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const T earlier = __shfl_up_sync(kWholeWarp, sum, distance);
    if (lane >= distance) sum += earlier;
  }
  if (lane == kWarp - 1) warp_totals[warp] = sum;
  __syncthreads();
  for (int i = 0; i < kWarps - 1; ++i) {
    if (i < warp) sum += warp_totals[i];
  }
  return sum - value;
}
