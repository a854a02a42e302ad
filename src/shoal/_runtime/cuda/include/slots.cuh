// Privatization: a block's own accumulators in shared memory, for an output that all blocks add to.
//
// Atomics on one global address serialize, so frequent indices must not go there. If the output
// fits, each index has a slot. Otherwise the slots form a direct-mapped cache: the block samples
// its indices, and each slot goes to one that hashes to it, which is usually the most frequent.
#pragma once

#include "types.cuh"

template <class Index>
struct Slots {
  using Tag = Bits<Index>;  // the index that owns a slot plus one, or 0 if there is none

  Tag* tags;  // `step` apart
  int step, count;
  bool whole;  // whether every index has a slot

  __forceinline__ int hash(Index index) const {
    return uint64(uint32(index) * 0x9E3779B9u) * uint32(count) >> 32;
  }
  // Returns the row of the `i`th sample. Samples are evenly spaced runs, so that loads coalesce.
  __forceinline__ Index sampled(int i, Index rows) const {
    constexpr int kRun = 16;
    return i / kRun * kRun * (rows / count) + i % kRun;
  }
  // Offers a slot to `index`. Barriers must separate clearing the tags, offers, and lookups.
  __forceinline__ void offer(Index index) const {
    atomicExch(tags + hash(index) * step, Tag(index) + 1);
  }
  // Returns -1 if the index has no slot.
  __forceinline__ int slot_of(Index index) const {
    if (whole) return index;
    const int slot = hash(index);
    return count && tags[slot * step] == Tag(index) + 1 ? slot : -1;
  }
  // Returns -1 if no index owns the slot.
  __forceinline__ Index index_of(int slot) const {
    return whole ? slot : Index(tags[slot * step]) - 1;
  }
};
