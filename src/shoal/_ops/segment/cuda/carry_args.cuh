// The arguments that sorted.cuh and carries.cuh share.
#pragma once

#include "partial.cuh"
#include "reduce_args.cuh"

using TileSum = Partial<TileValue>;
static_assert(sizeof(TileSum) <= kTileSumBytes);

struct CarryArgs : ReduceArgs {
  const Id* order;  // the permutation that sorted the ids, if `kPermuted`
  // A tile's tail is its rows after its last boundary between segments, or all if it has none.
  // Its head is its rows before the first boundary, which continue the previous tail, or none.
  TileSum* head_sums;    // [tile, vector]
  TileSum* tail_sums;    // [tile, vector]
  Index* tail_segments;  // [tile]
  uint8* unsorted;       // [tile]: whether its ids decrease, if `kMayBeUnsorted`
  int64 tiles;
  void* sort_state;  // for the unsorted fallback; null if a plan has no workspace for it
  // For a scatter (`kAccumulate`), whose output and data are strided.
  int64 include_self;
  int64 axes[24];
};
