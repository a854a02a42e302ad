// Copies ragged rows into a padded array, and writes its mask.
//
// Blocks divide the slots evenly, so the time depends on the size of the result and not on skew.
// Each thread walks along consecutive slots, and notes the position of the row that each one holds.
#include "copy_rows.cuh"

extern "C" __global__ void __launch_bounds__(kThreads) pad_rows(const Args args) {
  pdl_wait();
  __shared__ TileValues<Index> positions;
  const Tile tile(args, args.num_segments * args.max_length);
  const Offsets<Id> offsets = offsets_of(args);
  const Index* order = order_of(args);

  const int own = threadIdx.x * kItems;
  if (own < tile.rows) {
    const Slot max_length = args.max_length, slot = tile.first_row + own;
    Index segment = slot / max_length;
    Slot place = slot - segment * max_length;
    Index begin = offsets.start(segment), end = offsets.start(segment + 1);
    bool ordered = begin <= end;
    Vector<uint8, kItems> mask;
#pragma unroll
    for (int i = 0; i < kItems; ++i, ++place) {
      if (place == max_length && segment + 1 < offsets.num_segments) {
        place = 0, begin = end, end = offsets.start(++segment + 1);
        ordered &= begin <= end;
      }
      mask.at[i] = place < end - begin;
      positions[own + i] = place < end - begin ? begin + place : -1;
    }
    require_ordered_offsets(ordered);
    if (args.mask && own + kItems <= tile.rows) {
      mask.store(args.mask + tile.first_row, own);
    } else if (args.mask) {
#pragma unroll 1
      for (int at = own; at < tile.rows; ++at) args.mask[tile.first_row + at] = positions[at] >= 0;
    }
  }
  if (args.width == 0) return;  // Rows without columns still have a mask.
  __syncthreads();

  const auto source_row = [&](int at) {
    const Index position = positions[at];
    return order && position >= 0 ? order[position] : position;
  };
  copy_rows(args, tile, source_row, [&](int at) { return tile.first_row + at; });
}
