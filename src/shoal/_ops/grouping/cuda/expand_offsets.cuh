// Writes the segment id of each row, given the offsets of the segments. Rows before the first
// offset get -1, and rows after the last get S.
#include "ids.cuh"

struct Args {
  const Id* offsets;
  Index* ids;
  int64 num_rows;
  int64 num_segments;
  int64 tile_rows;  // rows per block
};

extern "C" __global__ void __launch_bounds__(kThreads) expand_offsets(const Args args) {
  Offsets<Id> offsets{args.offsets, Index(args.num_rows), Index(args.num_segments)};
  check_all_offsets(offsets, args.num_segments);
  const Index begin = blockIdx.x * args.tile_rows + threadIdx.x;
  const Index end = min((blockIdx.x + int64(1)) * args.tile_rows, args.num_rows);
  offsets.seek(min(begin, end - 1));
  for (Index row = begin; row < end; row += kThreads) args.ids[row] = offsets.of(row);
}
