// Reduces each item of a batch by its own ids. One thread takes one column of one item, and has its
// own accumulator for each segment in shared memory. So it needs no atomics, barriers or clearing,
// and combines the rows in order.
#include "convert.cuh"
#include "reducer.cuh"
#include "vector.cuh"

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

// Loads a batch of rows from `first` on, and repeats the last row to fill it. A thread whose rows
// are adjacent shares no sectors with its neighbors, so it takes whole vectors if it can.
template <class T>
__forceinline__ Vector<T, kBatchRows> load_rows(const T* column, int64 step, int first, int rows) {
  using Batch = Vector<T, kBatchRows>;
  if (step == 1 && first + kBatchRows <= rows && Batch::is_aligned(column)) {
    return Batch::template load<true>(column + first);
  }
  Batch batch;
#pragma unroll
  for (int i = 0; i < kBatchRows; ++i) batch.at[i] = column[min(first + i, rows - 1) * step];
  return batch;
}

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
  Vector<Id, kBatchRows> next_ids{};
  Vector<Value, kBatchRows> next_values{};
  const auto load = [&](int first) {
    if (first >= rows) return;
    next_ids = load_rows(ids, 1, first, rows);
    next_values = load_rows(data, args.width, first, rows);
  };
  load(0);
#pragma unroll 1
  for (int first = 0; first < rows; first += kBatchRows) {
    const auto batch_ids = next_ids;
    const auto values = next_values;
    load(first + kBatchRows);  // These loads are in flight while the batch is combined.
#pragma unroll
    for (int i = 0; i < kBatchRows; ++i) {
      if (first + i >= rows || uint64(batch_ids.at[i]) >= uint64(segments)) continue;
      const int segment = batch_ids.at[i], slot = segment * kThreads + threadIdx.x;
      const bool is_first = !(has_rows >> segment & 1);
      const Total value = widen_to<Total>(values.at[i]);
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
