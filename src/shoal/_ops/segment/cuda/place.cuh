// How a block covers rows. Its threads form groups of `lanes` neighbours, each lane holding a
// vector of `kVector` columns. Rows too wide for one group are cut into `chunks` of columns, and
// neighbouring blocks take the chunks of one tile of rows.
#pragma once

#include "types.cuh"

struct Place {
  int lanes, groups, group;
  int64 tile, column;
  bool active;  // false for the threads left over, which only keep barriers company

  template <class Args>
  __forceinline__ Place(const Args& args, uint32 block = blockIdx.x) {
    const uint32 chunks = args.chunks;
    lanes = args.lanes;
    groups = args.groups;
    group = threadIdx.x / lanes;
    tile = block / chunks;
    column = (int64(block % chunks) * lanes + (threadIdx.x - group * lanes)) * kVector;
    active = group < groups && column < args.width;
  }
};
