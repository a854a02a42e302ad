// Run-length encoding in a single pass, as a prefix sum over the flags of the runs' heads.
//
// A warp flags its items by ballots, of which each lane keeps one. A tile learns the number of
// earlier runs by decoupled look-back or, in a short array, by recounting them itself. Meanwhile
// its elements wait in shared memory, which holds more of them than registers would.
#include "outputs.cuh"
#include "scan.cuh"
#include "sort_keys.cuh"
#include "stage.cuh"

using Count = Bits<Index>;

struct Args : Outputs {
  const Value* items;           // elements in sorted order, or rows in their original order
  const Payload* order;         // the original position of each sorted item; may be null
  const uint64* device_length;  // if it points to 0, nothing is written; may be null
  Payload* starts;              // [size + 1]: where each run starts; for counts and for rows
  Count* status;                // one per tile, kStatusStride apart; null for a short array
  uint32* ticket;
  Value* column_values;
  int64 width;
  int64 column;
};

constexpr int kWarps = kThreads / kWarp, kTileItems = kThreads * kItems;
static_assert(kItems <= kWarp);

__forceinline__ bool is_disabled(const Args& args) {
  return args.device_length && !*args.device_length;
}

__forceinline__ int64 origin_of(const Args& args, Index at) {
  return args.order ? args.order[at] : at;
}

__forceinline__ bool are_equal(Value a, Value b) {
  return keys_equal(a, b) & (kEqualNan || !is_nan(a));
}

// Returns whether the row at `at` equals the one before it.
__forceinline__ bool repeats_row(const Args& args, Index at) {
  const Value* row = args.items + origin_of(args, at) * args.width;
  const Value* before = args.items + origin_of(args, at - 1) * args.width;
  int64 same = 0;
  while (same < args.width && are_equal(row[same], before[same])) ++same;
  return same == args.width;
}

// Returns the number of runs in earlier tiles, looking back 32 at a time. One whole warp calls it.
__forceinline__ Count look_back(Count* status, Index tile, Count count) {
  const int lane = threadIdx.x % kWarp;
  if (lane == 0) store_relaxed(status + tile * kStatusStride, kTileAggregate<Count> | count);
  Count earlier = 0;
  for (Index other = tile - 1 - lane;; other -= kWarp) {
    Count seen = other < 0 ? kInclusivePrefix<Count> : 0;
    while (seen == 0) seen = load_relaxed(status + other * kStatusStride);
    const uint32 complete = __ballot_sync(kFullMask, seen >= kInclusivePrefix<Count>);
    earlier += warp_sum<Count>(count_lower_lanes(complete) ? 0 : seen % kTileAggregate<Count>);
    if (complete) break;
  }
  if (lane == 0)
    store_relaxed(status + tile * kStatusStride, kInclusivePrefix<Count> | (earlier + count));
  return earlier;
}

extern "C" __global__ void __launch_bounds__(kThreads) number_runs(const Args args) {
  pdl_wait();
  __shared__ Count per_warp[kWarps], recounted[kWarps];
  __shared__ uint32 ticket;
  if (is_disabled(args)) return;
  // Tiles are taken by ticket, so a block only waits for blocks that are running.
  if (threadIdx.x == 0) ticket = args.status ? atomicAdd(args.ticket, 1u) : blockIdx.x;
  __syncthreads();
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
  const Index tile = ticket, length = args.length, begin = tile * kTileItems;
  const int count = min(length - begin, Index(kTileItems)), first = warp * kWarp * kItems + lane;

  // Load the tile and the element before it. Slots outside the tile are read, but ignored.
  const Value* elements = nullptr;
  if constexpr (!kRows) {
    uint8* free = dynamic_shared() + sizeof(Word128);
    elements = stage(free, args.items, length, begin - (tile > 0), begin + count) + (tile > 0);
    cp_async_wait_all();
    __syncthreads();
  }
  if (!args.status) {
    Count runs = 0;
#pragma unroll 8
    for (int at = threadIdx.x; at < begin; at += kThreads) {
      runs += (at == 0) | !are_equal(args.items[at], args.items[max(at - 1, 0)]);
    }
    runs = warp_sum(runs);
    if (lane == 0) recounted[warp] = runs;
  }
  // Flag the heads, and scan the flags over the warp, the block and the grid.
  uint32 own_flags = 0;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const int slot = first + i * kWarp;
    const bool repeats = kRows ? slot < count && begin + slot > 0 && repeats_row(args, begin + slot)
                               : are_equal(elements[slot], elements[slot - 1]);
    const uint32 flags = __ballot_sync(kFullMask, !repeats);
    if (lane == i) own_flags = flags;
  }
  if (tile == 0 && threadIdx.x == 0) own_flags |= 1;
  const int own_first = (warp * kItems + lane) * kWarp;
  if (count - own_first < kWarp) own_flags &= (1u << max(count - own_first, 0)) - 1;
  const int own_runs = __popc(own_flags), through_own = inclusive_warp_sum(own_runs);
  if (lane == kWarp - 1) per_warp[warp] = through_own;
  __syncthreads();
  if (warp == 0) {
    const Count own = lane < kWarps ? per_warp[lane] : 0, through = inclusive_warp_sum(own);
    const Count earlier =
        args.status ? look_back(args.status, tile, __shfl_sync(kFullMask, through, kWarp - 1))
                    : warp_sum(lane < kWarps ? recounted[lane] : 0);
    if (lane < kWarps) per_warp[lane] = earlier + through - own;
  }
  __syncthreads();

  // Write each run's value, start and first position, and each item's inverse.
  const Index before_own = per_warp[warp] + through_own - own_runs;
  const Index size = min(args.size, args.length);
  const bool keeps_starts = kRows || args.counts;
  const auto each_ballot = [&](auto visit) {
#pragma unroll 4
    for (int i = 0; i < kItems; ++i) {
      const uint32 flags = __shfl_sync(kFullMask, own_flags, i);
      const Index earlier = __shfl_sync(kFullMask, before_own, i) + count_lower_lanes(flags);
      visit(first + i * kWarp, flags >> lane & 1, earlier);
    }
  };
  if (!kRows && !__any_sync(kFullMask, own_runs > kSparseRuns)) {
    // Few runs start here, so each lane writes those of its own ballot.
    Index run = before_own;
    for (uint32 flags = own_flags; flags && run < size; flags &= flags - 1)
      args.values[run++] = elements[own_first + __ffs(flags) - 1];
  } else if (!kRows) {
    each_ballot([&](int slot, bool starts, Index run) {
      if (starts & (run < size)) args.values[run] = elements[slot];
    });
  }
  if (keeps_starts || args.first || args.inverse) {
    each_ballot([&](int slot, bool starts, Index run) {
      if (slot >= count) return;
      const int64 origin = origin_of(args, begin + slot);
      if (keeps_starts && starts && run <= size) args.starts[run] = begin + slot;
      if (args.first && starts && run < size) args.first[run] = origin;
      if (args.inverse) args.inverse[origin] = run + starts - 1;
    });
  }
  if (tile == gridDim.x - 1 && threadIdx.x == kThreads - 1) {
    const Index runs = before_own + own_runs;
    *args.counter = runs;
    if (keeps_starts && runs <= size) args.starts[runs] = length;
  }
}

// Writes the outputs that need all the starts: the rows' values, the counts and the padding.
extern "C" __global__ void __launch_bounds__(kThreads) finish_runs(const Args args) {
  pdl_wait();
  if (is_disabled(args)) return;
  const int64 count = min(int64(*args.counter), args.size), width = args.width;
  const int64 thread = int64(blockIdx.x) * kThreads + threadIdx.x, stride = gridDim.x * kThreads;
  for (int64 at = thread; kRows && at < count * width; at += stride) {
    args.values[at] = args.items[origin_of(args, args.starts[at / width]) * width + at % width];
  }
#pragma unroll 4
  for (int64 run = thread; args.counts && run < count; run += stride) {
    args.counts[run] = args.starts[run + 1] - args.starts[run];
  }
  pad_outputs(args, count, width);
}

// Gathers one column of the rows in their current order, to be sorted next.
extern "C" __global__ void __launch_bounds__(kThreads) gather_column(const Args args) {
  pdl_wait();
  const int64 stride = gridDim.x * kThreads;
  for (int64 at = int64(blockIdx.x) * kThreads + threadIdx.x; at < args.length; at += stride) {
    args.column_values[at] = args.items[origin_of(args, at) * args.width + args.column];
  }
}
