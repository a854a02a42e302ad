// Copies values between segments and their rows: the gradients of sums, means and extrema.
#include "row_batches.cuh"
#include "vector.cuh"

struct Args {
  const Value* values;
  const Id* ids;  // or offsets
  const Position* positions;
  const Weight* weights;
  Value* output;
  Index* counts;  // the size of each segment, for a mean over ids
  int64 num_rows;
  int64 num_segments;
  int64 width;
  int64 heads;     // weights per row
  int64 head_dim;  // columns per weight
  int64 lanes;
  int64 groups;
  int64 chunks;
  int64 tile_rows;
};

__forceinline__ Index size_of(const Args& args, Index segment) {
  if constexpr (!kOffsets) return args.counts[segment];
  return Offsets<Id>{args.ids, Index(args.num_rows)}.size(segment);
}

// Copies each segment's values to its rows: divided by the size, weighted, or masked by position.
extern "C" __global__ void __launch_bounds__(kThreads) broadcast_rows(const Args args) {
  pdl_wait();
  using Values = Vector<Value, kVector>;
  using Positions = Vector<Position, kVector>;
  using Weights = Vector<Weight, kNumWeights ? kNumWeights : 1>;  // one, or one per column
  // A compiler may drop the reduction that would have checked the offsets, and keep its gradient.
  if constexpr (kOffsets) {
    check_all_offsets(Offsets<Id>{args.ids, Index(args.num_rows)}, args.num_segments);
  }
  const ThreadMap map(args);
  const int64 head = kNumWeights ? map.column / args.head_dim : 0;
  visit_batches(args, map, [&](const Batch& batch) {
    Index sizes[kBatchRows];
    int64 heads[kBatchRows];
#pragma unroll
    for (int i = 0; i < kBatchRows; ++i) {
      if constexpr (kMean) sizes[i] = size_of(args, batch.segments[i]);
      heads[i] = batch.rows[i] * args.heads + head;
    }
    Values values[kBatchRows];
    Positions positions[kBatchRows];
    Weights weights[kBatchRows];
    Values::load_batch(values, args.values, batch.segment_offsets);
    if constexpr (kPositions)
      Positions::load_batch(positions, args.positions, batch.segment_offsets);
    if constexpr (kNumWeights > 0) Weights::load_batch(weights, args.weights, heads);
#pragma unroll
    for (int i = 0; i < kBatchRows; ++i) {
      for (int j = 0; j < kVector; ++j) {
        Value& value = values[i].at[j];
        if constexpr (kMean) value = narrow<Value>(widen(value) * (1 / Widened<Value>(sizes[i])));
        if constexpr (kNumWeights > 0) {
          value = narrow<Value>(widen(value) * widen(weights[i].at[kNumWeights > 1 ? j : 0]));
        }
        if constexpr (kPositions) {
          if (positions[i].at[j] != batch.rows[i]) value = Value{};
        }
        if (!batch.valid[i]) value = Value{};
      }
      if (batch.in_tile[i]) values[i].store(args.output, batch.row_offsets[i]);
    }
  });
}

// Adds the size of each segment to `counts`, which starts as zeros. A run of equal ids adds its end
// and subtracts its start, so sorted ids need two atomics per segment, however long it is.
extern "C" __global__ void __launch_bounds__(kThreads) count_rows(const Args args) {
  pdl_wait();
  const Ids<Id> ids{args.ids, 0, Index(args.num_segments)};
  const Index end = min((blockIdx.x + int64(1)) * args.tile_rows, args.num_rows);
  for (Index row = blockIdx.x * args.tile_rows + threadIdx.x; row < end; row += kThreads) {
    const Index segment = ids.of(row);
    const bool starts = ids.seek(row - 1) != segment;
    const bool ends = row + 1 == args.num_rows || ids.of(row + 1) != segment;
    if ((starts || ends) && is_segment(segment, args.num_segments)) {
      auto* size = reinterpret_cast<Bits<Index>*>(args.counts + segment);
      atomicAdd(size, Bits<Index>((ends ? row + 1 : 0) - (starts ? row : 0)));
    }
  }
}

// Copies each element of the output from the row of `values` that `positions` names.
extern "C" __global__ void __launch_bounds__(kThreads) take_elements(const Args args) {
  pdl_wait();
  const int64 element = int64(blockIdx.x) * kThreads + threadIdx.x;
  if (element >= args.num_segments * args.width) return;
  const Position row = args.positions[element];
  const bool found = row >= 0 && row < args.num_rows;
  args.output[element] = found ? args.values[row * args.width + element % args.width] : Value{};
}
