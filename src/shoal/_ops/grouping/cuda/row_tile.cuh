// Finds the segment of each row in a block's tile of consecutive rows, given offsets.
//
// Two warps search all the offsets for the ends of the tile. Each thread then bisects that range
// for the first of its own consecutive rows, and walks on from there. A run of empty segments costs
// a search, not a step for each, so the time does not depend on skew. Threads pass what they find
// through shared memory, so that the block can then read and write its rows in coalesced order.
#pragma once

#include "ids.cuh"

constexpr int kTileSize = kThreads * kItems;

// One value for each row of a tile. The padding lets each thread write `kItems` consecutive values
// without bank conflicts.
template <class T>
struct TileValues {
  T values[kTileSize + kTileSize / kWarp];

  __forceinline__ T& operator[](uint32 at) { return values[at + at / kWarp]; }
};

// Calls `visit(at, segment, place)` for each row `first + at` of the `count` in the tile, which may
// be none. `place` is the row's position in its segment. A skipped row has the segment -1 or S.
//
// The whole grid must call this, because each block also checks a share of the offsets. If those
// decrease, `place` may be negative.
template <class Visit>
__forceinline__ void visit_tile(Offsets<Id> offsets, Index first, int count, Visit visit) {
  constexpr int kSearchers = 2 * kWarp;
  __shared__ Index bounds[2];
  const Index num_segments = offsets.num_segments;
  const auto is_past = [&](Index row) {
    return [&, row](Index boundary) { return offsets.start(boundary) > row; };
  };
  if (threadIdx.x >= kSearchers) {
    // With even lengths these are the tile's own offsets, so this also prefetches them.
    const Index share = (num_segments + Index(gridDim.x) - 1) / Index(gridDim.x);
    const Index begin = blockIdx.x * share, end = min(begin + share, num_segments);
    bool ordered = true;
#pragma unroll 4
    for (Index at = begin + (threadIdx.x - kSearchers); at < end; at += kThreads - kSearchers) {
      ordered &= offsets.size(at) >= 0;
    }
    require_ordered_offsets(ordered);
  } else if (count > 0) {
    const Index row = threadIdx.x < kWarp ? first : first + count - 1;
    const Index guess = (row + 1.f) / (offsets.num_rows + 1.f) * num_segments;
    const Index found = warp_search<Index>(0, num_segments + 1, guess, is_past(row));
    if (threadIdx.x % kWarp == 0) bounds[threadIdx.x / kWarp] = found;
  }
  __syncthreads();

  const int own = threadIdx.x * kItems, end = min(own + kItems, count);
  if (own >= end) return;
  offsets.enter(bisect(bounds[0], bounds[1], is_past(first + own)) - 1);
  Index start = offsets.start(max(offsets.segment, Index(0)));
#pragma unroll 1
  for (int at = own; at < end; ++at) {
    if (first + at >= offsets.end) start = offsets.start(offsets.of(first + at));
    visit(at, offsets.segment, first + at - start);
  }
}
