// Transposes a batch of matrices through shared memory, so that loads and stores both coalesce.
//
// A tile's sides are powers of two, chosen to suit the matrix. It holds a part of one large matrix,
// or several whole small ones.
#pragma once

#include "types.cuh"

struct TransposeArgs {
  const Value* source;
  Value* target;
  int64 batch;
  int64 rows;
  int64 columns;
  int64 row_bits;  // log2 of a tile's height and width
  int64 column_bits;
  int64 row_tiles;
  int64 column_tiles;
};

constexpr int kItems = kTileSize / kThreads, kBankBits = 5;

// Transposes this block's tile. Row `i` of a matrix is read from its row `source_row(i)`.
template <class SourceRow>
__forceinline__ void transpose_tile(const TransposeArgs& args, SourceRow source_row) {
  __shared__ Value tile[kTileSize + (kTileSize >> kBankBits)];
  const int row_bits = args.row_bits, column_bits = args.column_bits, bits = row_bits + column_bits;
  const uint32 tile_row = blockIdx.x / uint32(args.column_tiles);
  const uint32 batch_tile = tile_row / uint32(args.row_tiles);
  const int64 first_matrix = int64(batch_tile) * (kTileSize >> bits);
  const int64 first_row = (tile_row - batch_tile * args.row_tiles) << row_bits;
  const int64 first_column = (blockIdx.x - tile_row * args.column_tiles) << column_bits;
  const auto clip = [](int64 count) { return int(min(count, int64(kTileSize))); };
  const int matrices = clip(args.batch - first_matrix), rows = clip(args.rows - first_row);
  const int columns = clip(args.columns - first_column);
  const int64 matrix_size = args.rows * args.columns;
  // Padding after each row, or after 32 elements of shorter rows, avoids bank conflicts.
  const auto slot = [&](int at) { return at + (at >> max(column_bits, kBankBits)); };
  const auto field = [](int at, int from, int count) { return at >> from & ((1 << count) - 1); };

  // Read the tile row by row.
  const Value* source = args.source + first_matrix * matrix_size + first_column;
  Value values[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const int at = threadIdx.x + i * kThreads, matrix = at >> bits;
    const int row = field(at, column_bits, row_bits), column = field(at, 0, column_bits);
    const bool inside = matrix < matrices && row < rows && column < columns;
    values[i] =
        inside ? source[matrix * matrix_size + source_row(first_row + row) * args.columns + column]
               : 0;
  }
#pragma unroll
  for (int i = 0; i < kItems; ++i) tile[slot(threadIdx.x + i * kThreads)] = values[i];
  __syncthreads();

  // Write it column by column.
  Value* target = args.target + first_matrix * matrix_size + first_column * args.rows + first_row;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const int at = threadIdx.x + i * kThreads, matrix = at >> bits;
    const int row = field(at, 0, row_bits), column = field(at, row_bits, column_bits);
    if (matrix < matrices && row < rows && column < columns) {
      target[matrix * matrix_size + column * args.rows + row] =
          tile[slot(matrix << bits | row << column_bits | column)];
    }
  }
}
