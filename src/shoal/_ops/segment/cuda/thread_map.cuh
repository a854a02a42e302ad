// Maps a block's threads to rows and columns.
//
// The threads form `groups` of `lanes` consecutive threads. A group takes one row at a time, and
// each lane a vector of `kVector` columns. Rows too wide for one group are cut into `chunks` of
// columns. Consecutive blocks take the chunks of one tile of rows, or with `by_chunk` the tiles of
// one chunk.
#pragma once

#include "types.cuh"

struct ThreadMap {
  int lanes, groups, group;
  int64 tile, column;
  bool active;  // False for leftover threads, which only take part in barriers.

  template <class Args>
  __forceinline__ ThreadMap(const Args& args, uint32 block = blockIdx.x, bool by_chunk = false) {
    const uint32 inner = by_chunk ? gridDim.x / uint32(args.chunks) : args.chunks;
    lanes = args.lanes;
    groups = args.groups;
    group = threadIdx.x / lanes;
    tile = by_chunk ? block % inner : block / inner;
    const int64 chunk = by_chunk ? block / inner : block % inner;
    column = (chunk * lanes + (threadIdx.x - group * lanes)) * kVector;
    active = group < groups && column < args.width;
  }
};
