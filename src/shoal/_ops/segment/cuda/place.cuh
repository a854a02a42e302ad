// How a block covers rows. Its threads form groups of `lanes` neighbours, each lane holding a
// vector of `kVector` columns. Rows too wide for one group are cut into `chunks` of columns, and
// neighbouring blocks take the chunks of one tile of rows, or `by_chunk` the tiles of one chunk.
#pragma once

#include "types.cuh"

struct Place {
  int lanes, groups, group;
  int64 tile, column;
  bool active;  // false for the threads left over, which only keep barriers company

  template <class Args>
  __forceinline__ Place(const Args& args, uint32 block = blockIdx.x, bool by_chunk = false) {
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
