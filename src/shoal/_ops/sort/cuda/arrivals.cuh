// Lets the last of several blocks finish their work, so that none has to wait.
#pragma once

#include "types.cuh"

// Counts this block's arrival, and returns whether it is the last of `expected`. That block then
// sees what all the others wrote before they arrived.
__forceinline__ bool arrives_last(uint32* arrivals, uint32 expected) {
  bool is_last = false;
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    is_last = atomicAdd(arrivals, 1u) == expected - 1;
    if (is_last) __threadfence();
  }
  return __syncthreads_or(is_last);
}
