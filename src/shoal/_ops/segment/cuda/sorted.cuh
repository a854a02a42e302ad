// A load-balanced segmented reduction of sorted rows, in a fixed order.
//
// 1. A block takes a tile of rows, and each of its groups reduces one subtile serially. A group
//    writes the segments that begin and end in its subtile.
// 2. A segmented scan across the block joins the partial results that cross subtiles.
// 3. The first and the last segment of a tile may cross tiles, so they become two carry-outs.
// 4. The carry-outs form a much shorter problem of the same kind. Further launches reduce it with
//    the same code, until one tile holds it all.
//
// If the ids decrease anywhere, the carry-outs tell the last launch, which then runs
// `unsorted_fallback.cuh`.
#include "partial.cuh"
#include "reduce_args.cuh"

using Carry = Partial<CarryValue>;
static_assert(sizeof(Carry) <= kCarryBytes);

struct Args : ReduceArgs {
  const Id* order;          // the permutation that sorted the ids, if `kPermuted`
  const Carry* carries_in;  // [carry, vector]
  const Index* carry_ids_in;
  Carry* carries_out;
  Index* carry_ids_out;
  int64 num_items;  // the rows in the first launch, and `carries_in` in later ones
  int64 subtile_rows;
  int64 tile_segments;  // the segments that each tile searches for empty ones
  int64 is_last;        // whether there is only one tile, and so nothing to carry
  // For the unsorted fallback. `sort_state` is null if a plan has no workspace for it.
  void* sort_state;
  Carry* spans;
  int64 sort_parts;
  // For a scatter (`kAccumulate`), whose output and data are strided.
  int64 include_self;
  int64 axes[24];
};

// The fallback, and the headers that it includes, need `Args`.
#include "stage.cuh"
#include "unsorted_fallback.cuh"

constexpr bool kMayBeUnsorted = !kOffsets && !kPermuted;

__forceinline__ Index subtile_begin(const Args& args, const ThreadMap& map, int group) {
  return min((map.tile * map.groups + group) * args.subtile_rows, args.num_items);
}

// `first_segment` is the segment of the row before the thread's subtile.
template <class Rows, class Cursor>
__forceinline__ void reduce_tile(const OutputWriter& writer, const Rows& rows, Cursor cursor,
                                 Index first_segment) {
  using Sum = typename Rows::Sum;
  const Args& args = writer.args;
  const ThreadMap& map = writer.map;

  // Reduce the subtile.
  const Index begin = subtile_begin(args, map, map.group);
  const Index end = subtile_begin(args, map, map.group + 1);
  SubtileReduce<Rows, Cursor> subtile{writer, rows, cursor, first_segment};
  if (map.active) {
    if constexpr (Rows::kByRuns) {
      subtile.take_runs(begin, end);
    } else {
      subtile.take_batches(begin, end);
    }
    if constexpr (Rows::kHasGaps && kFills) {
      if (!subtile.unsorted && (subtile.gaps || end == args.num_items))
        EmptySegments{writer}.fill_gaps(cursor, begin, end);
    }
  }

  // A segmented scan extends each open partial back to the last boundary, or the start of the tile.
  __shared__ Sum opens[kThreads];
  __shared__ bool flags[kThreads];
  const int thread = threadIdx.x;
  bool flag = subtile.has_boundary;
  for (int distance = map.lanes;; distance *= 2) {
    opens[thread] = subtile.open;
    flags[thread] = flag;
    const bool extends = map.active && !flag && thread >= distance;
    if (!__syncthreads_or(extends)) break;
    if (extends) {
      const Sum later = subtile.open;
      subtile.open = opens[thread - distance];
      subtile.open.append(later);
      flag = flags[thread - distance];
    }
    __syncthreads();
  }
  const bool unsorted = kMayBeUnsorted && __syncthreads_or(subtile.unsorted);
  if (!map.active) return;

  // Unsorted ids are passed on as two carry-outs whose ids decrease.
  const auto carry_out = [&](int side, Index segment, const Sum& sum) {
    if (args.is_last) return writer.write(segment, sum);
    const int64 item = 2 * map.tile + side;
    args.carries_out[(item * args.width + map.column) / kVector] = sum.template as<CarryValue>();
    if (map.column == 0) args.carry_ids_out[item] = unsorted ? -side : segment;
  };
  // Finish the segment that ends at the first boundary. It is complete if it began in this tile.
  if (subtile.has_boundary) {
    Sum total = map.group > 0 ? opens[thread - map.lanes] : Sum::none();
    total.append(subtile.leading);
    if (map.group > 0 && flags[thread - map.lanes]) {
      writer.write(first_segment, total);
    } else {
      carry_out(0, first_segment, total);
    }
  }
  if (map.group == map.groups - 1) {
    if (!flag) carry_out(0, subtile.segment, Sum::none());
    carry_out(1, subtile.segment, subtile.open);
  }
}

// Runs the fused load of the rows [begin, end) into shared memory at `free`, with the groups
// interleaved. It leaves `free` pointing at the rows' `valid` flags.
__forceinline__ const Wide* stage_fused_rows(const Args& args, const ThreadMap& map, uint8*& free,
                                             Index begin, Index end) {
  Wide* tile = reinterpret_cast<Wide*>(free);
  free = reinterpret_cast<uint8*>(tile + int(end - begin) * int(args.width));
  if (!map.active) return tile;
  const DataRows rows(args, map.column);
#pragma unroll 1
  for (Index first = begin + map.group; first < end; first += kBatchRows * map.groups) {
    DataRows::Loaded loaded[kBatchRows];
    rows.load_batch(loaded, [&](int i) { return min(first + i * map.groups, end - 1); });
#pragma unroll
    for (int i = 0; i < kBatchRows; ++i) {
      const int row = first + i * map.groups - begin, element = row * args.width + map.column;
      auto* to = reinterpret_cast<WideVector::Words*>(tile + element);
      if (row >= end - begin) continue;
      *to = bit_cast<WideVector::Words>(DataRows::apply_weights(loaded[i]));
      if (kTracksValid && map.column == 0) free[row] = loaded[i].valid;
    }
  }
  return tile;
}

// Subtiles of narrow rows would waste most of each load, so their tile is staged in shared memory.
template <bool kIsStaged>
__forceinline__ auto rows_of_tile(const Args& args, const ThreadMap& map, Ids<Id>& ids) {
  if constexpr (kIsStaged) {
    const Index begin = subtile_begin(args, map, 0), end = subtile_begin(args, map, map.groups);
    uint8* free = dynamic_shared();
    if constexpr (!kOffsets) {
      ids.origin = max(begin - 1, Index(0));
      ids.ids = stage(free, args.ids, args.num_items, ids.origin, end);
    }
    const void* tile = StagedRows::kIsFused
                           ? static_cast<const void*>(stage_fused_rows(args, map, free, begin, end))
                           : stage(free, args.data, args.num_items * args.width, begin * args.width,
                                   end * args.width);
    const auto* data = static_cast<const StagedRows::Element*>(tile) + map.column;
    return StagedRows{data, reinterpret_cast<const bool*>(free), args.order, begin,
                      int(args.width)};
  } else {
    return DataRows(args, map.column);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    reduce_rows(const Args args) {
  if (!args.is_last) pdl_launch_dependents();
  // Gathered rows repeat, so blocks go chunk by chunk, and one chunk of the data may stay cached.
  const ThreadMap map(args, blockIdx.x, kGathered);
  const OutputWriter writer{args, map};
  const Ids<Id> all_ids{args.ids, 0, Index(args.num_segments)};
  Ids<Id> ids = all_ids;
  const auto rows = rows_of_tile<kStaged>(args, map, ids);

  // Fill the empty segments. These searches overlap the asynchronous copy.
  const Index before = subtile_begin(args, map, map.group) - 1;
  Offsets<Id> offsets{args.ids, Index(args.num_items), Index(args.num_segments)};
  if constexpr (kOffsets) {
    EmptySegments{writer}.fill_empty(offsets);
    offsets.seek(before);
  } else if constexpr (kFills) {
    EmptySegments{writer}.fill_empty_spans(all_ids);
  }
  if constexpr (kStaged) {
    cp_async_wait_all();
    __syncthreads();
  }
  if constexpr (kOffsets) {
    reduce_tile(writer, rows, offsets, offsets.segment);
  } else if constexpr (kStaged) {
    const int count = map.active ? subtile_begin(args, map, map.group + 1) - before - 1 : 0;
    reduce_tile(writer, rows, ShortIds<Id>(ids, before + 1, count), ids.seek(before));
  } else {
    reduce_tile(writer, rows, ids, ids.seek(before));
  }
  if constexpr (kMayBeUnsorted) {
    if (args.sort_state && blockIdx.x == 0 && threadIdx.x == 0) {
      static_cast<SortState*>(args.sort_state)->clear();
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
      bool unsorted = false;
#pragma unroll 8
      for (int item = threadIdx.x + 1; item < args.num_items; item += kThreads) {
        unsorted |= ids.ids[item] < ids.ids[item - 1];
      }
      if (__syncthreads_or(unsorted)) {
        require(args.sort_state || threadIdx.x,
                "segment_ids must be sorted for a plan with so low a max_workspace_bytes");
        if (args.sort_state) reduce_by_sorting(args);
        return;
      }
      if (blockIdx.x >= args.chunks) return;
    }
  }
  const ThreadMap map(args);
  const CarriedRows rows{args.carries_in + map.column / kVector, args.width / kVector};
  const Index before = subtile_begin(args, map, map.group) - 1;
  reduce_tile(OutputWriter{args, map}, rows, ids, ids.seek(before));
}
