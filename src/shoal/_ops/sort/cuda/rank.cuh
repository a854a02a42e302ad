// Ranks the keys of a tile stably by one digit, as a pass of a radix sort needs.
//
// Each half-warp holds consecutive keys in a striped arrangement, and counts them in its own
// counters, so only the final sums need the whole block. With 16 lanes, one 32-bit counter holds
// both a count and the mask of the lanes that share the digit, and one atomic updates both.
#pragma once

#include "scan.cuh"
#include "sort_keys.cuh"

constexpr int kWarps = kThreads / kWarp, kHalfWarp = kWarp / 2;
constexpr int kTileKeys = kThreads * kItems;
static_assert(kThreads >= kDigits, "a thread sums the counters of one digit");
static_assert(kTileKeys <= 1 << 16);

// Returns the slot in the tile of this thread's item 0. Item `i` is `i * kHalfWarp` further on.
// Here and below, a block may use fewer `items` per thread than `kItems`, to suit a short tile.
__forceinline__ int first_slot(int items) {
  return threadIdx.x / kHalfWarp * kHalfWarp * items + threadIdx.x % kHalfWarp;
}

template <class Key>
__forceinline__ uint32 byte_of(Key key, int byte) {
  if constexpr (sizeof(Key) == 8) return __byte_perm(key, key >> 32, byte) % kDigits;
  return __byte_perm(key, 0, 0x4440 | byte);
}

// Calls `visit(i)` for each of a thread's items, with `i` known at compile time.
template <class Visit>
__forceinline__ void for_each_item(int items, Visit visit) {
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (i % 4 == 0 && i >= items) break;  // A branch for each item would serialize their loads.
    if (i < items) visit(i);
  }
}

// This lives in shared memory. The whole block calls the three steps below, in order. A partial
// tile must be padded with the largest digit, which ranks after every key.
struct Ranker {
  struct alignas(8) Counters {
    uint32 of_half[2];
  };
  Counters counters[kWarps][kDigits];

  __forceinline__ uint32& counter(uint32 offset) {
    return *reinterpret_cast<uint32*>(reinterpret_cast<uint8*>(counters) + offset);
  }

  // Ranks each key among those of its half-warp that share its digit. To save a register, the rank
  // goes in the upper 16 bits, and the offset of its counter in the lower 16.
  template <class Digit>
  __forceinline__ void rank_in_half_warp(Digit digit_of, uint32 (&ranks)[kItems], int items) {
    const uint32 warp = threadIdx.x / kWarp, own = 1u << threadIdx.x % kHalfWarp;
    const uint32 base = warp * sizeof(counters[0]) + threadIdx.x / kHalfWarp % 2 * sizeof(uint32);
#pragma unroll
    for (int i = 0; i < kDigits; i += kWarp) counters[warp][i + threadIdx.x % kWarp] = {};
    __syncwarp();
    for_each_item(items, [&](int i) {
      const uint32 offset = base + digit_of(i) * uint32(sizeof(Counters));
      atomicAdd(&counter(offset), 0x10000 | own);
      __syncwarp();
      const uint32 seen = counter(offset), from_here = seen & (0x10000 - own);
      ranks[i] = __byte_perm(offset, seen - (__popc(from_here) << 16), 0x7610);
      __syncwarp();
      if (from_here == own) reinterpret_cast<uint16&>(counter(offset)) = 0;
      __syncwarp();
    });
    __syncthreads();
  }

  // Returns the number of keys in the tile whose digit is `threadIdx.x`.
  __forceinline__ uint32 count_digit() const {
    uint32 count = 0;
    if (threadIdx.x < kDigits) {
#pragma unroll
      for (int warp = 0; warp < kWarps; ++warp) {
        const Counters both = counters[warp][threadIdx.x];
        count += (both.of_half[0] + both.of_half[1]) >> 16;
      }
    }
    return count;
  }

  // Turns those ranks into ranks in the tile, and returns the first rank of the digit
  // `threadIdx.x`. The ranker's memory may be reused afterward.
  __forceinline__ uint32 rank_in_block(uint32 count, uint32 (&ranks)[kItems], int items) {
    __shared__ uint32 warp_totals[kWarps];
    const uint32 start = exclusive_sum(count, warp_totals);
    if (threadIdx.x < kDigits) {
      uint32 rank = start;
#pragma unroll
      for (int warp = 0; warp < kWarps; ++warp) {
        const Counters both = counters[warp][threadIdx.x];
        const uint32 middle = rank + (both.of_half[0] >> 16);
        counters[warp][threadIdx.x] = {rank, middle};
        rank = middle + (both.of_half[1] >> 16);
      }
    }
    __syncthreads();
    for_each_item(items, [&](int i) { ranks[i] = (ranks[i] >> 16) + counter(ranks[i] & 0xFFFF); });
    __syncthreads();
    return start;
  }
};
