// Reduces unsorted segments with atomics.
//
// Every cell of the table has an accumulator, encoded so that zero bits are the identity and one
// memset starts them all. A sum is stored as it is. A product is stored XORed with the bits of 1.
// An extremum is stored as an unsigned rank that grows as the value gets better, NaN being best.
#include "membership.cuh"
#include "place.cuh"
#include "reducer.cuh"
#include "vector.cuh"

using Wide = Widened<Value>;
using Cell = Bits<Wide>;
using Tally = Bits<Index>;
constexpr bool kCounted = kOp == Op::mean || (kExtremum && !kIsFloat<Value>);

struct Args {
  const Value* data;
  const Id* ids;
  Value* output;
  Position* positions;
  Cell* cells;
  Tally* counts;   // of each segment: its size for a mean; for an extremum, 1 if it has a rank 0
  Tally* winners;  // of each cell: N minus the first row that holds its extremum
  int64 num_rows;
  int64 num_segments;
  int64 width;
  int64 fill;
  int64 lanes;
  int64 groups;
  int64 chunks;
  int64 tiles;  // of all chunks together
};

template <class T>
__forceinline__ Cell encode(T value) {
  Cell bits = bit_cast<Cell>(value);
  if constexpr (kOp == Op::prod) return bits ^ bit_cast<Cell>(T(1));
  if constexpr (!kExtremum) return bits;
  if constexpr (kIsFloat<T>) {
    if (value != value) return ~Cell(0);
    if (kPositions && value == 0) bits = 0;  // the two zeros tie
    bits = bits & kSignBit<T> ? ~bits : bits | kSignBit<T>;
  } else if constexpr (kIsSigned<T>) {
    bits ^= kSignBit<T>;
  }
  return kOp == Op::max ? bits : ~bits;
}

__forceinline__ Wide decode(Cell bits) {
  if constexpr (kOp == Op::prod) bits ^= bit_cast<Cell>(Wide(1));
  if constexpr (kOp == Op::min) bits = ~bits;
  if constexpr (kExtremum && kIsFloat<Wide>) {
    bits = bits & kSignBit<Wide> ? bits ^ kSignBit<Wide> : ~bits;
  } else if constexpr (kExtremum && kIsSigned<Wide>) {
    bits ^= kSignBit<Wide>;
  }
  return bit_cast<Wide>(bits);
}

// Most rows of a long segment lose, and a load, even a stale one, is cheaper than an atomic.
template <class T>
__forceinline__ void raise_to(T* cell, T value) {
  if (*cell < value) atomicMax(cell, value);
}

template <class T>
__forceinline__ void accumulate(Cell* cell, T value) {
  if constexpr (kExtremum) {
    raise_to(cell, encode(value));
  } else if constexpr (kOp == Op::prod) {
    for (Cell seen = *cell, expected = ~seen; seen != expected;) {
      expected = seen;
      seen = atomicCAS(cell, expected, encode<T>(decode(expected) * value));
    }
  } else {
    atomicAdd(reinterpret_cast<T*>(cell), value);
  }
}

// Calls `visit(row, segment, first cell, values)` for this thread's columns of each kept row of
// the tile. The groups of the block take turns along it.
template <class Visit>
__forceinline__ void visit_rows(const Args& args, uint32 block, Visit visit) {
  const Place place(args, block);
  if (!place.active) return;
  const Ids<Id> ids{args.ids, 0, Index(args.num_segments)};
  const Index first = place.tile * place.groups * kBatchRows + place.group, end = args.num_rows;
  Index segments[kBatchRows];
  int64 offsets[kBatchRows];
  Vector<Value, kVector> loaded[kBatchRows];
  for (int i = 0; i < kBatchRows; ++i) {
    const Index row = min(first + i * place.groups, end - 1);
    segments[i] = ids.of(row);
    offsets[i] = row * args.width + place.column;
  }
  Vector<Value, kVector>::load_batch(loaded, args.data, offsets);
#pragma unroll
  for (int i = 0; i < kBatchRows; ++i) {
    const Index row = first + i * place.groups;
    if (row >= end || !is_kept(segments[i], args.num_segments)) continue;
    Wide values[kVector];
    for (int j = 0; j < kVector; ++j) values[j] = widen(loaded[i].at[j]);
    visit(row, segments[i], segments[i] * args.width + place.column, values);
  }
}

__forceinline__ void accumulate_tile(const Args& args, uint32 block) {
  visit_rows(args, block, [&](Index, Index segment, int64 cell, const auto& values) {
    if (kOp == Op::mean && cell == segment * args.width) atomicAdd(args.counts + segment, Tally(1));
    if constexpr (kVector > 1) {
      if (Vector<Cell, kVector>::is_aligned(args.cells)) {
        return atomic_add_floats(reinterpret_cast<float32*>(args.cells + cell), values);
      }
    }
    for (int j = 0; j < kVector; ++j) {
      accumulate(args.cells + cell + j, values[j]);
      if (kExtremum && !kIsFloat<Value> && encode(values[j]) == 0) args.counts[segment] = 1;
    }
  });
}

__forceinline__ void find_winners_in_tile(const Args& args, uint32 block) {
  if constexpr (kPositions) {
    visit_rows(args, block, [&](Index row, Index, int64 cell, const auto& values) {
      if (encode(values[0]) != args.cells[cell]) return;
      raise_to(args.winners + cell, Tally(args.num_rows - row));
    });
  }
}

// Turns an accumulator into a result. They may share their memory.
__forceinline__ void finish_cell(const Args& args, int64 cell) {
  const Value fill = from_argument<Value>(args.fill);
  if constexpr (kPositions) {
    const int64 row = args.num_rows - args.winners[cell];
    args.positions[cell] = row;
    args.output[cell] =
        row < args.num_rows ? args.data[row * args.width + cell % args.width] : fill;
  } else {
    const Cell bits = args.cells[cell];
    const Tally count = kCounted ? args.counts[cell / args.width] : 0;
    const bool empty = (kOp == Op::mean || kExtremum) && bits == 0 && count == 0;
    const Wide value = kOp == Op::mean ? decode(bits) / Wide(count) : decode(bits);
    args.output[cell] = empty ? fill : narrow<Value>(value);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) accumulate_rows(const Args args) {
  accumulate_tile(args, blockIdx.x);
}

extern "C" __global__ void __launch_bounds__(kThreads) find_winners(const Args args) {
  find_winners_in_tile(args, blockIdx.x);
}

extern "C" __global__ void __launch_bounds__(kThreads) finish_cells(const Args args) {
  const int64 cell = int64(blockIdx.x) * kThreads + threadIdx.x;
  if (cell < args.num_segments * args.width) finish_cell(args, cell);
}

// Every step of a small problem, the clearing too, in one block and so in one launch.
extern "C" __global__ void __launch_bounds__(kThreads) reduce_alone(const Args args) {
  const int cells = args.num_segments * args.width;
  for (int cell = threadIdx.x; cell < cells; cell += kThreads) {
    args.cells[cell] = 0;
    if (kCounted && cell < args.num_segments) args.counts[cell] = 0;
    if (kPositions) args.winners[cell] = 0;
  }
  __syncthreads();
  for (int tile = 0; tile < args.tiles; ++tile) accumulate_tile(args, tile);
  __syncthreads();
  for (int tile = 0; tile < args.tiles; ++tile) find_winners_in_tile(args, tile);
  __syncthreads();
  for (int cell = threadIdx.x; cell < cells; cell += kThreads) finish_cell(args, cell);
}
