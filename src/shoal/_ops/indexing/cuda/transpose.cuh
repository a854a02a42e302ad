// Transposes a batch of matrices through shared memory, so that reads and writes are both in runs.
//
// The sides of a tile are powers of two, and it is as slim as a matrix is: it holds a part of one,
// or several whole ones.
#include "types.cuh"

struct Args {
  const Value* source;
  Value* target;
  int64 batch;
  int64 rows;
  int64 columns;
  int64 row_bits;  // of a tile's sides
  int64 column_bits;
  int64 row_tiles;
  int64 column_tiles;
};

constexpr int kTileCells = kThreads * kItems, kBankBits = 5;

extern "C" __global__ void __launch_bounds__(kThreads) transpose_tiles(const Args args) {
  __shared__ Value tile[kTileCells + (kTileCells >> kBankBits)];
  const int row_bits = args.row_bits, column_bits = args.column_bits, bits = row_bits + column_bits;
  const uint32 strip = blockIdx.x / uint32(args.column_tiles);
  const uint32 stack = strip / uint32(args.row_tiles);
  const int64 first_matrix = int64(stack) * (kTileCells >> bits);
  const int64 first_row = (strip - stack * args.row_tiles) << row_bits;
  const int64 first_column = (blockIdx.x - strip * args.column_tiles) << column_bits;
  const auto left = [](int64 count) { return int(min(count, int64(kTileCells))); };
  const int matrices = left(args.batch - first_matrix), rows = left(args.rows - first_row);
  const int columns = left(args.columns - first_column);
  const int64 cells = args.rows * args.columns;
  // A gap after each row, or each warp's worth of short ones, puts a column in different banks.
  const auto slot = [&](int cell) { return cell + (cell >> max(column_bits, kBankBits)); };
  const auto field = [](int cell, int from, int count) {
    return cell >> from & ((1 << count) - 1);
  };

  const Value* source =
      args.source + first_matrix * cells + first_row * args.columns + first_column;
  Value values[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const int cell = threadIdx.x + i * kThreads, matrix = cell >> bits;
    const int row = field(cell, column_bits, row_bits), column = field(cell, 0, column_bits);
    const bool inside = matrix < matrices && row < rows && column < columns;
    values[i] = inside ? source[matrix * cells + row * args.columns + column] : 0;
  }
#pragma unroll
  for (int i = 0; i < kItems; ++i) tile[slot(threadIdx.x + i * kThreads)] = values[i];
  __syncthreads();

  Value* target = args.target + first_matrix * cells + first_column * args.rows + first_row;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const int cell = threadIdx.x + i * kThreads, matrix = cell >> bits;
    const int row = field(cell, 0, row_bits), column = field(cell, row_bits, column_bits);
    if (matrix < matrices && row < rows && column < columns) {
      target[matrix * cells + column * args.rows + row] =
          tile[slot(matrix << bits | row << column_bits | column)];
    }
  }
}
