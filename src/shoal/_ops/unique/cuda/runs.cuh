// Numbers the runs of equal items in one pass, and then describes each run.
//
// A warp flags the starts among consecutive items by ballots. A tile learns how many runs came
// before it by looking back at the counts of earlier tiles, 32 at a time.
#include "intrinsics.cuh"
#include "order.cuh"
#include "scan.cuh"

using Word = Bits<Index>;

struct Args {
  const Value* items;       // elements in their sorted order, or rows in their original one
  const Label* order;       // the original position of each sorted item, or null
  const uint64* shortened;  // the true number of items, or null; 0 leaves the outputs alone
  Value* values;
  Position* counter;
  Position* inverse;  // or null, as the next two may be
  Position* counts;
  Position* first;
  Label* starts;   // [size + 1], for counts and for rows
  Word* progress;  // [tile]
  uint32* ticket;
  Value* column_values;
  int64 length;
  int64 width;
  int64 size;
  int64 padded;
  int64 fill;
  int64 column;
};

#include "padding.cuh"

constexpr int kWarps = kThreads / kWarp;
// An entry of `progress` is zero, or a count marked as that of one tile or of all tiles so far.
constexpr Word kThroughTile = kSignBit<Word>, kInTile = kThroughTile / 2;

__forceinline__ bool is_disabled(const Args& args) { return args.shortened && !*args.shortened; }

__forceinline__ int64 origin_of(const Args& args, Index at) {
  return args.order ? args.order[at] : at;
}

// A thread's items, at `first` and then a warp apart. There is at least one item in all.
struct Items {
  Value values[kItems];  // of elements
  bool differs[kItems];  // from the item before, if there are both

  __forceinline__ void read_elements(const Args& args, Index first) {
    const Index last = args.length - 1, lane = threadIdx.x % kWarp;
#pragma unroll
    for (int i = 0; i < kItems; ++i) values[i] = args.items[min(first + i * kWarp, last)];
    auto above = key_of(args.items[max(min(first - lane - 1, last), Index(0))]);
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const auto key = key_of(values[i]);
      differs[i] =
          key != __shfl_sync(kWholeWarp, lane == kWarp - 1 ? above : key, lane + kWarp - 1);
      above = key;
    }
  }

  __forceinline__ void read_rows(const Args& args, Index first) {
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const Index at = min(first + i * kWarp, Index(args.length - 1));
      const Value* row = args.items + origin_of(args, at) * args.width;
      const Value* before = args.items + origin_of(args, max(at - 1, Index(0))) * args.width;
      int64 same = 0;
      while (same < args.width && key_of(row[same]) == key_of(before[same])) ++same;
      differs[i] = same < args.width;
    }
  }
};

// The sum of the counts of earlier tiles. One whole warp calls it.
__forceinline__ Word look_back(Word* progress, Index tile, Word count) {
  const int lane = threadIdx.x % kWarp;
  if (lane == 0) store_fresh(progress + tile, kInTile | count);
  Word earlier = 0;
  for (Index other = tile - 1 - lane;; other -= kWarp) {
    Word seen = other < 0 ? kThroughTile : 0;
    while (seen == 0) seen = load_fresh(progress + other);
    const uint32 complete = __ballot_sync(kWholeWarp, seen >= kThroughTile);
    earlier += warp_sum<Word>(count_earlier(complete) ? 0 : seen % kInTile);
    if (complete) break;
  }
  if (lane == 0) store_fresh(progress + tile, kThroughTile | (earlier + count));
  return earlier;
}

extern "C" __global__ void __launch_bounds__(kThreads) number_runs(const Args args) {
  __shared__ Word of_warp[kWarps];
  __shared__ uint32 ticket;
  if (is_disabled(args)) return;
  // Tiles are taken in the order that blocks start, so a block waits only for running ones.
  if (threadIdx.x == 0) ticket = atomicAdd(args.ticket, 1u);
  __syncthreads();
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
  const Index tile = ticket, length = args.length;
  const Index first = (tile * kWarps + warp) * kWarp * kItems + lane;

  Items items{};
  if (length > 0) kRows ? items.read_rows(args, first) : items.read_elements(args, first);
  uint32 flags[kItems], in_warp = 0;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const Index at = first + i * kWarp;
    flags[i] = __ballot_sync(kWholeWarp, at < length && (items.differs[i] || at == 0));
    in_warp += __popc(flags[i]);
  }
  if (lane == 0) of_warp[warp] = in_warp;
  __syncthreads();
  if (warp == 0) {
    const Word own = lane < kWarps ? of_warp[lane] : 0, through = inclusive_warp_sum(own);
    const Word earlier =
        look_back(args.progress, tile, __shfl_sync(kWholeWarp, through, kWarp - 1));
    if (lane < kWarps) of_warp[lane] = earlier + through - own;
  }
  __syncthreads();

  Index runs = of_warp[warp];
  const Index size = min(args.size, args.length);
  const bool keeps_starts = kRows || args.counts;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const bool starts = flags[i] >> lane & 1;
    const Index at = first + i * kWarp, run = runs + count_earlier(flags[i]) + starts - 1;
    runs += __popc(flags[i]);
    if (keeps_starts && starts && run <= size) args.starts[run] = at;
    if (!kRows && starts && run < size) args.values[run] = items.values[i];
    if (args.first && starts && run < size) args.first[run] = origin_of(args, at);
    if (args.inverse && at < length) args.inverse[origin_of(args, at)] = run;
  }
  if (tile == gridDim.x - 1 && threadIdx.x == kThreads - 1) {
    *args.counter = runs;
    if (keeps_starts && runs <= size) args.starts[runs] = length;
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) describe_runs(const Args args) {
  if (is_disabled(args)) return;
  const int64 count = min(int64(*args.counter), args.size), width = args.width;
  const int64 thread = int64(blockIdx.x) * kThreads + threadIdx.x, step = gridDim.x * kThreads;
  for (int64 cell = thread; kRows && cell < count * width; cell += step) {
    args.values[cell] =
        args.items[origin_of(args, args.starts[cell / width]) * width + cell % width];
  }
#pragma unroll 4
  for (int64 run = thread; args.counts && run < count; run += step) {
    args.counts[run] = args.starts[run + 1] - args.starts[run];
  }
  pad_outputs(args, count, width);
}

// Gathers one column of the rows in their current order, to be sorted next.
extern "C" __global__ void __launch_bounds__(kThreads) take_column(const Args args) {
  const int64 step = gridDim.x * kThreads;
  for (int64 at = int64(blockIdx.x) * kThreads + threadIdx.x; at < args.length; at += step) {
    args.column_values[at] = args.items[origin_of(args, at) * args.width + args.column];
  }
}
