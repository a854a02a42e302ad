// Finds the row of the first or the last valid value in each column of each segment, or -1.
//
// A thread searches one column, from the end that is sought. So that a long run of NaN does not
// leave all the work to one thread, it gives up after `kReach` rows. A second launch starts a
// thread at every `kReach`-th position, which searches only if it can still find a better row.
#include "offer.cuh"
#include "partition.cuh"
#include "sort_keys.cuh"

struct Args : PartitionArgs {
  const Value* data;
  Index* rows;
  int64 width;
  int64 last;
};

// Returns the first valid row among `count` positions from `from` inward, or -1.
__forceinline__ Index search(const Args& args, int64 column, Index from, Index count) {
  constexpr int kBatch = 8;
  const Index* order = order_of(args);
  const int steps = min(count, Index(kReach));
  const auto row_of = [&](int step) {
    return row_at(order, args.last ? from - step : from + step);
  };
  const auto value_of = [&](int step) { return args.data[row_of(step) * args.width + column]; };
  if (steps <= 0) return -1;
  if (!is_nan(value_of(0))) return row_of(0);
#pragma unroll 1
  for (int step = 1; step < steps; step += kBatch) {
    uint32 valid = 0;
#pragma unroll
    for (int i = 0; i < kBatch; ++i) valid |= !is_nan(value_of(min(step + i, steps - 1))) << i;
    if (valid) return row_of(step + __ffs(valid) - 1);
  }
  return -1;
}

extern "C" __global__ void __launch_bounds__(kThreads) search_ends(const Args args) {
  pdl_wait();
  const int64 at = int64(blockIdx.x) * kThreads + threadIdx.x, segment = at / args.width;
  if (segment >= args.num_segments) return;
  const Offsets<Id> offsets = offsets_of(args);
  const Index begin = offsets.start(segment), end = offsets.start(segment + 1);
  require_ordered_offsets(begin <= end);
  args.rows[at] = search(args, at - segment * args.width, args.last ? end - 1 : begin, end - begin);
}

extern "C" __global__ void __launch_bounds__(kThreads) search_inside(const Args args) {
  pdl_wait();
  const int64 at = int64(blockIdx.x) * kThreads + threadIdx.x, number = at / args.width;
  const int64 column = at - number * args.width;
  const Index from = min(number * kReach, args.num_rows - 1);
  Offsets<Id> offsets = offsets_of(args);
  offsets.seek(from);
  if (number * kReach >= args.num_rows || !is_segment(offsets.segment, args.num_segments)) return;
  Index* best = args.rows + offsets.segment * args.width + column;
  if (!replaces(row_at(order_of(args), from), *best, args.last)) return;
  const Index count = args.last ? from + 1 - offsets.start(offsets.segment) : offsets.end - from;
  if (const Index row = search(args, column, from, count); row >= 0)
    offer_row(best, row, args.last);
}
