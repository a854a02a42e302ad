// Copies elements from the places that `positions` names, or to them.
#include "types.cuh"

struct Args {
  const Value* source;
  const Position* positions;
  Value* target;
  int64 cells;  // [batch, count, width]
  int64 count;
  int64 width;
  int64 length;  // of the indexed axis
};

extern "C" __global__ void __launch_bounds__(kThreads) move_cells(const Args args) {
  using Cell = Bits<Index>;
  const Cell first = Cell(blockIdx.x) * kThreads * kItems + threadIdx.x, width = args.width;
  int64 named[kItems];  // negative if there is no such cell
  Value values[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const Cell cell = min(first + i * kThreads, Cell(args.cells - 1));
    const Cell entry = width == 1 ? cell : cell / width;
    const uint64 position = args.positions[entry];
    const uint64 row = entry / Cell(args.count) * args.length + position;
    named[i] = position < uint64(args.length) ? row * width + (cell - entry * width) : -1;
    if (kPlaces) values[i] = args.source[cell];
  }
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (!kPlaces) values[i] = named[i] < 0 ? 0 : args.source[named[i]];
  }
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const Cell cell = first + i * kThreads;
    const int64 to = kPlaces ? named[i] : cell;
    if (cell < args.cells && to >= 0) args.target[to] = values[i];
  }
}
