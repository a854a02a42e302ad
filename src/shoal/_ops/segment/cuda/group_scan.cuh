// An inclusive segmented scan of one partial result for each group of a block, lane by lane.
#pragma once

#include "thread_map.cuh"

// This lives in shared memory, where the results stay.
template <class Sum>
struct GroupScan {
  Sum sums[kThreads];
  bool flags[kThreads];  // whether a segment starts in this group or an earlier one

  // Extends `sum` back to the nearest group in which a segment `starts`. It stops as soon as every
  // group has found one.
  __forceinline__ void run(const ThreadMap& map, Sum& sum, bool starts) {
    const int thread = threadIdx.x;
#pragma unroll 1
    for (int distance = map.lanes;; distance *= 2) {
      sums[thread] = sum;
      flags[thread] = starts;
      const bool extends = map.active && !starts && thread >= distance;
      if (!__syncthreads_or(extends)) return;
      if (extends) {
        const Sum later = sum;
        sum = sums[thread - distance];
        sum.append(later);
        starts = flags[thread - distance];
      }
      __syncthreads();
    }
  }
};
