// A stable counting sort of a block's keys by one digit of up to about 11 bits.
//
// Each warp holds consecutive slots, and counts their digits in its own 16-bit counters. The value
// that an atomic returns is then a key's rank, provided that the lanes which share a counter are
// served in order. GPUs do that but do not promise it, so the result is checked, and repaired if
// they did not. Lanes that share a counter also take turns, so a ballot counts one frequent digit.
#pragma once

#include "intrinsics.cuh"
#include "scan.cuh"

constexpr int kWarps = kThreads / kWarp, kCapacity = kThreads * kItems;
constexpr int kBatch = 4;  // A warp has a multiple of this many items per thread.
static_assert(kItems % kBatch == 0 && kCapacity < 1 << 15);

// An exclusive scan of `count` entries, of which each thread of the block takes a few neighbors.
// `size_of(i, earlier)` is also given the total of the thread's earlier entries. `visit(i, start)`
// gets the thread's start plus what its earlier visits returned. A barrier must separate two scans.
template <class Size, class Visit>
__forceinline__ void scan_entries(int count, Size size_of, Visit visit) {
  __shared__ uint32 warp_totals[kWarps];
  int each = (count + kThreads - 1) / kThreads;
  each |= each > 2;  // An odd stride avoids bank conflicts.
  const int first = threadIdx.x * each, end = min(first + each, count);
  uint32 total = 0;
#pragma unroll 1
  for (int i = first; i < end; ++i) total += size_of(i, total);
  uint32 start = exclusive_sum(total, warp_totals);
#pragma unroll 1
  for (int i = first; i < end; ++i) start += visit(i, start);
}

struct DigitSort {
  static constexpr int kPairs = kWarps / 2;  // Two warps share each word of counters.

  int size, digits;
  int first, items;     // the slot of this thread's item 0, and how many items its warp has
  uint32* payloads;     // [slot], in shared memory
  uint32* counters;     // [pair, digit], whose memory then holds the sorted keys
  uint32 keys[kItems];  // The caller sets each to its digit, or to `digits` from slot `size` on.

  // `memory` has room for the payloads and for the larger of the counters and the keys. A barrier
  // must separate this from `sort`.
  __forceinline__ DigitSort(uint32* memory, int size, int digits)
      : size(size), digits(digits), payloads(memory), counters(memory + kCapacity) {
    const int span = (size + kThreads * kBatch - 1) / (kThreads * kBatch) * kWarp * kBatch;
    first = threadIdx.x / kWarp * span + threadIdx.x % kWarp;
    // The shuffle tells the compiler that the whole warp takes the same branches.
    items = __shfl_sync(kFullMask, min(size - first + kWarp - 1, span) / kWarp, 0);
#pragma unroll 1
    for (int i = threadIdx.x; 4 * i < kPairs * (digits + 1); i += kThreads) {
      reinterpret_cast<Word128*>(counters)[i] = {};
    }
  }

  // Calls `visit(i, slot)` for each of the thread's items, with `i` known at compile time.
  template <class Visit>
  __forceinline__ void for_each_item(Visit visit) const {
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (i % kBatch == 0 && i >= items) break;
      visit(i, first + i * kWarp);
    }
  }

  // Sorts the keys, and calls `found(digit, start, count)` for each digit.
  template <class Found>
  __forceinline__ void sort(Found found) {
    const int warp = threadIdx.x / kWarp, half = warp / kPairs;
    uint32* const own = counters + warp % kPairs * (digits + 1);
    rank_in_warp(own, 16 * half);
    __syncthreads();
    find_starts(found);
    __syncthreads();
    for_each_item([&](int i, int) {
      keys[i] += reinterpret_cast<const uint16*>(own)[2 * (keys[i] >> 16) + half];
    });
    __syncthreads();
    uint32* const sorted = counters;
    for_each_item([&](int i, int slot) {
      if (slot < size) sorted[keys[i] & 0xFFFF] = (keys[i] & 0xFFFF0000) | slot;
    });
    __syncthreads();
  }

  // Calls `write(rank, digit, slot)` for each sorted key, in an order that coalesces by rank, and
  // again if the order needed repair. It ends with a barrier.
  template <class Write>
  __forceinline__ void write_all(Write write) const {
    const uint32* sorted = counters;
    for (;;) {
      bool unstable = false;
#pragma unroll 4
      for (int rank = threadIdx.x; rank < size; rank += kThreads) {
        const uint32 key = sorted[rank];
        unstable |= sorted[max(rank - 1, 0)] > key;
        write(rank, key >> 16, key & 0xFFFF);
      }
      if (!__syncthreads_or(unstable)) return;
      while (exchange_neighbors(0) | exchange_neighbors(1)) continue;
    }
  }

 private:
  // One step of an odd-even transposition sort. No key is 32 or more places from its own.
  __forceinline__ bool exchange_neighbors(int parity) const {
    uint32* const sorted = counters;
    bool any = false;
#pragma unroll 1
    for (int at = 2 * threadIdx.x + parity; at + 1 < size; at += 2 * kThreads) {
      const uint32 left = sorted[at], right = sorted[at + 1];
      if (left > right) sorted[at] = right, sorted[at + 1] = left, any = true;
    }
    return __syncthreads_or(any);
  }

  // Moves each digit to the upper half of its key, and puts its rank in the warp below that.
  __forceinline__ void rank_in_warp(uint32* own, int shift) {
    if (items <= 0) return;
    const uint32 repeats = __ballot_sync(kFullMask, keys[0] == keys[1]);
    const uint32 frequent = __shfl_sync(kFullMask, keys[0], max(__ffs(repeats) - 1, 0));
    uint32 seen = 0;
    for_each_item([&](int i, int) {
      const uint32 digit = keys[i], lanes = __ballot_sync(kFullMask, digit == frequent);
      // Adding 0 in a bank of the lane's own is cheaper than a branch.
      const bool counts = digit != frequent;
      const uint32 both =
          atomicAdd(own + (counts ? digit : threadIdx.x % kWarp), uint32(counts) << shift);
      keys[i] =
          __byte_perm(counts ? both >> shift : seen + count_lower_lanes(lanes), digit, 0x5410);
      seen += __popc(lanes);
      __syncwarp();
    });
    if (threadIdx.x % kWarp == 0) atomicAdd(own + frequent, seen << shift);
  }

  // Replaces each count by the rank in the block of the first key that it counted.
  template <class Found>
  __forceinline__ void find_starts(Found found) const {
    const auto counter = [&](int pair, int digit) -> uint32& {
      return counters[pair * (digits + 1) + digit];
    };
    const auto count_of = [&](int digit, uint32) {
      uint32 both = 0;
      for (int pair = 0; pair < kPairs; ++pair) both += counter(pair, digit);
      return (both & 0xFFFF) + (both >> 16);
    };
    scan_entries(digits, count_of, [&](int digit, uint32 start) {
      uint32 earlier[kPairs], both = 0;
      for (int pair = 0; pair < kPairs; ++pair) earlier[pair] = both, both += counter(pair, digit);
      const uint32 starts = start | (start + both) << 16, count = (both & 0xFFFF) + (both >> 16);
      for (int pair = 0; pair < kPairs; ++pair) counter(pair, digit) = starts + earlier[pair];
      found(digit, start, count);
      return count;
    });
  }
};
