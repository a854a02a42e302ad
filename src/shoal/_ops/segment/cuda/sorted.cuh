// A load-balanced segmented reduction of sorted rows, in a fixed order.
//
// 1. A block takes a tile of rows, and each of its groups reduces one subtile serially. A group
//    writes the segments that begin and end in its subtile.
// 2. A segmented scan across the block joins the partial results that cross subtiles.
// 3. The first and the last segment of a tile may cross tiles, so they become its two carry-outs,
//    which `carries.cuh` finishes in a second launch.
#include "carry_args.cuh"

struct Args : CarryArgs {
  int64 subtile_rows;
  int64 tile_segments;    // the segments that each block searches for empty ones
  int64 lead_tiles;       // This many blocks of each chunk come first, and only do that search.
  int64 window_segments;  // of the `OutputWindow`, if `kWindowed`
  int64 window_offset;    // in dynamic shared memory
};

// These headers need `Args`.
#include "fallback_sort.cuh"
#include "group_scan.cuh"
#include "stage.cuh"
#include "subtile.cuh"

__forceinline__ Index subtile_begin(const Args& args, const ThreadMap& map, int group) {
  const int64 tile = map.tile - args.lead_tiles;
  return tile < 0 ? 0 : min((tile * map.groups + group) * args.subtile_rows, args.num_rows);
}

// Tells the next launch whether the tile's ids decrease, and returns that.
__forceinline__ bool report_order(const Args& args, const ThreadMap& map, bool decreases) {
  const bool unsorted = __syncthreads_or(decreases);
  if (threadIdx.x == 0 && map.column == 0) args.unsorted[map.tile - args.lead_tiles] = unsorted;
  return unsorted;
}

// `first_segment` is the segment of the row before the thread's subtile. A tile that is known to
// be `unsorted` skips its rows.
template <class Rows, class Cursor>
__forceinline__ void reduce_tile(const OutputWriter& writer, const Rows& rows, Cursor cursor,
                                 Index first_segment, bool unsorted = false) {
  using Sum = Partial<Wide>;
  const Args& args = writer.args;
  const ThreadMap& map = writer.map;

  // Reduce the subtile.
  const Index begin = subtile_begin(args, map, map.group);
  const Index end = subtile_begin(args, map, map.group + 1);
  SubtileReduce<Rows, Cursor> subtile{writer, rows, cursor, begin, first_segment};
  if (map.active && !unsorted) {
    if constexpr (kStaged) {
      subtile.take_runs(begin, end);
    } else {
      subtile.take_batches(begin, end);
    }
    if constexpr (!kOffsets && kFills) {
      if (!subtile.unsorted) EmptySegments{writer}.fill_gaps(cursor, begin, subtile.gaps);
      if (begin < end && end == args.num_rows) {
        EmptySegments{{args, map}}.fill_gap(subtile.segment, args.num_segments);
      }
    }
  }

  // Extend each open partial back to the last boundary, or to the start of the tile.
  __shared__ GroupScan<Sum> scan;
  scan.run(map, subtile.open, subtile.has_boundary);
  if constexpr (kMayBeUnsorted && !kStaged) report_order(args, map, subtile.unsorted);

  // Finish the segment that ends at the first boundary. It is complete if it began in this tile.
  const int64 tile = map.tile - args.lead_tiles, carry = (tile * args.width + map.column) / kVector;
  if (subtile.has_boundary) {
    Sum total = map.group > 0 ? scan.sums[threadIdx.x - map.lanes] : Sum::none();
    total.append(subtile.leading);
    if (map.group > 0 && scan.flags[threadIdx.x - map.lanes]) {
      writer.write(first_segment, total);
    } else if (tile > 0) {
      args.head_sums[carry] = total.template as<TileValue>();
    }
  }
  __shared__ Index tail_segment;
  if (map.active && map.group == map.groups - 1) {
    if (kWindowed && map.column == 0) tail_segment = subtile.segment;
    if (args.tiles == 1) {
      OutputWriter{args, map}.write(subtile.segment, subtile.open);
    } else {
      if (!scan.flags[threadIdx.x]) args.head_sums[carry] = TileSum::none();
      args.tail_sums[carry] = subtile.open.template as<TileValue>();
      if (map.column == 0) args.tail_segments[tile] = subtile.segment;
    }
  }
  if constexpr (kWindowed) {
    __syncthreads();
    writer.window.flush(args, tail_segment);
  }
}

// Does the job of `stage`, but copies whole lines to whole lines. An asynchronous copy whose two
// sides are aligned differently fetches many of its sectors twice.
template <class T>
__forceinline__ T* stage_lines(uint8*& free, const T* array, int64 size, int64 begin, int64 end) {
  const int lead =
      min(int64(reinterpret_cast<uint64>(array + begin) % kLineBytes / sizeof(T)), begin);
  free += -shared_address(free) % kLineBytes;
  return stage(free, array, size, begin - lead, end) + lead;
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
      ids.ids = stage_lines(free, args.ids, args.num_rows, ids.origin, end);
    }
    const void* tile = StagedRows::kIsFused
                           ? static_cast<const void*>(stage_fused_rows(args, map, free, begin, end))
                           : stage_lines(free, args.data, args.num_rows * args.width,
                                         begin * args.width, end * args.width);
    const auto* data = static_cast<const StagedRows::Element*>(tile) + map.column;
    return StagedRows{data, reinterpret_cast<const bool*>(free), args.order, begin,
                      int(args.width)};
  } else {
    return DataRows(args, map.column);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    reduce_rows(const Args args) {
  pdl_wait();
  if (args.tiles > 1) pdl_launch_dependents();
  if (kMayBeUnsorted && args.sort_state && blockIdx.x == 0 && threadIdx.x == 0) {
    static_cast<SortState*>(args.sort_state)->clear();
  }
  // Gathered rows repeat, so blocks go chunk by chunk, and one chunk of the data may stay cached.
  const ThreadMap map(args, blockIdx.x, kGathered);
  OutputWriter writer{args, map};
  const Ids<Id> all_ids{args.ids, 0, Index(args.num_segments)};
  Ids<Id> ids = all_ids;
  const auto rows = rows_of_tile<kStaged>(args, map, ids);

  // Fill the empty segments. These searches overlap the asynchronous copy.
  const Index before = subtile_begin(args, map, map.group) - 1;
  Offsets<Id> offsets{args.ids, Index(args.num_rows), Index(args.num_segments)};
  if constexpr (kOffsets) {
    EmptySegments{writer}.fill_empty(offsets);
    offsets.seek(before);
  } else if constexpr (kFills) {
    EmptySegments{writer}.fill_empty_spans(all_ids);
    if (map.tile < args.lead_tiles) return;
  }
  if constexpr (kWindowed) {
    writer.window = {reinterpret_cast<Result*>(dynamic_shared() + args.window_offset), 0,
                     uint32(args.window_segments)};
    writer.window.clear(args);
  }
  if constexpr (kStaged) {
    cp_async_wait_all();
    __syncthreads();
  }
  if constexpr (kOffsets) {
    reduce_tile(writer, rows, offsets, offsets.segment);
  } else if constexpr (kStaged) {
    if constexpr (kWindowed) writer.window.first = ids.seek(subtile_begin(args, map, 0) - 1) + 1;
    const int count = map.active ? subtile_begin(args, map, map.group + 1) - before - 1 : 0;
    const ShortIds<Id> runs(ids, before + 1, count);
    const bool unsorted = kMayBeUnsorted && report_order(args, map, runs.decreases);
    reduce_tile(writer, rows, runs, ids.seek(before), unsorted);
  } else {
    reduce_tile(writer, rows, ids, ids.seek(before));
  }
}
