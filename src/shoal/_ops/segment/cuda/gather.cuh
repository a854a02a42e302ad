// Copies between a table and the rows of its segments.
#include "batch.cuh"
#include "vector.cuh"

struct Args {
  const Value* source;
  const Id* ids;  // or offsets
  const Position* positions;
  const Weight* weights;
  Value* output;
  Index* scratch;  // the size of each segment, or the segment of each row
  int64 num_rows;
  int64 num_segments;
  int64 width;
  int64 heads;
  int64 head;  // its columns
  int64 lanes;
  int64 groups;
  int64 chunks;
  int64 tile_rows;
};

__forceinline__ Index size_of(const Args& args, Index segment) {
  if constexpr (!kOffsets) return args.scratch[segment];
  return Offsets<Id>{args.ids, Index(args.num_rows)}.size(segment);
}

extern "C" __global__ void __launch_bounds__(kThreads) spread_rows(const Args args) {
  using Values = Vector<Value, kVector>;
  using Positions = Vector<Position, kVector>;
  using Weights = Vector<Weight, kWeights ? kWeights : 1>;  // one, or one for each column
  if constexpr (kOffsets) {
    check_all_offsets(Offsets<Id>{args.ids, Index(args.num_rows)}, args.num_segments);
  }
  const Place place(args);
  const int64 head = kWeights ? place.column / args.head : 0;
  visit_batches(args, place, [&](const Batch& batch) {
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
    Values::load_batch(values, args.source, batch.entries);
    if constexpr (kPositions) Positions::load_batch(positions, args.positions, batch.entries);
    if constexpr (kWeights > 0) Weights::load_batch(weights, args.weights, heads);
#pragma unroll
    for (int i = 0; i < kBatchRows; ++i) {
      for (int j = 0; j < kVector; ++j) {
        Value& value = values[i].at[j];
        if constexpr (kMean) value = narrow<Value>(widen(value) * (1 / Widened<Value>(sizes[i])));
        if constexpr (kWeights > 0) {
          value = narrow<Value>(widen(value) * widen(weights[i].at[kWeights > 1 ? j : 0]));
        }
        if constexpr (kPositions) {
          if (positions[i].at[j] != batch.rows[i]) value = Value{};
        }
        if (!batch.kept[i]) value = Value{};
      }
      if (batch.real[i]) values[i].store(args.output, batch.cells[i]);
    }
  });
}

// Adds up the sizes of the segments, which start as zeros. A run of equal ids adds its end and
// subtracts its start, so sorted ids need two atomics a segment however long it is.
extern "C" __global__ void __launch_bounds__(kThreads) count_rows(const Args args) {
  const Ids<Id> ids{args.ids, 0, Index(args.num_segments)};
  const Index end = min((blockIdx.x + int64(1)) * args.tile_rows, args.num_rows);
  for (Index row = blockIdx.x * args.tile_rows + threadIdx.x; row < end; row += kThreads) {
    const Index segment = ids.of(row);
    const bool starts = ids.seek(row - 1) != segment;
    const bool ends = row + 1 == args.num_rows || ids.of(row + 1) != segment;
    if ((starts || ends) && is_kept(segment, args.num_segments)) {
      auto* size = reinterpret_cast<Bits<Index>*>(args.scratch + segment);
      atomicAdd(size, Bits<Index>((ends ? row + 1 : 0) - (starts ? row : 0)));
    }
  }
}

// Reads, for each cell of the table, the row of `source` that `positions` names.
extern "C" __global__ void __launch_bounds__(kThreads) pick_rows(const Args args) {
  const int64 cell = int64(blockIdx.x) * kThreads + threadIdx.x;
  if (cell >= args.num_segments * args.width) return;
  const Position row = args.positions[cell];
  const bool found = row >= 0 && row < args.num_rows;
  args.output[cell] = found ? args.source[row * args.width + cell % args.width] : Value{};
}
