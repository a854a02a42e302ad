// An LSD radix sort of a slice that fits in shared memory, by one block.
//
// The slice stays where it was loaded. Only a 32-bit pair moves for each element: two digits of its
// key, and its index, by which the next two digits are fetched. A digit that is the same in all
// keys gets no pass.
#pragma once

#include "rank.cuh"
#include "sort_keys.cuh"
#include "stage.cuh"

using Key = KeyOf<Value>;

// Returns a mask of the bits that are not the same in all keys of the slice.
__forceinline__ Key varying_bits(const Value* slice, int length) {
  __shared__ Key per_warp[kWarps];
  const Key first = key_of(slice[0]);
  Key varying = 0;
#pragma unroll 4
  for (int i = threadIdx.x; i < length; i += kThreads) varying |= key_of(slice[i]) ^ first;
  varying = warp_reduce(varying, [](Key a, Key b) { return a | b; });
  if (threadIdx.x % kWarp == 0) per_warp[threadIdx.x / kWarp] = varying;
  __syncthreads();
  for (int warp = 0; warp < kWarps; ++warp) varying |= per_warp[warp];
  return varying;
}

// Returns the index of the element of this rank, once `sort_in_block` has sorted the slice.
__forceinline__ uint32 sorted_index(int rank) {
  return reinterpret_cast<const uint32*>(dynamic_shared())[rank] & 0xFFFF;
}

// Returns the shared memory in which `sort_in_block` holds the slice.
__forceinline__ uint8* slice_memory() {
  return dynamic_shared() + max(int(sizeof(Ranker)), kTileKeys * int(sizeof(uint32)));
}

// Sorts the `length` elements at `origin` in an array of `size`, with `items` for each thread. Then
// calls `write(rank, index, value)` for each element, in an order that coalesces stores by rank.
template <class Write>
__forceinline__ void sort_in_block(const Value* x, int64 size, int64 origin, int length, int items,
                                   Direction<Value> direction, Write write) {
  const int first = first_slot(items);
  Ranker& ranker = *reinterpret_cast<Ranker*>(dynamic_shared());
  uint32* sorted = reinterpret_cast<uint32*>(dynamic_shared());
  uint8* free = slice_memory();
  Value* slice = stage(free, x, size, origin, origin + length);
  cp_async_wait_all();
  __syncthreads();
#pragma unroll 1
  for (int i = length + threadIdx.x; i < items * kThreads; i += kThreads) {
    slice[i] = direction.last();
  }

  uint32 pairs[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) pairs[i] = first + i * kHalfWarp;
  Key varying = max(varying_bits(slice, length), Key(1));
#pragma unroll 1
  for (int pass = 0, fetched = -2;; ++pass) {
    const bool skipped = varying % kDigits == 0;
    varying /= kDigits;
    if (skipped) continue;
    if (pass > fetched + 1) {  // The pairs hold only the digits `fetched` and `fetched + 1`.
      fetched = pass;
      for_each_item(items, [&](int i) {
        const Key key = direction.key(slice[pairs[i] & 0xFFFF]);
        pairs[i] = __byte_perm(pairs[i], key >> pass * kDigitBits, 0x5410);
      });
    }
    // Rank by this digit, and exchange the pairs through shared memory.
    uint32 ranks[kItems];
    const auto digit_of = [&](int i) { return byte_of(pairs[i], 2 + pass - fetched); };
    ranker.rank_in_half_warp(digit_of, ranks, items);
    ranker.rank_in_block(ranker.count_digit(), ranks, items);
    for_each_item(items, [&](int i) { sorted[ranks[i]] = pairs[i]; });
    __syncthreads();
    if (varying == 0) break;
    for_each_item(items, [&](int i) { pairs[i] = sorted[first + i * kHalfWarp]; });
    __syncthreads();
  }

#pragma unroll 4
  for (int rank = threadIdx.x; rank < length; rank += kThreads) {
    const uint32 index = sorted_index(rank);
    write(rank, index, slice[index]);
  }
}
