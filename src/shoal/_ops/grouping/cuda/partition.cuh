// The segments as `PartitionedSequence` hands them to a kernel: offsets and a permutation.
//
// Sorting the rows by id gives each one a position. Segment `s` has the positions
// [start(s), start(s + 1)), with its rows in ascending order. Any other position has a skipped row.
#pragma once

#include "ids.cuh"

struct PartitionArgs {
  const Id* offsets;
  const Index* order;         // the row at each position; null if that is the position itself
  const uint64* is_unsorted;  // if this points to 0, `order` is not written and counts as null
  int64 num_rows;
  int64 num_segments;
};

// Returns a cursor over the offsets.
__forceinline__ Offsets<Id> offsets_of(const PartitionArgs& args) {
  return {args.offsets, Index(args.num_rows), Index(args.num_segments)};
}

// Returns the row at each position, or null if the rows are already in order.
__forceinline__ const Index* order_of(const PartitionArgs& args) {
  return args.is_unsorted && *args.is_unsorted == 0 ? nullptr : args.order;
}

__forceinline__ Index row_at(const Index* order, Index position) {
  return order ? order[position] : position;
}
