// Reduces unsorted segments with atomics. A thread takes one column, because a warp's atomics on
// consecutive addresses are coalesced.
//
// Every output element has an accumulator, encoded so that zero bits are the identity, and one
// memset initializes them all. A sum is stored as it is, in float64 for floats. A product, always
// of integers, is XORed with 1. An extremum is an unsigned key that grows as the value gets better,
// and NaN is best.
//
// `accumulate_rows` runs first. `find_positions` then finds the first row of each extremum, if it
// is wanted, and `finish_elements` decodes the accumulators.
#include "compensated.cuh"
#include "ids.cuh"
#include "reduce_args.cuh"
#include "reducer.cuh"
#include "row_loader.cuh"
#include "slots.cuh"
#include "thread_map.cuh"

using Encoded = Bits<Total>;
using Count = Bits<Index>;
constexpr bool kCountsRows = kOp == Op::mean || kMarksEmpty;
constexpr bool kFlagsZeroKeys = kExtremum && !kIsFloat<Wide> && !kTestsNonzero;
constexpr bool kCounted = kCountsRows || kFlagsZeroKeys;

struct Args : ReduceArgs {
  Encoded* accumulators;
  Count* counts;      // per segment: its size, or 1 if an integer extremum has the key 0
  Count* missing;     // per element
  Count* first_rows;  // per element: N minus the first row that holds its extremum
  int64 tile_rows;
  int64 tiles;  // of all chunks together
  int64 slots;  // privatized accumulators per block, or 0
  int64 shared_words;
  int64 adds;  // whether a sum is added to the output's contents
};

template <class T>
__forceinline__ Encoded encode(T value) {
  Encoded bits = bit_cast<Encoded>(value);
  if constexpr (kOp == Op::prod) return bits ^ bit_cast<Encoded>(T(1));
  if constexpr (!kExtremum) return bits;
  if constexpr (kIsFloat<T>) {
    if (value != value) return ~Encoded(0);
    if (kPositions && value == 0) bits = 0;  // 0.0 and -0.0 tie.
    bits = bits & kSignBit<T> ? ~bits : bits | kSignBit<T>;
  } else if constexpr (kIsSigned<T>) {
    bits ^= kSignBit<T>;
  }
  return kOp == Op::max ? bits : ~bits;
}

__forceinline__ Total decode(Encoded bits) {
  if constexpr (kOp == Op::prod) bits ^= bit_cast<Encoded>(Total(1));
  if constexpr (kOp == Op::min) bits = ~bits;
  if constexpr (kExtremum && kIsFloat<Wide>) {
    bits = bits & kSignBit<Wide> ? bits ^ kSignBit<Wide> : ~bits;
  } else if constexpr (kExtremum && kIsSigned<Wide>) {
    bits ^= kSignBit<Wide>;
  }
  return bit_cast<Total>(bits);
}

// Most rows of a long segment lose, and even a stale load is cheaper than an atomic.
template <class T>
__forceinline__ void raise_to(T* address, T value) {
  if (*address < value) atomicMax(address, value);
}

template <class T>
__forceinline__ void accumulate(Encoded* address, T value) {
  if constexpr (kExtremum) {
    raise_to(address, encode(value));
  } else if constexpr (kOp == Op::prod) {
    update_atomically(address, *address,
                      [&](Encoded bits) { return encode<T>(decode(bits) * value); });
  } else {
    atomicAdd(reinterpret_cast<T*>(address), value);
  }
}

// Calls `visit(row, segment, value, missing)` for this thread's column of each row of the tile that
// is not skipped. A missing element is visited, as 0, only if `kCountsMissing`. The groups of the
// block interleave along the tile.
template <class Visit>
__forceinline__ void visit_rows(const Args& args, const ThreadMap& map, Visit visit) {
  if (!map.active) return;
  const Ids<Id> ids{args.ids, 0, Index(args.num_segments)};
  const RowLoader<Args> loader(args, map.column);
  const Index end = min((map.tile + 1) * args.tile_rows, args.num_rows);
#pragma unroll 1
  for (Index first = map.tile * args.tile_rows + map.group; first < end;
       first += kBatchRows * map.groups) {
    const auto row = [&](int i) { return min(first + i * map.groups, end - 1); };
    Index segments[kBatchRows];
    RowLoader<Args>::Loaded loaded[kBatchRows];
    for (int i = 0; i < kBatchRows; ++i) segments[i] = ids.of(row(i));
    loader.load_batch(loaded, row);
#pragma unroll
    for (int i = 0; i < kBatchRows; ++i) {
      if (first + i * map.groups >= end || !is_segment(segments[i], args.num_segments)) continue;
      const bool missing = is_missing(loaded[i].values.at[0]);
      if (!loaded[i].valid || (missing && !kCountsMissing)) continue;
      visit(row(i), segments[i], missing ? 0 : loader.apply_weights(loaded[i]).at[0], missing);
    }
  }
}

// Adds `value`, the total of `rows` rows, to its accumulator in global memory.
__forceinline__ void accumulate_global(const Args& args, const ThreadMap& map, Index segment,
                                       Total value, Count rows, Count missing) {
  const int64 element = segment * args.width + map.column;
  if (kCountsRows && map.column == 0) atomicAdd(args.counts + segment, rows);
  if (kCountsMissing && missing) atomicAdd(args.missing + element, missing);
  accumulate(args.accumulators + element, value);
  if (kFlagsZeroKeys && encode(value) == 0) args.counts[segment] = 1;
}

__forceinline__ void accumulate_tile(const Args& args, const ThreadMap& map) {
  visit_rows(args, map, [&](Index, Index segment, Wide value, bool missing) {
    accumulate_global(args, map, segment, value, 1, missing);
  });
}

// Does the job of `accumulate_tile` for a sum or a mean, through privatized accumulators.
template <class T>
__forceinline__ void accumulate_privatized(const Args& args, const ThreadMap& map) {
  // Clear shared memory, which holds sums [plane, slot, lane], any missing [slot, lane], counts and
  // tags.
  const int count = args.slots, plane = count * map.lanes, lane = threadIdx.x % map.lanes;
  for (int i = threadIdx.x; i < args.shared_words; i += kThreads) {
    reinterpret_cast<uint32*>(dynamic_shared())[i] = 0;
  }
  T* sums = reinterpret_cast<T*>(dynamic_shared());
  Count* all_missing = reinterpret_cast<Count*>(sums + (kSumPlanes<T> * plane + 1) / 2 * 2);
  Count* counts = all_missing + kCountsMissing * plane;
  const Slots<Index> slots{counts + kCounted * count, 1, count, count == args.num_segments};
  __syncthreads();
  // If only some segments get a slot, choose them by sampling the tile's ids.
  if (!slots.whole) {
    const Ids<Id> ids{args.ids, 0, Index(args.num_segments)};
    for (int i = threadIdx.x; i < count; i += kThreads) {
      const Index row = map.tile * args.tile_rows + slots.sampled(i, args.tile_rows);
      const Index segment = row < args.num_rows ? ids.of(row) : -1;
      if (is_segment(segment, args.num_segments)) slots.offer(segment);
    }
    __syncthreads();
  }
  sums += lane, all_missing += lane;
  // Add the rows. A thread first sums its own run of equal ids in a register.
  Index segment = -1;
  Count rows = 0, missing = 0;
  T sum = 0;
  const auto end_run = [&] {
    if (segment < 0) return;
    const int slot = slots.slot_of(segment);
    if (slot < 0) return accumulate_global(args, map, segment, sum, rows, missing);
    add_to_shared(sums + slot * map.lanes, plane, sum);
    if (kCounted && map.column == 0) atomicAdd(counts + slot, rows);
    if (kCountsMissing && missing) atomicAdd(all_missing + slot * map.lanes, missing);
  };
  visit_rows(args, map, [&](Index, Index next, Wide value, bool lacks_value) {
    if (next != segment || rows == kLongestRun) {
      end_run();
      segment = next, rows = missing = 0, sum = 0;
    }
    sum += value, ++rows, missing += lacks_value;
  });
  end_run();
  __syncthreads();
  // Merge the slots into global memory.
  for (int slot = map.group; map.active && slot < count; slot += map.groups) {
    rows = kCounted ? counts[slot] : 0;
    missing = kCountsMissing ? all_missing[slot * map.lanes] : 0;
    const Total total = shared_sum<Total>(sums + slot * map.lanes, plane);
    if (rows || missing || total != 0) {
      accumulate_global(args, map, slots.index_of(slot), total, rows, missing);
    }
  }
}

__forceinline__ void find_positions_in_tile(const Args& args, const ThreadMap& map) {
  if constexpr (kPositions) {
    visit_rows(args, map, [&](Index row, Index segment, Wide value, bool) {
      const int64 element = segment * args.width + map.column;
      if (encode<Total>(value) != args.accumulators[element]) return;
      raise_to(args.first_rows + element, Count(args.num_rows - row));
    });
  }
}

// An extremum that is an element of the data keeps its exact bits.
template <class T>
__forceinline__ Result exact_bits(T stored, Wide value) {
  if constexpr (!kNumWeights && kIsSame<T, Result>) return stored;
  return narrow<Result>(value);
}

// Converts an accumulator to a result. The two may alias.
__forceinline__ void finish_element(const Args& args, int64 element) {
  const Result fill = from_argument<Result>(args.fill);
  if constexpr (kPositions) {
    const int64 row = args.num_rows - args.first_rows[element];
    args.positions[element] = row;
    args.output[element] = fill;
    if (row == args.num_rows) return;
    const RowLoader<Args> loader(args, element % args.width);
    const auto loaded = loader.load<false>(loader.find_row(row));
    args.output[element] = exact_bits(loaded.values.at[0], loader.apply_weights(loaded).at[0]);
  } else {
    const Encoded bits = args.accumulators[element];
    Count count = kCounted ? args.counts[element / args.width] : 0;
    if (kCountsMissing) count -= args.missing[element];
    const bool empty = (kCountsRows || kExtremum) && bits == 0 && count == 0;
    Total value = kOp == Op::mean ? decode(bits) / Total(count) : decode(bits);
    if (kOp == Op::sum && args.adds) {
      if (value == 0) return;  // An element without updates keeps its bits.
      value += widen_to<Total>(args.output[element]);
    }
    args.output[element] = empty ? fill : narrow<Result>(value);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    accumulate_rows(const Args args) {
  pdl_wait();
  if constexpr (kOp == Op::sum || kOp == Op::mean) {
    if (args.slots) return accumulate_privatized<Wide>(args, ThreadMap(args));
  }
  accumulate_tile(args, ThreadMap(args));
}

extern "C" __global__ void __launch_bounds__(kThreads) find_positions(const Args args) {
  pdl_wait();
  find_positions_in_tile(args, ThreadMap(args));
}

extern "C" __global__ void __launch_bounds__(kThreads) finish_elements(const Args args) {
  pdl_wait();
  const int64 element = int64(blockIdx.x) * kThreads + threadIdx.x;
  if (element < args.num_segments * args.width) finish_element(args, element);
}

// Runs every step of a small problem, including the clearing, in one block and one launch.
extern "C" __global__ void __launch_bounds__(kThreads) reduce_in_one_block(const Args args) {
  pdl_wait();
  const int elements = args.num_segments * args.width;
  for (int element = threadIdx.x; element < elements; element += kThreads) {
    args.accumulators[element] = 0;
    if (kCounted && element < args.num_segments) args.counts[element] = 0;
    if (kCountsMissing) args.missing[element] = 0;
    if (kPositions) args.first_rows[element] = 0;
  }
  __syncthreads();
  for (int tile = 0; tile < args.tiles; ++tile) accumulate_tile(args, ThreadMap(args, tile));
  __syncthreads();
  for (int tile = 0; tile < args.tiles; ++tile) find_positions_in_tile(args, ThreadMap(args, tile));
  __syncthreads();
  for (int element = threadIdx.x; element < elements; element += kThreads)
    finish_element(args, element);
}
