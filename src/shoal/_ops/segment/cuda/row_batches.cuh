// Visits a tile of rows, with their segments, in batches whose loads can be in flight together. The
// groups of a block interleave along the tile, so the block writes one contiguous range.
#pragma once

#include "ids.cuh"
#include "thread_map.cuh"

// A skipped row gets segment 0, so it may load that segment's values, but must ignore them.
struct Batch {
  Index rows[kBatchRows];  // clamped to the last row of the tile
  Index segments[kBatchRows];
  int64 segment_offsets[kBatchRows], row_offsets[kBatchRows];  // of the thread's column
  bool valid[kBatchRows], in_tile[kBatchRows];
};

// Returns a cursor at `row`. The whole warp must call this, and lane 0 must have the lowest row.
template <class Args>
__forceinline__ auto cursor_at(const Args& args, Index row) {
  if constexpr (kOffsets) {
    Offsets<Id> offsets{args.ids, Index(args.num_rows), Index(args.num_segments)};
    offsets.seek(row);
    return offsets;
  } else {
    return Ids<Id>{args.ids, 0, Index(args.num_segments)};
  }
}

template <class Args, class Visit>
__forceinline__ void visit_batches(const Args& args, const ThreadMap& map, Visit visit) {
  const Index begin = map.tile * args.tile_rows + map.group;
  const Index end = min((map.tile + 1) * args.tile_rows, args.num_rows);
  auto cursor = cursor_at(args, min(begin, end - 1));
  if (!map.active) return;
#pragma unroll 1
  for (Index first = begin; first < end; first += kBatchRows * map.groups) {
    Batch batch;
#pragma unroll
    for (int i = 0; i < kBatchRows; ++i) {
      batch.in_tile[i] = first + i * map.groups < end;
      batch.rows[i] = min(first + i * map.groups, end - 1);
      const Index segment = cursor.of(batch.rows[i]);
      batch.valid[i] = is_segment(segment, args.num_segments);
      batch.segments[i] = batch.valid[i] ? segment : 0;
      batch.segment_offsets[i] = batch.segments[i] * args.width + map.column;
      batch.row_offsets[i] = batch.rows[i] * args.width + map.column;
    }
    visit(batch);
  }
}
