// Turns a histogram in shared memory into the first rank of each bin.
#pragma once

#include "scan.cuh"

// An exclusive scan of the counts. An odd number of bins per thread avoids bank conflicts.
__forceinline__ void find_starts(uint32* counts, int bins) {
  __shared__ uint32 warp_totals[kThreads / kWarp];
  const int bins_per_thread = (bins + kThreads - 1) / kThreads | 1;
  const int first = threadIdx.x * bins_per_thread, end = min(first + bins_per_thread, bins);
  uint32 total = 0;
#pragma unroll 4
  for (int bin = first; bin < end; ++bin) total += counts[bin];
  uint32 start = exclusive_sum(total, warp_totals);
#pragma unroll 4
  for (int bin = first; bin < end; ++bin) {
    const uint32 count = counts[bin];
    counts[bin] = start;
    start += count;
  }
  __syncthreads();
}
