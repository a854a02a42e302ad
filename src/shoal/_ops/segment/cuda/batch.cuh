// Visits a tile of rows with their segments. The groups of a block take turns along the tile, so
// that the block writes one contiguous range.
#pragma once

#include "ids.cuh"
#include "place.cuh"

// A dropped row has the first segment, whose entry it may load and must ignore.
struct Batch {
  Index rows[kBatchRows];  // past the tile's end, its last
  Index segments[kBatchRows];
  int64 entries[kBatchRows], cells[kBatchRows];  // the thread's offsets in the table and the rows
  bool kept[kBatchRows], real[kBatchRows];
};

// For rows from `row` on. The whole warp calls this together, lane 0 with the least row.
template <class Args>
__forceinline__ auto membership_from(const Args& args, Index row) {
  if constexpr (kOffsets) {
    Offsets<Id> offsets{args.ids, Index(args.num_rows), Index(args.num_segments)};
    offsets.seek(row);
    return offsets;
  } else {
    return Ids<Id>{args.ids, 0, Index(args.num_segments)};
  }
}

template <class Args, class Visit>
__forceinline__ void visit_batches(const Args& args, const Place& place, Visit visit) {
  const Index begin = place.tile * args.tile_rows + place.group;
  const Index end = min((place.tile + 1) * args.tile_rows, args.num_rows);
  auto membership = membership_from(args, min(begin, end - 1));
  if (!place.active) return;
#pragma unroll 1
  for (Index first = begin; first < end; first += kBatchRows * place.groups) {
    Batch batch;
#pragma unroll
    for (int i = 0; i < kBatchRows; ++i) {
      batch.real[i] = first + i * place.groups < end;
      batch.rows[i] = min(first + i * place.groups, end - 1);
      const Index segment = membership.of(batch.rows[i]);
      batch.kept[i] = is_kept(segment, args.num_segments);
      batch.segments[i] = batch.kept[i] ? segment : 0;
      batch.entries[i] = batch.segments[i] * args.width + place.column;
      batch.cells[i] = batch.rows[i] * args.width + place.column;
    }
    visit(batch);
  }
}
