// Ranks the keys of a tile by one digit, stably.
//
// A warp holds consecutive keys, striped: its lanes hold item 0 of each, then item 1, and so on.
// It counts them in its own row of counters, so only the final sums need the whole block.
#pragma once

#include "scan.cuh"

constexpr int kDigits = 256;
constexpr int kWarps = kThreads / kWarp;
static_assert(kThreads >= kDigits, "a thread sums the counters of one digit");

// Lives in shared memory. Every thread of the block calls each method, in this order.
struct Ranker {
  struct alignas(8) Counter {
    uint32 lanes;  // those that hold the digit in the current item
    uint32 count;
  };
  Counter counters[kWarps][kDigits];
  uint32 warp_totals[kWarps];

  // Ranks each key among the keys of its warp that share its digit.
  template <int kItems, class Digit>
  __forceinline__ void rank_in_warp(Digit digit_of, uint32 (&ranks)[kItems]) {
    const int lane = threadIdx.x % kWarp;
    Counter* row = counters[threadIdx.x / kWarp];
    for (int digit = lane; digit < kDigits; digit += kWarp) row[digit] = {};
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      Counter& counter = row[digit_of(i)];
      atomicOr(&counter.lanes, 1u << lane);
      __syncwarp();
      const Counter seen = counter;
      ranks[i] = seen.count + __popc(seen.lanes & ((1u << lane) - 1));
      __syncwarp();
      if (seen.lanes >> lane == 1) counter = {0, ranks[i] + 1};
      __syncwarp();
    }
    __syncthreads();
  }

  // How many keys have the digit `threadIdx.x`.
  __forceinline__ uint32 count_digit() const {
    uint32 count = 0;
    if (threadIdx.x < kDigits) {
      for (int warp = 0; warp < kWarps; ++warp) count += counters[warp][threadIdx.x].count;
    }
    return count;
  }

  // Turns the ranks into places in the tile. Gives the place of the first key with the digit
  // `threadIdx.x`. The ranker's memory is free again after a barrier.
  template <int kItems, class Digit>
  __forceinline__ uint32 rank_in_block(Digit digit_of, uint32 count, uint32 (&ranks)[kItems]) {
    const uint32 start = exclusive_sum(count, warp_totals);
    if (threadIdx.x < kDigits) {
      uint32 place = start;
      for (int warp = 0; warp < kWarps; ++warp) {
        uint32& counter = counters[warp][threadIdx.x].count;
        const uint32 in_warp = counter;
        counter = place;
        place += in_warp;
      }
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kItems; ++i) ranks[i] += counters[threadIdx.x / kWarp][digit_of(i)].count;
    return start;
  }
};
