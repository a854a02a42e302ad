// Ranks the keys of a tile by one digit, stably.
//
// Half a warp holds consecutive keys, striped: its lanes hold item 0 of each, then item 1, and so
// on. It counts them in its own counters, so only the final sums need the whole block. With 16
// lanes, one word holds both a count and the lanes that share the digit, and one atomic sets both.
#pragma once

#include "sort_keys.cuh"
#include "scan.cuh"

constexpr int kWarps = kThreads / kWarp, kTeam = kWarp / 2;
constexpr int kTileKeys = kThreads * kItems;
static_assert(kThreads >= kDigits, "a thread sums the counters of one digit");
static_assert(kTileKeys <= 1 << 16);

// The place in the tile of the thread's item 0. Item `i` is `i * kTeam` further on.
__forceinline__ int first_slot() {
  return threadIdx.x / kTeam * kTeam * kItems + threadIdx.x % kTeam;
}

template <class Key>
__forceinline__ uint32 byte_of(Key key, int byte) {
  if constexpr (sizeof(Key) == 8) return __byte_perm(key, key >> 32, byte) % kDigits;
  return __byte_perm(key, 0, 0x4440 | byte);
}

// Lives in shared memory. Every thread of the block calls each method, in this order. A tile that
// is not full is padded with the greatest digit, which stays behind every key.
struct Ranker {
  struct alignas(8) Pair {
    uint32 of_team[2];
  };
  Pair counters[kWarps][kDigits];

  __forceinline__ uint32& counter(uint32 offset) {
    return *reinterpret_cast<uint32*>(reinterpret_cast<uint8*>(counters) + offset);
  }

  // Ranks each key among the keys of its team that share its digit. To save a register, the rank
  // is the upper half of a word whose lower half is the offset of its counter.
  template <class Digit>
  __forceinline__ void rank_in_team(Digit digit_of, uint32 (&ranks)[kItems]) {
    const uint32 warp = threadIdx.x / kWarp, own = 1u << threadIdx.x % kTeam;
    const uint32 base = warp * sizeof(counters[0]) + threadIdx.x / kTeam % 2 * sizeof(uint32);
#pragma unroll
    for (int i = 0; i < kDigits; i += kWarp) counters[warp][i + threadIdx.x % kWarp] = {};
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const uint32 offset = base + digit_of(i) * uint32(sizeof(Pair));
      atomicAdd(&counter(offset), 0x10000 | own);
      __syncwarp();
      const uint32 seen = counter(offset), from_here = seen & (0x10000 - own);
      ranks[i] = __byte_perm(offset, seen - (__popc(from_here) << 16), 0x7610);
      __syncwarp();
      if (from_here == own) reinterpret_cast<uint16&>(counter(offset)) = 0;
      __syncwarp();
    }
    __syncthreads();
  }

  // How many keys have the digit `threadIdx.x`.
  __forceinline__ uint32 count_digit() const {
    uint32 count = 0;
    if (threadIdx.x < kDigits) {
#pragma unroll
      for (int warp = 0; warp < kWarps; ++warp) {
        const Pair pair = counters[warp][threadIdx.x];
        count += (pair.of_team[0] + pair.of_team[1]) >> 16;
      }
    }
    return count;
  }

  // Turns the ranks into places in the tile. Gives the place of the first key with the digit
  // `threadIdx.x`. The ranker's memory is free again afterwards.
  __forceinline__ uint32 rank_in_block(uint32 count, uint32 (&ranks)[kItems]) {
    __shared__ uint32 warp_totals[kWarps];
    const uint32 start = exclusive_sum(count, warp_totals);
    if (threadIdx.x < kDigits) {
      uint32 place = start;
#pragma unroll
      for (int warp = 0; warp < kWarps; ++warp) {
        const Pair pair = counters[warp][threadIdx.x];
        const uint32 middle = place + (pair.of_team[0] >> 16);
        counters[warp][threadIdx.x] = {place, middle};
        place = middle + (pair.of_team[1] >> 16);
      }
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kItems; ++i) ranks[i] = (ranks[i] >> 16) + counter(ranks[i] & 0xFFFF);
    __syncthreads();
    return start;
  }
};
