// Normalises each row by the summary of its segment, which `sorted.cuh` has written.
#include "batch.cuh"
#include "summary.cuh"
#include "vector.cuh"

struct Args {
  const Value* data;
  const Id* ids;  // or offsets
  const Value* weights;
  const Summary* summaries;
  Value* output;
  int64 num_rows;
  int64 num_segments;
  int64 width;
  int64 lanes;
  int64 groups;
  int64 chunks;
  int64 tile_rows;
};

extern "C" __global__ void __launch_bounds__(kThreads) normalise_rows(const Args args) {
  using Values = Vector<Value, kVector>;
  using Summaries = Vector<Summary, kVector>;
  visit_batches(args, Place(args), [&](const Batch& batch) {
    Values values[kBatchRows], weights[kBatchRows] = {};
    Summaries summaries[kBatchRows] = {};
    Values::load_batch(values, args.data, batch.cells);
    if constexpr (kOp == Op::softmax_jvp) Values::load_batch(weights, args.weights, batch.cells);
#pragma unroll
    for (int i = 0; i < kBatchRows; ++i) {
      if (batch.kept[i]) summaries[i] = Summaries::load<true>(args.summaries + batch.entries[i]);
    }
#pragma unroll
    for (int i = 0; i < kBatchRows; ++i) {
      for (int j = 0; j < kVector; ++j) {
        Value& value = values[i].at[j];
        value = narrow<Value>(summaries[i].at[j].normalise(widen(value), widen(weights[i].at[j])));
        if (!batch.kept[i]) value = Value{};
      }
      if (batch.real[i]) values[i].store(args.output, batch.cells[i]);
    }
  });
}
