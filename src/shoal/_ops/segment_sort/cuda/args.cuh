// The arguments of the kernels that order segments, and the lists through which they pass work on.
//
// A slice is one column of one segment. The kernels read the data as `[width, N]` in the order of
// the partition, so each slice is contiguous. `short_segments.cuh` finishes the short slices, and
// lists the others. A medium slice fits in one block's tile, and a long slice has several tiles.
#pragma once

#include "partition.cuh"

struct Slice {
  Index start, length;  // in positions
  Index segment;
  uint32 column;
};

struct Tile {
  Slice slice;
  uint32 slice_number;  // among the long slices
  uint32 first_tile;    // the number of the slice's first tile; its others follow that
  uint32 arrivals;      // a counter that starts at 0
};

// This starts as zeros. Every block takes tickets, so those have their own sector.
struct ListSizes {
  uint64 long_slices_and_tiles;  // in the upper and the lower half
  uint32 medium_slices;
  alignas(32) uint32 tickets;

  __forceinline__ uint32 tiles() const { return uint32(long_slices_and_tiles); }
};

struct OrderArgs : PartitionArgs {
  const Value* data;
  const Value* gathered;  // the data as `[width, N]`, unless `data` is that already
  Result* values;         // may be null in a sort
  OutIndex* indices;      // for quantiles, those of the lower elements; may be null there
  ListSizes* list_sizes;
  Slice* medium_slices;
  Tile* tiles;
  uint32* states;  // `state_words` for each long slice, which start as zeros
  int64 state_words;
  int64 tile_length;  // the length of the longest medium slice
  int64 width;
  int64 descending;
  int64 fill;
  int64 k;  // the number of results for each slice of a selection
  // The remaining fields are for quantiles, and the floats among them hold bits.
  OutIndex* upper_indices;
  Weight* weights;
  int64 q[8];
  int64 count_shift;
  int64 position_shift;
  int64 rounding;
  int64 skip_nan;
};

// Returns the data as `[width, N]`. `order` is the result of `order_of`.
__forceinline__ const Value* columns_of(const OrderArgs& args, const Index* order) {
  return order || args.width > 1 ? args.gathered : args.data;
}

// Returns where a slice starts in an array of shape `[width, N]`.
__forceinline__ int64 origin_of(const OrderArgs& args, const Slice& slice) {
  return slice.column * args.num_rows + slice.start;
}

template <class State>
__forceinline__ State& state_of(const OrderArgs& args, const Tile& tile) {
  return *reinterpret_cast<State*>(args.states + tile.slice_number * args.state_words);
}
