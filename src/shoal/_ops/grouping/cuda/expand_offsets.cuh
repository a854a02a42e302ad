// Writes the segment id of each row, given the offsets of the segments. Rows before the first
// offset get -1, and rows after the last get S.
#include "row_tile.cuh"

struct Args {
  const Id* offsets;
  Output* ids;
  int64 num_rows;
  int64 num_segments;
};

extern "C" __global__ void __launch_bounds__(kThreads) expand_offsets(const Args args) {
  pdl_wait();
  __shared__ TileValues<Index> segments;
  const int64 first = int64(blockIdx.x) * kTileSize;
  const int count = clamp<int64>(args.num_rows - first, 0, kTileSize);
  const Offsets<Id> offsets{args.offsets, Index(args.num_rows), Index(args.num_segments)};
  visit_tile(offsets, first, count, [&](int at, Index segment, Index) { segments[at] = segment; });
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const int at = threadIdx.x + i * kThreads;
    if (at < count) args.ids[first + at] = segments[at];
  }
}
