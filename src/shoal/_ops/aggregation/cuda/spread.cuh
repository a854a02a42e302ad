// The gradient of several reductions of the same rows, in two passes over them. The first counts
// the rows of each segment, and those that tie for each extremum. The second adds up each element's
// share of every reduction's gradient. The counts are integers, so every run gives the same bits.
//
// Grouped ids are visited in sorted order, so that a segment's values stay in the cache.
#include "row_batches.cuh"
#include "vector.cuh"

struct Args {
  const Value* cotangent;
  const Id* ids;
  const Id* order;  // the row of each id, or null if they are in the order of the rows
  const Value* data;
  const Value* results;
  Value* output;
  Index* sizes;  // These three start as zeros.
  Index* max_ties;
  Index* min_ties;
  int64 num_rows;
  int64 num_segments;
  int64 zero_ties;
  int64 sum_at;  // the start of each reduction's block in `cotangent` and `results`, or -1
  int64 mean_at;
  int64 var_at;
  int64 max_at;
  int64 min_at;
  int64 width;
  int64 lanes;
  int64 groups;
  int64 chunks;
  int64 tile_rows;
};

using Wide = Widened<Value>;

// A thread's columns of each row of a batch.
template <class T>
struct Tile {
  Vector<T, kVector> rows[kBatchRows];

  __forceinline__ Tile(const T* base, const int64 (&offsets)[kBatchRows]) {
    Vector<T, kVector>::load_batch(rows, base, offsets);
  }
  __forceinline__ Widened<T> operator()(int row, int column) const {
    return widen(rows[row].at[column]);
  }
};

template <class Visit>
__forceinline__ void for_each_element(Visit visit) {
#pragma unroll
  for (int i = 0; i < kBatchRows; ++i) {
#pragma unroll
    for (int j = 0; j < kVector; ++j) visit(i, j);
  }
}

// Like `visit_batches`, but `row_offsets` follow `order`.
template <class Visit>
__forceinline__ void visit_rows(const Args& args, const ThreadMap& map, Visit visit) {
  visit_batches(args, map, [&](Batch batch) {
    if (args.order) {
      for (int i = 0; i < kBatchRows; ++i) {
        batch.row_offsets[i] = args.order[batch.rows[i]] * args.width + map.column;
      }
    }
    visit(batch);
  });
}

__forceinline__ void add_to(Index* counter, Index amount) {
  atomicAdd(reinterpret_cast<Bits<Index>*>(counter), Bits<Index>(amount));
}

extern "C" __global__ void __launch_bounds__(kThreads) count_ties(const Args args) {
  pdl_wait();
  const ThreadMap map(args);
  const Ids<Id> ids{args.ids, 0, Index(args.num_segments)};
  visit_rows(args, map, [&](const Batch& batch) {
    if (args.mean_at >= 0 && map.column == 0) {
      // A run of equal ids adds its end and subtracts its start, however long it is.
      for (int i = 0; i < kBatchRows; ++i) {
        if (!(batch.in_tile[i] && batch.valid[i])) continue;
        const Index row = batch.rows[i], segment = batch.segments[i];
        const bool ends = row + 1 == args.num_rows || ids.of(row + 1) != segment;
        const Index change = (ends ? row + 1 : 0) - (ids.seek(row - 1) != segment ? row : 0);
        if (change) add_to(args.sizes + segment, change);
      }
    }
    if (args.max_at < 0 && args.min_at < 0) return;
    const Tile<Value> x(args.data, batch.row_offsets);
    const auto count = [&](int64 block, Index* ties) {
      const Tile<Value> extrema(args.results + block, batch.segment_offsets);
      for_each_element([&](int i, int j) {
        if (batch.in_tile[i] && batch.valid[i] && x(i, j) == extrema(i, j)) {
          add_to(ties + batch.segment_offsets[i] + j, 1);
        }
      });
    };
    if (args.max_at >= 0) count(args.max_at, args.max_ties);
    if (args.min_at >= 0) count(args.min_at, args.min_ties);
  });
}

extern "C" __global__ void __launch_bounds__(kThreads) spread_rows(const Args args) {
  pdl_wait();
  visit_rows(args, ThreadMap(args), [&](const Batch& batch) {
    const auto load = [&](const Value* array, int64 block) {
      return Tile<Value>(array + block, batch.segment_offsets);
    };
    const Tile<Value> x(args.data, batch.row_offsets);
    Wide total[kBatchRows][kVector] = {};
    if (args.sum_at >= 0) {
      const auto by_sum = load(args.cotangent, args.sum_at);
      for_each_element([&](int i, int j) { total[i][j] = by_sum(i, j); });
    }
    if (args.mean_at >= 0) {
      const auto by_mean = load(args.cotangent, args.mean_at);
      Wide scale[kBatchRows];
      for (int i = 0; i < kBatchRows; ++i) scale[i] = 1 / Wide(args.sizes[batch.segments[i]]);
      for_each_element([&](int i, int j) { total[i][j] += by_mean(i, j) * scale[i]; });
      if (args.var_at >= 0) {
        const auto by_var = load(args.cotangent, args.var_at);
        const auto mean = load(args.results, args.mean_at);
        for_each_element([&](int i, int j) {
          total[i][j] += by_var(i, j) * (2 * scale[i]) * (x(i, j) - mean(i, j));
        });
      }
    }
    const auto share = [&](int64 block, const Index* counters) {
      const auto by_extremum = load(args.cotangent, block), extrema = load(args.results, block);
      const Tile<Index> ties(counters, batch.segment_offsets);
      for_each_element([&](int i, int j) {
        const Wide count = ties(i, j) + (args.zero_ties && extrema(i, j) == 0);
        // As in PyTorch, a share that is not finite makes the other rows NaN.
        total[i][j] += Wide(x(i, j) == extrema(i, j)) * (by_extremum(i, j) / count);
      });
    };
    if (args.max_at >= 0) share(args.max_at, args.max_ties);
    if (args.min_at >= 0) share(args.min_at, args.min_ties);
#pragma unroll
    for (int i = 0; i < kBatchRows; ++i) {
      Vector<Value, kVector> row;
      for (int j = 0; j < kVector; ++j) row.at[j] = narrow<Value>(batch.valid[i] ? total[i][j] : 0);
      if (batch.in_tile[i]) row.store(args.output, batch.row_offsets[i]);
    }
  });
}
