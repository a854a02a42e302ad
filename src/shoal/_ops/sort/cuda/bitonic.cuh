// Sorts rows of distinct 32-bit words that lie in registers.
//
// A row belongs to `lanes` neighbouring threads, a power of two, and each holds `kItems`
// consecutive words. The whole warp calls these functions together.
#pragma once

#include "types.cuh"

using Words = uint32[kItems];

__forceinline__ void order_pair(uint32& low, uint32& high) {
  const uint32 least = min(low, high);
  high = max(low, high);
  low = least;
}

// Batcher's odd-even merge sort, which has fewer comparisons than a bitonic one.
template <int kCount, int kRun = 1, int kStep = kRun>
__forceinline__ void sort_in_thread(uint32* words) {
#pragma unroll
  for (int i = kStep % kRun; i + kStep < kCount; ++i) {
    const bool leads = (i - kStep % kRun) / kStep % 2 == 0;
    if (leads && i / (2 * kRun) == (i + kStep) / (2 * kRun)) order_pair(words[i], words[i + kStep]);
  }
  if constexpr (kStep > 1) {
    sort_in_thread<kCount, kRun, kStep / 2>(words);
  } else if constexpr (2 * kRun < kCount) {
    sort_in_thread<kCount, 2 * kRun>(words);
  }
}

// Sorts words that rise and then fall, or a rotation of such.
template <int kCount, int kStep = kCount / 2>
__forceinline__ void merge_in_thread(uint32* words) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (!(i & kStep)) order_pair(words[i], words[i | kStep]);
  }
  if constexpr (kStep > 1) merge_in_thread<kCount, kStep / 2>(words);
}

// Compares with the lane that differs in `bits`. The `upper` of the two keeps the greater words.
template <bool kMirrored>
__forceinline__ void exchange(Words& words, int bits, bool upper) {
  Words others;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    others[i] = __shfl_xor_sync(kFullMask, words[kMirrored ? kItems - 1 - i : i], bits);
  }
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    words[i] = upper ? max(words[i], others[i]) : min(words[i], others[i]);
  }
}

__forceinline__ void sort_words(Words& words, int lanes) {
  sort_in_thread<kItems>(words);
#pragma unroll 1
  for (int half = 1; half < lanes; half *= 2) {
    exchange<true>(words, 2 * half - 1, threadIdx.x & half);
#pragma unroll 1
    for (int step = half / 2; step > 0; step /= 2) exchange<false>(words, step, threadIdx.x & step);
    merge_in_thread<kItems>(words);
  }
}

// Leaves the least `kCount` of the row, in order, at the start of every thread's words. The other
// words are lost. Each merge of two sorted lists drops the greater half.
template <int kCount>
__forceinline__ void select_words(Words& words, int lanes) {
  const auto merge = [&](const uint32* others) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) words[i] = min(words[i], others[kCount - 1 - i]);
    merge_in_thread<kCount>(words);
  };
#pragma unroll
  for (int list = 0; list < kItems; list += kCount) {
    sort_in_thread<kCount>(words + list);
    if (list > 0) merge(words + list);
  }
#pragma unroll 1
  for (int distance = 1; distance < lanes; distance *= 2) {
    uint32 others[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) others[i] = __shfl_xor_sync(kFullMask, words[i], distance);
    merge(others);
  }
}

// Swaps neighbours for a few rounds, and tells whether that sorted every row of the warp.
__forceinline__ bool settle_words(Words& words, int lanes) {
  const int lane = threadIdx.x & (lanes - 1);
#pragma unroll 1
  for (int round = 0; round < kSettlingRounds; ++round) {
#pragma unroll
    for (int i = 0; i < kItems; i += 2) order_pair(words[i], words[i + 1]);
    const uint32 before = __shfl_up_sync(kFullMask, words[kItems - 1], 1);
    const uint32 after = __shfl_sync(kFullMask, words[0], threadIdx.x + 1);
    bool unsorted = lane > 0 && before > words[0];
#pragma unroll
    for (int i = 1; i + 1 < kItems; i += 2) unsorted |= words[i] > words[i + 1];
    if (!__any_sync(kFullMask, unsorted)) return true;
#pragma unroll
    for (int i = 1; i + 1 < kItems; i += 2) order_pair(words[i], words[i + 1]);
    if (lane > 0) words[0] = max(words[0], before);
    if (lane < lanes - 1) words[kItems - 1] = min(words[kItems - 1], after);
  }
  return false;
}
