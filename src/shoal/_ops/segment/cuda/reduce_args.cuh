// The arguments that sorted.cuh, atomic.cuh and single_launch.cuh share. Their settings are
// listed in `Reduction.settings`, in problem.py.
#pragma once

#include "types.cuh"

struct ReduceArgs {
  const Value* data;
  const Id* ids;  // or offsets
  const RowIndex* row_indices;
  const Weight* weights;
  Result* output;
  Position* positions;  // if `kPositions`
  int64 num_rows;
  int64 num_segments;
  int64 width;
  int64 data_rows;   // the rows of `data`, which differ from `num_rows` if they are gathered
  int64 row_stride;  // of `data`
  int64 heads;       // weights per row
  int64 head_dim;    // columns per weight
  int64 fill;        // the bits that an empty segment gets
  int64 correction;  // of a variance
  int64 lanes;       // This and the next two are for `ThreadMap`.
  int64 groups;
  int64 chunks;
};
