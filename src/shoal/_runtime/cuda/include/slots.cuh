// A block's own accumulators, in shared memory, for places of a table that all blocks add to.
//
// Atomics on one global address run one after the other, so popular places must not go there. If
// the table fits, each place has a slot. Otherwise places share slots by a hash, and each slot goes
// to one of a sample of the block's places, which is most often the most popular.
#pragma once

#include "types.cuh"

template <class Index>
struct Slots {
  using Tag = Bits<Index>;  // a place plus one, or 0

  Tag* tags;  // `step` apart
  int step, count;
  bool whole;

  __forceinline__ int hash(Index place) const {
    return uint64(uint32(place) * 0x9E3779B9u) * uint32(count) >> 32;
  }
  // Where the sample's `i`th place is among `rows` rows: in evenly spaced runs, which load
  // together.
  __forceinline__ Index sampled(int i, Index rows) const {
    constexpr int kRun = 16;
    return i / kRun * kRun * (rows / count) + i % kRun;
  }
  // Barriers separate the clearing of the tags, the offers, and the calls that follow.
  __forceinline__ void offer(Index place) const {
    atomicExch(tags + hash(place) * step, Tag(place) + 1);
  }
  // -1 if the place has none.
  __forceinline__ int slot_of(Index place) const {
    if (whole) return place;
    const int slot = hash(place);
    return count && tags[slot * step] == Tag(place) + 1 ? slot : -1;
  }
  // -1 if the slot has none.
  __forceinline__ Index index_of(int slot) const {
    return whole ? slot : Index(tags[slot * step]) - 1;
  }
};
