// Normalizes each row by the statistics of its segment, which an earlier reduction has written.
#include "row_batches.cuh"
#include "stats.cuh"
#include "vector.cuh"

struct Args {
  const Value* data;
  const Id* ids;  // or offsets
  const Value* weights;
  const Stats* stats;
  Result* output;
  int64 num_rows;
  int64 num_segments;
  int64 width;
  int64 lanes;
  int64 groups;
  int64 chunks;
  int64 tile_rows;
};

extern "C" __global__ void __launch_bounds__(kThreads) normalize_rows(const Args args) {
  pdl_wait();
  using Values = Vector<Value, kVector>;
  using StatsVector = Vector<Stats, kVector>;
  visit_batches(args, ThreadMap(args), [&](const Batch& batch) {
    Values values[kBatchRows], weights[kBatchRows] = {};
    StatsVector stats[kBatchRows] = {};
    Values::load_batch(values, args.data, batch.row_offsets);
    if constexpr (kOp == Op::softmax_jvp)
      Values::load_batch(weights, args.weights, batch.row_offsets);
#pragma unroll
    for (int i = 0; i < kBatchRows; ++i) {
      if (batch.valid[i]) stats[i] = StatsVector::load<true>(args.stats + batch.segment_offsets[i]);
    }
#pragma unroll
    for (int i = 0; i < kBatchRows; ++i) {
      Vector<Result, kVector> results;
      for (int j = 0; j < kVector; ++j) {
        const auto value = widen_to<Stats::Wide>(values[i].at[j]);
        const auto weight = widen_to<Stats::Wide>(weights[i].at[j]);
        results.at[j] = narrow<Result>(stats[i].at[j].normalize(value, weight));
        if (!batch.valid[i]) results.at[j] = Result{};
      }
      if (batch.in_tile[i]) results.store(args.output, batch.row_offsets[i]);
    }
  });
}
