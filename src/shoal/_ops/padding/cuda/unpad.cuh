// Copies the rows of a padded array back to their ragged places.
//
// Blocks divide the ragged rows evenly, in the order of their segments, so padding is never read.
// A row that is skipped, or whose segment is cut before it, gets the fill value.
#include "copy_rows.cuh"

extern "C" __global__ void __launch_bounds__(kThreads) unpad_rows(const Args args) {
  pdl_wait();
  __shared__ TileValues<Slot> slots;
  const Tile tile(args, args.num_rows);
  const Index* order = order_of(args);
  const Slot max_length = args.max_length;
  visit_tile(offsets_of(args), tile.first_row, tile.rows, [&](int at, Index segment, Slot place) {
    const bool is_kept = is_segment(segment, args.num_segments) && place >= 0 && place < max_length;
    slots[at] = is_kept ? segment * max_length + place : -1;
  });
  __syncthreads();
  const auto target_row = [&](int at) { return row_at(order, tile.first_row + at); };
  copy_rows(args, tile, [&](int at) { return slots[at]; }, target_row);
}
