// Reduces sorted segments, balanced over rows and in a fixed order.
//
// A block takes a tile of rows, and each of its groups walks one strip of the tile, writing the
// segments that begin and end there. A scan joins the pieces that cross strips. The first and the
// last piece of a tile may cross tiles: they are carried out as two entries of a much shorter
// problem, which the same code reduces, until one tile holds it all. If ids decrease anywhere, the
// last launch learns of it from those entries, and starts again as `disorder.cuh` describes.
#include "partial.cuh"

using Carry = Partial<Carried>;
static_assert(sizeof(Carry) <= kCarryBytes);

struct Args {
  const Value* data;
  const Id* ids;    // or offsets
  const Id* order;  // the row that each id belongs to, if they had to be sorted
  const Source* sources;
  const Weight* weights;
  Result* output;  // or summaries
  Position* positions;
  const Carry* carries_in;  // [entry, vector]
  const Index* carry_ids_in;
  Carry* carries_out;
  Index* carry_ids_out;
  void* regrouping;  // for ids that are not sorted; null if there is no room for that
  Carry* spans;      // likewise
  int64 parts;       // likewise
  int64 num_rows;    // or of `carries_in`
  int64 all_rows;
  int64 num_segments;
  int64 width;
  int64 data_rows;
  int64 row_step;  // of `data`
  int64 heads;
  int64 head;  // its columns
  int64 fill;
  int64 correction;
  int64 lanes;
  int64 groups;
  int64 chunks;
  int64 strip_rows;
  int64 share;    // the segments that a tile searches for empty ones
  int64 is_last;  // whether there is one tile, and so nothing to carry
  // With `kOnto`, the output holds values to combine with, and it and the data have strides.
  int64 include_self;
  int64 axes[24];
};

#include "disorder.cuh"
#include "stage.cuh"

constexpr bool kMayBeUnsorted = !kOffsets && !kPermuted;

__forceinline__ Index strip_begin(const Args& args, const Place& place, int group) {
  return min((place.tile * place.groups + group) * args.strip_rows, args.num_rows);
}

// `first_segment` is that of the row before the thread's strip.
template <class Rows, class Membership>
__forceinline__ void reduce_tile(const Table& table, const Rows& rows, Membership membership,
                                 Index first_segment) {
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
    if constexpr (Rows::kHasGaps && kFills) {
      if (!walk.disorder && (walk.gaps || end == args.num_rows))
        Gaps{table}.fill_gaps(membership, begin, end);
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
  const bool disorder = kMayBeUnsorted && __syncthreads_or(walk.disorder);
  if (!place.active) return;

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

// Makes the rows [begin, end) in shared memory, from `free`, which then points to whether each was
// kept. The groups take turns along them.
__forceinline__ const Wide* make_rows(const Args& args, const Place& place, uint8*& free,
                                      Index begin, Index end) {
  Wide* tile = reinterpret_cast<Wide*>(free);
  free = reinterpret_cast<uint8*>(tile + int(end - begin) * int(args.width));
  if (!place.active) return tile;
  const DataRows rows(args, place.column);
#pragma unroll 1
  for (Index first = begin + place.group; first < end; first += kBatchRows * place.groups) {
    DataRows::Loaded loaded[kBatchRows];
    rows.load_batch(loaded, [&](int i) { return min(first + i * place.groups, end - 1); });
#pragma unroll
    for (int i = 0; i < kBatchRows; ++i) {
      const int row = first + i * place.groups - begin, cell = row * args.width + place.column;
      auto* to = reinterpret_cast<Term::Words*>(tile + cell);
      if (row >= end - begin) continue;
      *to = bit_cast<Term::Words>(DataRows::term(loaded[i]));
      if (kTracksKept && place.column == 0) free[row] = loaded[i].kept;
    }
  }
  return tile;
}

// Strips of narrow rows would waste most of each load, so their tile goes through shared memory.
template <bool kIsStaged>
__forceinline__ auto rows_of_tile(const Args& args, const Place& place, Ids<Id>& ids) {
  if constexpr (kIsStaged) {
    const Index begin = strip_begin(args, place, 0), end = strip_begin(args, place, place.groups);
    uint8* free = dynamic_shared();
    if constexpr (!kOffsets) {
      ids.origin = max(begin - 1, Index(0));
      ids.ids = stage(free, args.ids, args.num_rows, ids.origin, end);
    }
    const void* tile = StagedRows::kIsMade
                           ? static_cast<const void*>(make_rows(args, place, free, begin, end))
                           : stage(free, args.data, args.num_rows * args.width, begin * args.width,
                                   end * args.width);
    const auto* data = static_cast<const StagedRows::Element*>(tile) + place.column;
    return StagedRows{data, reinterpret_cast<const bool*>(free), args.order, begin,
                      int(args.width)};
  } else {
    return DataRows(args, place.column);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    reduce_rows(const Args args) {
  if (!args.is_last) pdl_launch_dependents();
  const Place place(args, blockIdx.x, kSourced);  // sources repeat, so their chunk may stay cached
  const Table table{args, place};
  const Ids<Id> all_ids{args.ids, 0, Index(args.num_segments)};
  Ids<Id> ids = all_ids;
  const auto rows = rows_of_tile<kStaged>(args, place, ids);

  // The searches overlap the copy.
  const Index before = strip_begin(args, place, place.group) - 1;
  Offsets<Id> offsets{args.ids, Index(args.num_rows), Index(args.num_segments)};
  if constexpr (kOffsets) {
    Gaps{table}.fill_empty(offsets);
    offsets.seek(before);
  } else if constexpr (kFills) {
    Gaps{table}.fill_vacant(all_ids);
  }
  if constexpr (kStaged) {
    cp_async_wait_all();
    __syncthreads();
  }
  if constexpr (kOffsets) {
    reduce_tile(table, rows, offsets, offsets.segment);
  } else if constexpr (kStaged) {
    const int count = place.active ? strip_begin(args, place, place.group + 1) - before - 1 : 0;
    reduce_tile(table, rows, ShortIds<Id>(ids, before + 1, count), ids.seek(before));
  } else {
    reduce_tile(table, rows, ids, ids.seek(before));
  }
  if constexpr (kMayBeUnsorted) {
    if (args.regrouping && blockIdx.x == 0 && threadIdx.x == 0) {
      static_cast<Regrouping*>(args.regrouping)->clear();
    }
  }
}

// The last launch has spare blocks, which work only if the ids were not sorted.
extern "C" __global__ void __launch_bounds__(kThreads) reduce_carries(const Args args) {
  pdl_wait();
  if (!args.is_last) pdl_launch_dependents();
  const Ids<Index> ids{args.carry_ids_in, 0, Index(args.num_segments)};
  if constexpr (kMayBeUnsorted) {
    if (args.is_last) {
      bool disorder = false;
#pragma unroll 8
      for (int entry = threadIdx.x + 1; entry < args.num_rows; entry += kThreads) {
        disorder |= ids.ids[entry] < ids.ids[entry - 1];
      }
      if (__syncthreads_or(disorder)) {
        require(args.regrouping || threadIdx.x,
                "segment_ids must be sorted for a plan with so low a max_workspace_bytes");
        if (args.regrouping) reduce_by_sorting(args);
        return;
      }
      if (blockIdx.x >= args.chunks) return;
    }
  }
  const Place place(args);
  const CarriedRows rows{args.carries_in + place.column / kVector, args.width / kVector};
  const Index before = strip_begin(args, place, place.group) - 1;
  reduce_tile(Table{args, place}, rows, ids, ids.seek(before));
}
