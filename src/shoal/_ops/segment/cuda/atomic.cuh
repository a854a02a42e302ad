// Reduces unsorted segments with atomics.
//
// Every cell of the table has an accumulator, encoded so that zero bits are the identity and one
// memset starts them all. A sum is stored as it is, in float64 for floats. A product, which is of
// integers, is stored XORed with 1. An extremum is stored as an unsigned rank that grows as the
// value gets better, NaN being best. A thread takes one column, since a warp's neighbouring atomics
// travel together.
#include "compensated.cuh"
#include "ids.cuh"
#include "place.cuh"
#include "reducer.cuh"
#include "slots.cuh"
#include "terms.cuh"

using Cell = Bits<Total>;
using Tally = Bits<Index>;
constexpr bool kCounted = kOp == Op::mean || (kExtremum && !kIsFloat<Value>);

struct Args {
  const Value* data;
  const Id* ids;
  const Source* sources;
  const Weight* weights;
  Result* output;
  Position* positions;
  Cell* cells;
  Tally* counts;   // of each segment: its size for a mean; for an extremum, 1 if it has a rank 0
  Tally* winners;  // of each cell: N minus the first row that holds its extremum
  int64 num_rows;
  int64 num_segments;
  int64 width;
  int64 data_rows;
  int64 row_step;  // of `data`
  int64 heads;
  int64 head;  // its columns
  int64 fill;
  int64 lanes;
  int64 groups;
  int64 chunks;
  int64 tile_rows;
  int64 tiles;  // of all chunks together
  int64 slots;
  int64 shared_words;
  int64 adds;  // whether a sum is added to what the output holds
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

__forceinline__ Total decode(Cell bits) {
  if constexpr (kOp == Op::prod) bits ^= bit_cast<Cell>(Total(1));
  if constexpr (kOp == Op::min) bits = ~bits;
  if constexpr (kExtremum && kIsFloat<Wide>) {
    bits = bits & kSignBit<Wide> ? bits ^ kSignBit<Wide> : ~bits;
  } else if constexpr (kExtremum && kIsSigned<Wide>) {
    bits ^= kSignBit<Wide>;
  }
  return bit_cast<Total>(bits);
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
    update_atomically(cell, *cell, [&](Cell bits) { return encode<T>(decode(bits) * value); });
  } else {
    atomicAdd(reinterpret_cast<T*>(cell), value);
  }
}

// Calls `visit(row, segment, term)` for this thread's column of each kept row of the tile. The
// groups of the block take turns along it.
template <class Visit>
__forceinline__ void visit_rows(const Args& args, const Place& place, Visit visit) {
  if (!place.active) return;
  const Ids<Id> ids{args.ids, 0, Index(args.num_segments)};
  const Terms<Args> terms(args, place.column);
  const Index end = min((place.tile + 1) * args.tile_rows, args.num_rows);
#pragma unroll 1
  for (Index first = place.tile * args.tile_rows + place.group; first < end;
       first += kBatchRows * place.groups) {
    const auto row = [&](int i) { return min(first + i * place.groups, end - 1); };
    Index segments[kBatchRows];
    Terms<Args>::Loaded loaded[kBatchRows];
    for (int i = 0; i < kBatchRows; ++i) segments[i] = ids.of(row(i));
    terms.load_batch(loaded, row);
#pragma unroll
    for (int i = 0; i < kBatchRows; ++i) {
      if (first + i * place.groups >= end || !is_kept(segments[i], args.num_segments)) continue;
      if (loaded[i].kept) visit(row(i), segments[i], terms.term(loaded[i]).at[0]);
    }
  }
}

// Adds what stands for `rows` rows to the table.
__forceinline__ void accumulate_term(const Args& args, const Place& place, Index segment,
                                     Total term, Tally rows = 1) {
  if (kOp == Op::mean && place.column == 0) atomicAdd(args.counts + segment, rows);
  accumulate(args.cells + (segment * args.width + place.column), term);
  if (kExtremum && !kIsFloat<Value> && encode(term) == 0) args.counts[segment] = 1;
}

__forceinline__ void accumulate_tile(const Args& args, const Place& place) {
  visit_rows(args, place,
             [&](Index, Index segment, Wide term) { accumulate_term(args, place, segment, term); });
}

// The same for a sum or a mean, through the block's own slots.
template <class T>
__forceinline__ void add_tile(const Args& args, const Place& place) {
  // Shared memory holds sums [plane, slot, lane], counts and tags.
  const int count = args.slots, plane = count * place.lanes, lane = threadIdx.x % place.lanes;
  for (int i = threadIdx.x; i < args.shared_words; i += kThreads) {
    reinterpret_cast<uint32*>(dynamic_shared())[i] = 0;
  }
  T* sums = reinterpret_cast<T*>(dynamic_shared());
  Tally* counts = reinterpret_cast<Tally*>(sums + (kSumPlanes<T> * plane + 1) / 2 * 2);
  const Slots<Index> slots{counts + kCounted * count, 1, count, count == args.num_segments};
  __syncthreads();
  if (!slots.whole) {
    const Ids<Id> ids{args.ids, 0, Index(args.num_segments)};
    for (int i = threadIdx.x; i < count; i += kThreads) {
      const Index row = place.tile * args.tile_rows + slots.sampled(i, args.tile_rows);
      const Index segment = row < args.num_rows ? ids.of(row) : -1;
      if (is_kept(segment, args.num_segments)) slots.offer(segment);
    }
    __syncthreads();
  }
  sums += lane;
  // A thread adds up its own run of one segment first.
  Index segment = -1;
  Tally rows = 0;
  T sum = 0;
  const auto end_run = [&] {
    if (segment < 0) return;
    const int slot = slots.slot_of(segment);
    if (slot < 0) return accumulate_term(args, place, segment, sum, rows);
    add_to_shared(sums + slot * place.lanes, plane, sum);
    if (kCounted && place.column == 0) atomicAdd(counts + slot, rows);
  };
  visit_rows(args, place, [&](Index, Index next, Wide term) {
    if (next != segment || rows == kLongestRun) {
      end_run();
      segment = next, rows = 0, sum = 0;
    }
    sum += term, ++rows;
  });
  end_run();
  __syncthreads();
  for (int slot = place.group; place.active && slot < count; slot += place.groups) {
    rows = kCounted ? counts[slot] : 0;
    const Total total = shared_sum<Total>(sums + slot * place.lanes, plane);
    if (rows || total != 0) accumulate_term(args, place, slots.index_of(slot), total, rows);
  }
}

__forceinline__ void find_winners_in_tile(const Args& args, const Place& place) {
  if constexpr (kPositions) {
    visit_rows(args, place, [&](Index row, Index segment, Wide term) {
      const int64 cell = segment * args.width + place.column;
      if (encode<Total>(term) != args.cells[cell]) return;
      raise_to(args.winners + cell, Tally(args.num_rows - row));
    });
  }
}

// An extremum that is an element of the data has its very bits.
template <class T>
__forceinline__ Result kept_bits(T element, Wide term) {
  if constexpr (!kWeights && kIsSame<T, Result>) return element;
  return narrow<Result>(term);
}

// Turns an accumulator into a result. They may share their memory.
__forceinline__ void finish_cell(const Args& args, int64 cell) {
  const Result fill = from_argument<Result>(args.fill);
  if constexpr (kPositions) {
    const int64 row = args.num_rows - args.winners[cell];
    args.positions[cell] = row;
    args.output[cell] = fill;
    if (row == args.num_rows) return;
    const Terms<Args> terms(args, cell % args.width);
    const auto loaded = terms.load<false>(terms.find(row));
    args.output[cell] = kept_bits(loaded.values.at[0], terms.term(loaded).at[0]);
  } else {
    const Cell bits = args.cells[cell];
    const Tally count = kCounted ? args.counts[cell / args.width] : 0;
    const bool empty = (kOp == Op::mean || kExtremum) && bits == 0 && count == 0;
    Total value = kOp == Op::mean ? decode(bits) / Total(count) : decode(bits);
    if (kOp == Op::sum && args.adds) {
      if (value == 0) return;  // a cell without updates keeps its bits
      value += widen_to<Total>(args.output[cell]);
    }
    args.output[cell] = empty ? fill : narrow<Result>(value);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    accumulate_rows(const Args args) {
  if constexpr (kOp == Op::sum || kOp == Op::mean) {
    if (args.slots) return add_tile<Wide>(args, Place(args));
  }
  accumulate_tile(args, Place(args));
}

extern "C" __global__ void __launch_bounds__(kThreads) find_winners(const Args args) {
  find_winners_in_tile(args, Place(args));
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
  for (int tile = 0; tile < args.tiles; ++tile) accumulate_tile(args, Place(args, tile));
  __syncthreads();
  for (int tile = 0; tile < args.tiles; ++tile) find_winners_in_tile(args, Place(args, tile));
  __syncthreads();
  for (int cell = threadIdx.x; cell < cells; cell += kThreads) finish_cell(args, cell);
}
