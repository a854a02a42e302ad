// Sorting networks on distinct 32-bit key-index pairs in registers.
//
// A slice belongs to `lanes` neighboring threads, a power of two, and each thread holds `kItems`
// consecutive pairs. The whole warp must call these functions together.
#pragma once

#include "types.cuh"

__forceinline__ void compare_swap(uint32& low, uint32& high) {
  const uint32 smaller = min(low, high);
  high = max(low, high);
  low = smaller;
}

// Batcher's odd-even merge sort, which has fewer comparisons than a bitonic sort.
template <int kCount, int kRun = 1, int kStep = kRun>
__forceinline__ void sort_in_thread(uint32* pairs) {
#pragma unroll
  for (int i = kStep % kRun; i + kStep < kCount; ++i) {
    const bool leads = (i - kStep % kRun) / kStep % 2 == 0;
    if (leads && i / (2 * kRun) == (i + kStep) / (2 * kRun))
      compare_swap(pairs[i], pairs[i + kStep]);
  }
  if constexpr (kStep > 1) {
    sort_in_thread<kCount, kRun, kStep / 2>(pairs);
  } else if constexpr (2 * kRun < kCount) {
    sort_in_thread<kCount, 2 * kRun>(pairs);
  }
}

// Sorts a bitonic sequence: one that rises and then falls, or a rotation of that.
template <int kCount, int kStep = kCount / 2>
__forceinline__ void merge_in_thread(uint32* pairs) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (!(i & kStep)) compare_swap(pairs[i], pairs[i | kStep]);
  }
  if constexpr (kStep > 1) merge_in_thread<kCount, kStep / 2>(pairs);
}

// Compares with the lane that differs in `bits`. The `upper` of the two keeps the larger pairs.
template <bool kMirrored, int kItems>
__forceinline__ void exchange(uint32 (&pairs)[kItems], int bits, bool upper) {
  uint32 others[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    others[i] = __shfl_xor_sync(kFullMask, pairs[kMirrored ? kItems - 1 - i : i], bits);
  }
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    pairs[i] = upper ? max(pairs[i], others[i]) : min(pairs[i], others[i]);
  }
}

template <int kItems>
__forceinline__ void bitonic_sort(uint32 (&pairs)[kItems], int lanes) {
  sort_in_thread<kItems>(pairs);
#pragma unroll 1
  for (int half = 1; half < lanes; half *= 2) {
    exchange<true>(pairs, 2 * half - 1, threadIdx.x & half);
#pragma unroll 1
    for (int step = half / 2; step > 0; step /= 2) exchange<false>(pairs, step, threadIdx.x & step);
    merge_in_thread<kItems>(pairs);
  }
}

// Leaves the slice's smallest `kCount`, in order, at the start of every thread's pairs. The others
// are lost, because each merge of two sorted lists drops the larger half.
template <int kCount, int kItems>
__forceinline__ void bitonic_top_k(uint32 (&pairs)[kItems], int lanes) {
  const auto merge = [&](const uint32* others) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) pairs[i] = min(pairs[i], others[kCount - 1 - i]);
    merge_in_thread<kCount>(pairs);
  };
#pragma unroll
  for (int list = 0; list < kItems; list += kCount) {
    sort_in_thread<kCount>(pairs + list);
    if (list > 0) merge(pairs + list);
  }
#pragma unroll 1
  for (int distance = 1; distance < lanes; distance *= 2) {
    uint32 others[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) others[i] = __shfl_xor_sync(kFullMask, pairs[i], distance);
    merge(others);
  }
}

// Runs a few rounds of odd-even transposition. Returns whether the warp's slices are then sorted.
template <int kItems>
__forceinline__ bool try_odd_even_sort(uint32 (&pairs)[kItems], int lanes) {
  constexpr int kRounds = 5;
  const int lane = threadIdx.x & (lanes - 1);
#pragma unroll 1
  for (int round = 0; round < kRounds; ++round) {
#pragma unroll
    for (int i = 0; i < kItems; i += 2) compare_swap(pairs[i], pairs[i + 1]);
    const uint32 before = __shfl_up_sync(kFullMask, pairs[kItems - 1], 1);
    const uint32 after = __shfl_sync(kFullMask, pairs[0], threadIdx.x + 1);
    bool unsorted = lane > 0 && before > pairs[0];
#pragma unroll
    for (int i = 1; i + 1 < kItems; i += 2) unsorted |= pairs[i] > pairs[i + 1];
    if (!__any_sync(kFullMask, unsorted)) return true;
#pragma unroll
    for (int i = 1; i + 1 < kItems; i += 2) compare_swap(pairs[i], pairs[i + 1]);
    if (lane > 0) pairs[0] = max(pairs[0], before);
    if (lane < lanes - 1) pairs[kItems - 1] = min(pairs[kItems - 1], after);
  }
  return false;
}
