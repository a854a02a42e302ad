// The steps of a radix select, which finds the first k keys of a stably sorted slice.
//
// 1. Histograms of one digit at a time, from the highest down, narrow the threshold: the k-th key.
// 2. Each warp counts the keys in its range that are below the threshold, or that match it.
// 3. A prefix sum of those counts tells each warp where to write its selected elements.
#pragma once

#include "scan.cuh"
#include "sort_keys.cuh"

using Key = KeyOf<Value>;
using Count = Bits<Index>;
constexpr int kPasses = sizeof(Value);
constexpr int kWarps = kThreads / kWarp;

// The numbers of keys that are below the threshold, and that tie with it.
struct Counts {
  Count below, tied;
};

// The k-th key is the `wanted`-th, counting from 1, of those whose `known` bits equal `prefix`.
struct Threshold {
  Key prefix, known;
  Count wanted;
  bool is_final;  // whether further digits cannot change the selection

  __forceinline__ bool is_above(Key key) const { return key < prefix; }
  __forceinline__ bool matches(Key key) const { return (key & known) == prefix; }

  // Fixes one more digit. `count` is the number of matching keys whose digit is `threadIdx.x`.
  __forceinline__ void narrow(Count count, int shift, bool kth_only) {
    __shared__ Count warp_totals[kWarps];
    // Unaligned, its vector load would also read a neighbor, which racecheck reports.
    alignas(16) __shared__ Threshold found;
    const Count before = exclusive_sum(count, warp_totals), rest = wanted - before;
    if (before < wanted && rest <= count) {
      found = {prefix | Key(threadIdx.x) << shift, known | Key(kDigits - 1) << shift, rest,
               count == (kth_only ? 1 : rest)};
    }
    __syncthreads();
    *this = found;
  }
};

// Numbers the selected elements of one warp's range, in input order. With `kth_only`, the
// threshold's own element is the only one.
struct Selector {
  Count wanted;
  bool kth_only, is_needed;  // whether the range may hold a selected element
  Counts done{};

  // `warp_counts` has an entry for each warp of the slice, and `warp` is the number of this one.
  __forceinline__ Selector(const Threshold& threshold, const Counts* warp_counts, uint32 warp,
                           bool kth_only)
      : wanted(threshold.wanted), kth_only(kth_only) {
    const Counts own = warp_counts[warp];
    is_needed = own.below && !kth_only;
    if (!is_needed && own.tied == 0) return;
    for (uint32 i = threadIdx.x % kWarp; i < warp; i += kWarp) {
      done = {done.below + warp_counts[i].below, done.tied + warp_counts[i].tied};
    }
    done = {warp_sum(done.below), warp_sum(done.tied)};
    is_needed |= done.tied < wanted;
  }

  // Takes each lane's next element, and calls `put(number)` if it is selected.
  template <class Put>
  __forceinline__ void offer(bool below, bool tied, Put put) {
    below &= !kth_only;
    const uint32 below_lanes = __ballot_sync(kFullMask, below);
    const uint32 tied_lanes = __ballot_sync(kFullMask, tied);
    if (!(below_lanes | tied_lanes)) return;
    const Count rank = done.tied + count_lower_lanes(tied_lanes);
    const Count number = done.below + count_lower_lanes(below_lanes) + min(rank, wanted);
    if (below || (tied && (kth_only ? rank + 1 == wanted : rank < wanted))) {
      put(kth_only ? 0 : number);
    }
    done = {done.below + __popc(below_lanes), done.tied + __popc(tied_lanes)};
  }
};

// Returns the stable rank of `keys[threadIdx.x]` among the `count` keys in shared memory.
__forceinline__ int rank_by_counting(const Key* keys, int count) {
  const int thread = threadIdx.x;
  const Key key = keys[thread];
  int rank = 0;
#pragma unroll 8
  for (int other = 0; other < count; ++other) {
    rank += (keys[other] < key) | ((keys[other] == key) & (other < thread));
  }
  return rank;
}
