// The arguments of the scan kernels, and the segments in the order in which they are scanned.
#pragma once

#include "partition.cuh"

// What the first pass finds at the end of a tile.
struct alignas(2 * sizeof(Index)) Edge {
  Index next_boundary;  // the first boundary that is not before the end
  Index first_tile;     // the tile in which the segment of the last row starts
};

struct Args : PartitionArgs {
  const Value* data;
  Output* output;
  const Value* factors;
  // A scan writes these residuals and a recurrence reads them. Each may be null.
  uint8* records;
  Widened<Output>* mantissas;
  int32* exponents;
  Edge* edges;    // [tiles - 1]
  void* carries;  // [tiles - 1, width]
  int64 width;
  int64 tiles;
  int64 column_bits;  // a tile has 2^column_bits columns
  int64 column_tiles;
  int64 fold_bits;         // with few rows, a block takes 2^fold_bits short tiles side by side
  int64 span_bits;         // the carries are scanned in spans of 2^span_bits tiles
  int64 checked_segments;  // the number of segments whose offsets this launch checks
  int64 identity;          // the bits of an Output
  int64 reverse;
  int64 exclusive;
  int64 transposed;
};

// The S + 1 boundaries of the segments. A reverse scan mirrors them, as it does the positions.
struct Boundaries {
  const Offsets<Id> offsets;
  const bool reverse;

  __forceinline__ Boundaries(const Args& args) : offsets(offsets_of(args)), reverse(args.reverse) {}

  __forceinline__ Index operator[](Index at) const {
    const Index start = offsets.start(reverse ? offsets.num_segments - at : at);
    return reverse ? offsets.num_rows - start : start;
  }
};
