// Reduces sorted segments, balanced over rows and in a fixed order.
//
// A block takes a tile of rows, and each of its groups walks one strip of the tile, writing the
// segments that begin and end there. A scan joins the pieces that cross strips. The first and the
// last piece of a tile may cross tiles: they are carried out as two entries of a much shorter
// problem, which the same code reduces, until one tile holds it all.
#include "partial.cuh"

using Carry = Partial<Carried>;
static_assert(sizeof(Carry) <= kCarryBytes);

struct Args {
  const Value* data;
  const Id* ids;       // or offsets
  const Index* order;  // the row of `data` that each id belongs to, if they were sorted here
  Value* output;
  Position* positions;
  const Carry* carries_in;  // [entry, vector]
  const Index* carry_ids_in;
  Carry* carries_out;
  Index* carry_ids_out;
  int64 num_rows;  // of `data`, or of `carries_in`
  int64 num_segments;
  int64 width;
  int64 fill;
  int64 lanes;
  int64 groups;
  int64 chunks;
  int64 strip_rows;
  int64 is_last;  // whether there is one tile, and so nothing to carry
};

#include "stage.cuh"
#include "table.cuh"

// The thread's columns of the data.
struct DataRows {
  static constexpr int kBatch = kBatchRows;
  static constexpr bool kHasGaps = !kOffsets, kByRuns = kStaged;
  using Values = Vector<Value, kVector>;
  using Sum = Partial<Widened<Value>>;
  using Offset = Either<kStaged, int, int64>;
  struct Loaded {
    Values values;
    Index row;
  };

  const Value* data;  // from row `origin` on
  const Index* order;
  Index origin;
  Offset width;

  __forceinline__ bool is_aligned() const { return Values::is_aligned(data); }

  template <bool kAligned>
  __forceinline__ Loaded load(Index row) const {
    if constexpr (kPermuted) row = order[row];
    const Value* from = data + Offset(row - origin) * width;
    return {kAligned ? Values::load_aligned(from) : Values::load_unaligned(from), row};
  }

  static __forceinline__ Sum lift(const Loaded& loaded) {
    Sum sum;
    for (int i = 0; i < kVector; ++i) sum.value[i] = widen(loaded.values.at[i]);
    for (Index& tally : sum.tally) tally = kPositions ? loaded.row : 1;
    return sum;
  }
};

// The thread's columns of the entries that the level before carried out.
struct CarriedRows {
  static constexpr int kBatch = kCarryBatchRows;
  static constexpr bool kHasGaps = false, kByRuns = false;
  using Sum = Carry;
  using Loaded = Carry;

  const Carry* carries;
  int64 vectors;

  __forceinline__ bool is_aligned() const { return true; }
  template <bool>
  __forceinline__ Loaded load(Index row) const {
    return carries[row * vectors];
  }
  static __forceinline__ Sum lift(const Loaded& loaded) { return loaded; }
};

// One thread's walk along a strip. It starts in the segment of the row before the strip.
template <class Rows, class Membership>
struct Walk {
  using Sum = typename Rows::Sum;

  const Table& table;
  const Rows& rows;
  Membership& membership;
  Index segment;
  Sum open = Sum::none();  // the rows since the last boundary
  Sum head = Sum::none();  // the rows before the first boundary
  bool cut = false;        // whether there was a boundary
  bool gaps = false;       // whether an id was skipped
  bool disorder = false;

  // From global memory, where what counts is to keep a batch of loads in flight.
  __forceinline__ void take_batches(Index row, Index end) {
    if (rows.is_aligned()) {
#pragma unroll 1
      for (; row + Rows::kBatch <= end; row += Rows::kBatch) take<Rows::kBatch, true>(row);
    }
#pragma unroll 1
    for (; row < end; ++row) take<1, false>(row);
  }

  // From shared memory, where what counts is instructions: the many strips of a warp cross their
  // boundaries together, in place of each holding up the others.
  __forceinline__ void take_runs(Index row, Index end) {
#pragma unroll 1
    while (row < end) {
      const Index next = membership.of(row), stop = min(membership.run_end(row), end);
      if (next != segment) cross_to(next, Rows::lift(rows.template load<false>(row)));
      if (rows.is_aligned()) {
#pragma unroll Rows::kBatch
        for (; row < stop; ++row) open.append(Rows::lift(rows.template load<true>(row)));
      }
#pragma unroll 1
      for (; row < stop; ++row) open.append(Rows::lift(rows.template load<false>(row)));
    }
  }

  template <int kRows, bool kAligned>
  __forceinline__ void take(Index first) {
    typename Rows::Loaded loaded[kRows];
    Index ids[kRows];
#pragma unroll
    for (int i = 0; i < kRows; ++i) loaded[i] = rows.template load<kAligned>(first + i);
#pragma unroll
    for (int i = 0; i < kRows; ++i) ids[i] = membership.of(first + i);
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const Sum row = Rows::lift(loaded[i]);
      if (ids[i] != segment) cross_to(ids[i], row);
      open.append(row);
    }
  }

  __forceinline__ void cross_to(Index next, const Sum& first_row) {
    if (cut) {
      table.write(segment, open);
    } else {
      head = open;
    }
    open.restart(first_row);
    gaps |= next > segment + 1;
    disorder |= next < segment;
    cut = true;
    segment = next;
  }
};

__forceinline__ Index strip_begin(const Args& args, const Place& place, int group) {
  return min((place.tile * place.groups + group) * args.strip_rows, args.num_rows);
}

// `first_segment` is that of the row before the thread's strip.
template <class Rows, class Membership>
__forceinline__ void reduce_tile(const Table& table, const Rows& rows, Membership membership,
                                 Index first_segment, bool disorder) {
  using Sum = typename Rows::Sum;
  const Args& args = table.args;
  const Place& place = table.place;

  // Walk the strip.
  const Index begin = strip_begin(args, place, place.group);
  const Index end = strip_begin(args, place, place.group + 1);
  Walk<Rows, Membership> walk{table, rows, membership, first_segment};
  if (place.active) {
    if constexpr (Rows::kByRuns) {
      walk.take_runs(begin, end);
    } else {
      walk.take_batches(begin, end);
    }
    if constexpr (Rows::kHasGaps) {
      if (walk.gaps || end == args.num_rows) table.fill_gaps(membership, begin, end);
    }
  }

  // Extend each open piece back over earlier strips, to the last boundary or the tile's start.
  __shared__ Sum opens[kThreads];
  __shared__ bool cuts[kThreads];
  const int thread = threadIdx.x;
  bool cut = walk.cut;
  for (int distance = place.lanes;; distance *= 2) {
    opens[thread] = walk.open;
    cuts[thread] = cut;
    const bool extends = place.active && !cut && thread >= distance;
    if (!__syncthreads_or(extends)) break;
    if (extends) {
      const Sum later = walk.open;
      walk.open = opens[thread - distance];
      walk.open.append(later);
      cut = cuts[thread - distance];
    }
    __syncthreads();
  }
  disorder = __syncthreads_or(disorder || walk.disorder);
  if (!place.active) return;
  if (disorder && args.is_last) return table.invalidate();

  // Disorder is passed on as two entries whose ids decrease.
  const auto carry = [&](int side, Index segment, const Sum& sum) {
    if (args.is_last) return table.write(segment, sum);
    const int64 entry = 2 * place.tile + side;
    args.carries_out[(entry * args.width + place.column) / kVector] = sum.template as<Carried>();
    if (place.column == 0) args.carry_ids_out[entry] = disorder ? -side : segment;
  };
  if (walk.cut) {
    Sum piece = place.group > 0 ? opens[thread - place.lanes] : Sum::none();
    piece.append(walk.head);
    if (place.group > 0 && cuts[thread - place.lanes]) {
      table.write(first_segment, piece);
    } else {
      carry(0, first_segment, piece);
    }
  }
  if (place.group == place.groups - 1) {
    if (!cut) carry(0, walk.segment, Sum::none());
    carry(1, walk.segment, walk.open);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    reduce_rows(const Args args) {
  const Place place(args);
  const Table table{args, place};
  const Index num_rows = args.num_rows, num_segments = args.num_segments;
  DataRows rows{args.data, args.order, 0, DataRows::Offset(args.width)};
  const Ids<Id> all_ids{args.ids, 0, num_segments};
  Ids<Id> ids = all_ids;

  // Strips of narrow rows would waste most of each load, so the tile goes through shared memory.
  if constexpr (kStaged) {
    const Index end = strip_begin(args, place, place.groups);
    uint8* free = dynamic_shared();
    rows.origin = strip_begin(args, place, 0);
    rows.data =
        stage(free, args.data, num_rows * args.width, rows.origin * args.width, end * args.width);
    if constexpr (!kOffsets) {
      ids.origin = max(rows.origin - 1, Index(0));
      ids.ids = stage(free, args.ids, num_rows, ids.origin, end);
    }
  }
  rows.data += place.column;

  // The searches overlap the copy.
  const Index before = strip_begin(args, place, place.group) - 1;
  Offsets<Id> offsets{args.ids, num_rows, num_segments};
  bool disorder = false;
  if constexpr (kOffsets) {
    disorder = table.fill_empty(offsets);
    offsets.seek(before);
  } else {
    table.fill_vacant(all_ids);
  }
  if constexpr (kStaged) {
    await_copies();
    __syncthreads();
  }
  if constexpr (kOffsets) {
    reduce_tile(table, rows, offsets, offsets.segment, disorder);
  } else if constexpr (kStaged) {
    const int count = place.active ? strip_begin(args, place, place.group + 1) - before - 1 : 0;
    reduce_tile(table, rows, ShortIds<Id>(ids, before + 1, count), ids.seek(before), disorder);
  } else {
    reduce_tile(table, rows, ids, ids.seek(before), disorder);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) reduce_carries(const Args args) {
  const Place place(args);
  const CarriedRows rows{args.carries_in + place.column / kVector, args.width / kVector};
  const Ids<Index> ids{args.carry_ids_in, 0, Index(args.num_segments)};
  const Index before = strip_begin(args, place, place.group) - 1;
  reduce_tile(Table{args, place}, rows, ids, ids.seek(before), false);
}
