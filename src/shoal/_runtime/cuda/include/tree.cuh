// A binary search tree in shared memory, in breadth-first (Eytzinger) order. A warp's first steps
// then read adjacent words, whereas those of a bisection would all conflict on one bank.
#pragma once

#include "intrinsics.cuh"

template <class Key>
struct Tree {
  Key* nodes;  // from 1 to 2^levels - 1
  int levels;

  // The whole block calls this, and then a barrier. Nodes beyond the `count` keys hold `pad`.
  template <class KeyAt>
  __forceinline__ void build(int count, Key pad, KeyAt key_at) const {
#pragma unroll 4
    for (int rank = threadIdx.x + 1; rank < 1 << levels; rank += kThreads) {
      const int height = __ffs(rank);
      nodes[(rank + (1 << levels)) >> height] = rank <= count ? key_at(rank - 1) : pad;
    }
  }

  // Counts the keys for which `precedes(key, query)` holds. The queries descend in lockstep.
  template <int kQueries, class Precedes>
  __forceinline__ void count(const Key (&queries)[kQueries], uint32 (&counts)[kQueries],
                             Precedes precedes) const {
    // Each search holds the address of its node. A step doubles the offset of that from `base`.
    constexpr uint32 kSize = sizeof(Key);
    const uint32 base = shared_address(nodes);
    for (uint32& at : counts) at = base + kSize;
#pragma unroll 2
    for (int level = 0; level < levels; ++level) {
#pragma unroll
      for (int i = 0; i < kQueries; ++i) {
        const bool passed = precedes(load_shared<Key>(counts[i]), queries[i]);
        counts[i] = 2 * counts[i] - base;
        if (passed) counts[i] += kSize;
      }
    }
    for (uint32& at : counts) at = (at - base - (kSize << levels)) / kSize;
  }
};
