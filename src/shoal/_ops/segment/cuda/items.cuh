// Reduces each item of a batch by its own ids. One thread takes one column of one item, and has its
// own accumulator for each segment in shared memory. So it needs no atomics, barriers or clearing,
// and combines the rows in order.
#include "convert.cuh"
#include "reducer.cuh"

struct Args {
  const Value* data;
  const Id* ids;
  Value* output;
  Position* positions;
  int64 columns;  // of all the items
  int64 width;
  int64 num_rows;
  int64 num_segments;  // at most 64
  int64 fill;
};

extern "C" __global__ void __launch_bounds__(kThreads) reduce_items(const Args args) {
  pdl_wait();
  const int64 thread = int64(blockIdx.x) * kThreads + threadIdx.x;
  if (thread >= args.columns) return;
  const int64 item = thread / args.width, column = thread - item * args.width;
  const int rows = args.num_rows, segments = args.num_segments;
  const Id* ids = args.ids + item * rows;
  const Value* data = args.data + item * rows * args.width + column;
  // Beside each total is the row of an extremum, or the number of rows of a mean.
  Total* totals = reinterpret_cast<Total*>(dynamic_shared());
  int32* found = reinterpret_cast<int32*>(totals + segments * kThreads);

  uint64 has_rows = 0;  // one bit for each segment
#pragma unroll 1
  for (int first = 0; first < rows; first += kBatchRows) {
    Id batch_ids[kBatchRows];
    Value values[kBatchRows];
#pragma unroll
    for (int i = 0; i < kBatchRows; ++i) {
      const int row = min(first + i, rows - 1);
      batch_ids[i] = ids[row];
      values[i] = data[row * args.width];
    }
#pragma unroll
    for (int i = 0; i < kBatchRows; ++i) {
      if (first + i >= rows || uint64(batch_ids[i]) >= uint64(segments)) continue;
      const int segment = batch_ids[i], slot = segment * kThreads + threadIdx.x;
      const bool is_first = !(has_rows >> segment & 1);
      const Total value = widen_to<Total>(values[i]);
      const Total total = is_first ? identity<Total>() : totals[slot];
      if (kHasPositions && (is_first || displaces(value, total))) found[slot] = first + i;
      if (kOp == Op::mean) found[slot] = is_first ? 1 : found[slot] + 1;
      totals[slot] = combine(total, value);
      has_rows |= uint64(1) << segment;
    }
  }

  for (int segment = 0; segment < segments; ++segment) {
    const int slot = segment * kThreads + threadIdx.x;
    const int64 at = (item * segments + segment) * args.width + column;
    Value result = from_argument<Value>(args.fill);
    const bool is_empty = !(has_rows >> segment & 1);
    if (!is_empty) {
      result = narrow<Value>(kOp == Op::mean ? totals[slot] / found[slot] : totals[slot]);
    }
    args.output[at] = result;
    if (kHasPositions) args.positions[at] = is_empty ? rows : found[slot];
  }
}
