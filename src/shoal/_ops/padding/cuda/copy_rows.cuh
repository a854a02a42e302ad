// Copies a tile of rows, each from its own place in the source, or fills it with a constant.
//
// A row is `width` units, and a unit is a vector of up to 16 bytes. Tiles divide the flat sequence
// of units evenly, so a tile may hold thousands of rows or a part of one. A kernel first works out
// where each row of its tile comes from. Consecutive threads then copy consecutive units, and each
// thread issues all its loads before its first store.
//
// A slot is a row of the padded array: slot `s * L + j` holds row `j` of segment `s`.
#pragma once

#include "partition.cuh"
#include "row_tile.cuh"
#include "vector.cuh"

struct Args : PartitionArgs {
  const Value* source;
  Value* target;
  uint8* mask;  // may be null
  int64 max_length;
  int64 width;
  int64 fill;
};

// A block's share of `num_rows` rows. With `kUnitWidth`, each row is one unit.
struct Tile {
  Slot width, first_row, first_column;
  int units, rows;

  __forceinline__ Tile(const Args& args, int64 num_rows) : width(kUnitWidth ? 1 : args.width) {
    const int64 first = int64(blockIdx.x) * kTileSize;
    units = clamp<int64>(num_rows * width - first, 0, kTileSize);
    first_row = first / width;
    first_column = first - int64(first_row) * width;
    rows = units ? (first_column + units - 1) / width + 1 : 0;
  }
};

// Copies each row `at` of the tile from the row `source_row(at)` to the row `target_row(at)`. A
// negative source row stands for the fill value.
template <class SourceRow, class TargetRow>
__forceinline__ void copy_rows(const Args& args, const Tile& tile, SourceRow source_row,
                               TargetRow target_row) {
  using Unit = Vector<Value, kVector>;
  const auto is_inside = [&](int i) { return int(threadIdx.x) + i * kThreads < tile.units; };
  int rows[kItems];
  Slot columns[kItems], from[kItems], to[kItems];

  // Step from one unit to the next, which saves a division for each.
  const Slot first = tile.first_column + threadIdx.x, width = tile.width;
  rows[0] = first / width, columns[0] = first % width;
#pragma unroll
  for (int i = 1; i < kItems; ++i) {
    const Slot column = columns[i - 1] + kThreads % width;
    rows[i] = rows[i - 1] + kThreads / width + (column >= width);
    columns[i] = column >= width ? column - width : column;
  }
  const auto offset = [&](Slot row, int i) { return (int64(row) * width + columns[i]) * kVector; };
#pragma unroll
  for (int i = 0; i < kItems; ++i) from[i] = is_inside(i) ? source_row(rows[i]) : -1;

  Unit units[kItems];
  for (Unit& unit : units) unit = Unit::all(from_argument<Value>(args.fill));
  if (Unit::is_aligned(args.source)) {
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (from[i] >= 0) units[i] = Unit::template load<true>(args.source + offset(from[i], i));
    }
  } else {
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (from[i] >= 0) units[i] = Unit::template load<false>(args.source + offset(from[i], i));
    }
  }

#pragma unroll
  for (int i = 0; i < kItems; ++i) to[i] = is_inside(i) ? target_row(rows[i]) : 0;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (is_inside(i)) units[i].store(args.target, offset(to[i], i));
  }
}
