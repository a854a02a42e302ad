// Segmented scans of one partial result from each thread, for each column apart. A thread whose
// rows hold a head, the first row of a segment, passes on only what follows its last head.
#pragma once

#include "chunk.cuh"
#include "partials.cuh"

// Returns the value of another lane, whatever its type.
template <class T>
__forceinline__ T from_lane(T value, int lane) {
  struct Words {
    uint32 at[sizeof(T) / 4];
  } words = bit_cast<Words>(value);
#pragma unroll
  for (uint32& word : words.at) word = __shfl_sync(kFullMask, word, lane & (kWarp - 1));
  return bit_cast<T>(words);
}

// An inclusive scan over the groups of a warp, which takes in no lane below `lowest`.
template <class T>
__forceinline__ T warp_scan(Lanes lanes, T value, int lowest) {
  const int lane = threadIdx.x % kWarp;
#pragma unroll 1
  for (int distance = lanes.columns(); distance < kWarp; distance *= 2) {
    const T earlier = from_lane(value, lane - distance);
    if (lane - distance >= lowest) value = join(earlier, value);
  }
  return value;
}

// Joins the values of all the groups of a warp, in order.
template <class T>
__forceinline__ T warp_total(Lanes lanes, T value) {
  return from_lane(warp_scan(lanes, value, 0), kWarp - lanes.columns() + lanes.column());
}

template <class T>
struct Prefix {
  T value;
  bool is_open;  // whether no earlier thread has a head, so that the segment began before the block
};

// An exclusive scan over the groups of a block. A kernel may call it once.
template <class T>
__forceinline__ Prefix<T> block_scan(Lanes lanes, T value, bool has_head, T identity) {
  __shared__ T totals[kWarps][kWarp];
  __shared__ bool has_heads[kWarps];
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
  const uint32 heads = __ballot_sync(kFullMask, has_head);
  const int last_head = 63 - __clzll((heads & kFullMask >> (kWarp - 1 - lane)) | 1);
  value = warp_scan(lanes, value, last_head & -lanes.columns());
  if (lanes.group() == lanes.groups() - 1) totals[warp][lanes.column()] = value;
  if (lane == 0) has_heads[warp] = heads != 0;

  Prefix<T> prefix{from_lane(value, lane - lanes.columns()), true};
  if (lanes.group() == 0) prefix.value = identity;
  if (heads & ((1u << (lane & -lanes.columns())) - 1)) prefix.is_open = false;
  __syncthreads();
#pragma unroll 1
  for (int earlier = warp - 1; earlier >= 0 && prefix.is_open; --earlier) {
    prefix = {join(totals[earlier][lanes.column()], prefix.value), !has_heads[earlier]};
  }
  return prefix;
}
