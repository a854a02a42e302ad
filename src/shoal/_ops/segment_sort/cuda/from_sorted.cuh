// Reads results off slices that have been sorted whole: a large top-k, many quantiles, or ranks.
#include "results.cuh"

struct Args : OrderArgs {
  const Value* sorted;       // [width, N]
  const Index* sorted_rows;  // [width, N]
  const RunIndex* runs;      // [width, N]: the number of each element's run of equal neighbors
  int64 block_positions;
  int64 rank_method;
};

// Each thread writes one result of a top-k or, with `kQuantiles`, one quantile.
extern "C" __global__ void __launch_bounds__(kThreads) take_results(const Args args) {
  pdl_wait();
  const int64 at = int64(blockIdx.x) * kThreads + threadIdx.x, entry = at / args.width;
  if (entry >= args.num_segments * args.k) return;
  const int64 run = kQuantiles ? args.num_segments : args.k, outer = entry / run;
  const int64 inner = entry - outer * run;
  const Offsets<Id> offsets = offsets_of(args);
  const Index segment = kQuantiles ? inner : outer;
  const uint32 column = at - entry * args.width;
  const Slice slice{offsets.start(segment), offsets.size(segment), segment, column};
  const int64 origin = origin_of(args, slice);
  const auto at_rank = [&](Index rank) {
    return Found{args.sorted[origin + rank], args.sorted_rows[origin + rank]};
  };
  if constexpr (kQuantiles) {
    write_sorted_quantile(args, nullptr, slice, outer, at_rank);
  } else {
    write_top(args, nullptr, slice, inner, at_rank);
  }
}

enum class RankMethod { ordinal, min, max, dense, average };

// Writes the rank of each element to its row. An exponential search finds the ends of its ties.
extern "C" __global__ void __launch_bounds__(kThreads) write_ranks(const Args args) {
  pdl_wait();
  const uint32 part = blockIdx.x / uint32(args.width), column = blockIdx.x % uint32(args.width);
  const Index begin = part * args.block_positions + threadIdx.x;
  const Index end = min((part + int64(1)) * args.block_positions, args.num_rows);
  const int64 origin = column * args.num_rows;
  const Value* sorted = args.sorted + origin;
  const RankMethod method = RankMethod(args.rank_method);
  Offsets<Id> offsets = offsets_of(args);
  offsets.seek(min(begin, end - 1));
  for (Index at = begin; at < end; at += kThreads) {
    const Index row = args.sorted_rows[origin + at], segment = offsets.of(at);
    Index low = args.num_rows, high = low;
    if (is_segment(segment, args.num_segments)) {
      const Index start = offsets.start(segment), rank = low = high = at - start;
      const auto differs = [&](Index other) { return !keys_equal(sorted[other], sorted[at]); };
      if (method == RankMethod::min || method == RankMethod::average) {
        low -= gallop<Index>(0, rank, [&](Index back) { return differs(at - 1 - back); });
      }
      if (method == RankMethod::max || method == RankMethod::average) {
        high = gallop<Index>(at + 1, offsets.end, differs) - 1 - start;
      }
      if (method == RankMethod::dense) low = args.runs[origin + at] - args.runs[origin + start];
    }
    Result& rank = args.values[row * args.width + column];
    if (method == RankMethod::average) {
      rank = narrow<Result>(0.5 * low + 0.5 * high);
    } else {
      rank = narrow<Result>(method == RankMethod::max ? high : low);
    }
  }
}
