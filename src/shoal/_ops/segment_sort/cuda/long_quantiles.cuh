// Finds the quantiles of the slices that `short_segments.cuh` has listed, by radix select.
//
// A quantile needs two ranks, and each rank has a threshold. A block selects in a medium slice by
// itself. The tiles of a long slice add up their histograms, one pass at a time, and the last to
// finish a pass narrows the thresholds. Blocks take the tiles by ticket, pass after pass, so a
// block only waits for blocks that are running.
//
// Each tile also keeps its own histograms. Once a threshold is final, those show which tile holds
// the wanted element, so no further pass is needed, however many elements tie.
//
// NaN has the last key, so skipping it only lowers the ranks. The first pass counts the NaNs, and
// needs no ranks until it ends.
#include "arrivals.cuh"
#include "results.cuh"
#include "tile_keys.cuh"

struct Args : OrderArgs {
  uint16* tile_counts;  // [tile, rank, digit]
};

constexpr uint32 kFinished = ~0u;

struct RankState {
  Threshold threshold;  // unset before the first pass has narrowed it
  Index index;          // of the wanted element in its slice, once the threshold is final
  Count histogram[kDigits];
};

// A `RankState` for each rank follows this.
struct alignas(8) SliceState {
  uint32 arrivals;  // tiles, over all passes
  uint32 ready;     // the pass that may run, or kFinished
  Count nans;

  __forceinline__ RankState* ranks() { return reinterpret_cast<RankState*>(this + 1); }
};

// A slice, and the keys of one of its tiles.
struct Selection {
  const Args& args;
  const Slice slice;
  const Index* order = order_of(args);
  const Value* x = columns_of(args, order) + origin_of(args, slice);
  TileKeys tile;

  __forceinline__ void load(uint32 number) {
    const Index begin = Index(number) * kTileKeys;
    tile.load(x + begin, min(slice.length - begin, Index(kTileKeys)),
              [](Value value) { return key_of(value); });
  }

  __forceinline__ uint32 count_nans_in_tile() const {
    __shared__ uint32 warp_counts[kWarps];
    if (!kIsFloat<Value>) return 0;
    const uint32 lasts = tile.mask([](Key key) { return key == kLastKey<Value>; });
    if (!__syncthreads_or(lasts && tile.slot(__ffs(lasts) - 1) < tile.size)) return 0;
    const uint32 own = warp_sum(uint32(__popc(lasts)));
    if (threadIdx.x % kWarp == 0) warp_counts[threadIdx.x / kWarp] = own;
    __syncthreads();
    uint32 total = tile.size - tile.items * kThreads;  // The spare slots hold the last key too.
    for (uint32 count : warp_counts) total += count;
    return total;
  }

  // Returns the number of values that the quantiles are taken from, which is 0 if NaN propagates.
  __forceinline__ Index count_values(Count nans) const {
    return nans && !args.skip_nan ? 0 : slice.length - nans;
  }

  // Returns the first threshold of rank `number`. Each quantile has a lower and an upper rank.
  __forceinline__ Threshold start(int number, Index values) const {
    const QuantileRanks ranks(args, number / 2, values);
    return {0, 0, Count(number % 2 ? ranks.upper : ranks.lower) + 1, false};
  }

  // Returns the slot of the element that a final threshold wants.
  __forceinline__ int locate(const Threshold& threshold) const {
    __shared__ int found;
    tile.collect(threshold, true, &found);
    return found;
  }

  __forceinline__ void write(int number, Index values, Index lower, Index upper) const {
    write_quantile(args, order, slice, number, {x[lower], slice.start + lower},
                   {x[upper], slice.start + upper}, QuantileRanks(args, number, values).weight);
  }
};

// Returns whether two thresholds that are not final match the same keys, and so share a histogram.
__forceinline__ bool coincide(const Threshold& a, const Threshold& b) {
  return !a.is_final && !b.is_final && a.prefix == b.prefix;
}

__forceinline__ void select_in_medium(const Args& args, const Slice& slice) {
  Selection selection{args, slice};
  selection.load(0);
  const Index values = selection.count_values(selection.count_nans_in_tile());
  if (values == 0) {
    if (threadIdx.x < args.k) write_no_quantile(args, slice, threadIdx.x);
    return;
  }
#pragma unroll 1
  for (int number = 0; number < args.k; ++number) {
    Threshold lower = selection.start(2 * number, values);
    Threshold upper = selection.start(2 * number + 1, values);
    const bool is_single = upper.is_final = lower.wanted == upper.wanted;
#pragma unroll 1
    for (int pass = 0; pass < kPasses && !(lower.is_final && upper.is_final); ++pass) {
      const bool shares = coincide(lower, upper);
      uint32 count;
      if (!lower.is_final) {
        count = selection.tile.count_digit(lower, shift_of(pass));
        lower.narrow(count, shift_of(pass), true);
      }
      if (!upper.is_final) {
        if (!shares) count = selection.tile.count_digit(upper, shift_of(pass));
        upper.narrow(count, shift_of(pass), true);
      }
    }
    const int slot = selection.locate(lower), next = is_single ? slot : selection.locate(upper);
    if (threadIdx.x == 0) selection.write(number, values, slot, next);
  }
}

// Returns the index in its slice of the element that a threshold wants, just after the pass that
// made it final. `counts` points to the first tile's count of that pass's digit.
__forceinline__ Index locate_in_tiles(Selection& selection, Threshold threshold,
                                      const uint16* counts, uint32 tiles) {
  __shared__ Count warp_totals[kWarps], wanted;
  __shared__ uint32 found;
  const int64 stride = 2 * selection.args.k * kDigits;
  const uint32 share = (tiles + kThreads - 1) / kThreads;
  const uint32 first = threadIdx.x * share, last = min(first + share, tiles);
  Count own = 0;
#pragma unroll 4
  for (uint32 tile = first; tile < last; ++tile) own += counts[tile * stride];
  const Count before = exclusive_sum(own, warp_totals);
  if (before < threshold.wanted && threshold.wanted <= before + own) {
    Count rest = threshold.wanted - before;
    uint32 tile = first;
    for (; counts[tile * stride] < rest; ++tile) rest -= counts[tile * stride];
    found = tile, wanted = rest;
  }
  __syncthreads();
  const uint32 tile = found;
  threshold.wanted = wanted;
  selection.load(tile);
  return Index(tile) * kTileKeys + selection.locate(threshold);
}

// Narrows the thresholds after a pass, and returns whether that finished the slice.
__forceinline__ bool finish_pass(Selection& selection, const Tile& tile, uint32 tiles, int pass) {
  const Args& args = selection.args;
  SliceState& state = state_of<SliceState>(args, tile);
  const int num_ranks = 2 * args.k, shift = shift_of(pass);
  const auto values = [&] { return selection.count_values(state.nans); };
  if (values() == 0) {
    if (threadIdx.x < args.k) write_no_quantile(args, tile.slice, threadIdx.x);
    return true;
  }
  bool is_finished = true;
#pragma unroll 1
  for (int number = 0; number < num_ranks; ++number) {
    RankState& rank = state.ranks()[number];
    Threshold threshold = pass ? rank.threshold : selection.start(number, values());
    if (threshold.is_final) continue;
    threshold.narrow(rank.histogram[threadIdx.x], shift, true);
    rank.histogram[threadIdx.x] = 0;
    threshold.is_final |= pass == kPasses - 1;
    is_finished &= threshold.is_final;
    if (threadIdx.x == 0) rank.threshold = threshold;
    if (!threshold.is_final) continue;
    const uint16* counts =
        args.tile_counts + (int64(tile.first_tile) * num_ranks + number) * kDigits;
    counts += (threshold.prefix >> shift) % kDigits;
    const Index index = locate_in_tiles(selection, threshold, counts, tiles);
    if (threadIdx.x == 0) rank.index = index;
  }
  __syncthreads();
  if (is_finished && threadIdx.x < args.k) {
    const RankState* pair = state.ranks() + 2 * threadIdx.x;
    selection.write(threadIdx.x, values(), pair[0].index, pair[1].index);
  }
  return is_finished;
}

// Adds tile `task` of the list to its slice's histograms of this pass.
__forceinline__ void count_in_long(const Args& args, const Tile& tile, uint32 task, int pass) {
  SliceState& state = state_of<SliceState>(args, tile);
  Selection selection{args, tile.slice};
  selection.load(task - tile.first_tile);
  const Count nans = pass == 0 ? selection.count_nans_in_tile() : 0;
  if (nans && threadIdx.x == 0) atomicAdd(&state.nans, nans);
  const int num_ranks = 2 * args.k;
  Threshold counted{0, 0, 0, true};
  uint32 count;
#pragma unroll 1
  for (int number = 0; number < num_ranks; ++number) {
    RankState& rank = state.ranks()[number];
    const Threshold threshold = rank.threshold;  // Zeros match every key.
    if (threshold.is_final) continue;
    if (!coincide(threshold, counted))
      count = selection.tile.count_digit(threshold, shift_of(pass));
    counted = threshold;
    args.tile_counts[(int64(task) * num_ranks + number) * kDigits + threadIdx.x] = count;
    if (count) atomicAdd(&rank.histogram[threadIdx.x], Count(count));
  }
  const uint32 tiles = (tile.slice.length + kTileKeys - 1) / kTileKeys;
  if (!arrives_last(&state.arrivals, (pass + 1) * tiles)) return;
  const bool is_finished = finish_pass(selection, tile, tiles, pass);
  if (threadIdx.x == 0) {
    __threadfence();
    store_relaxed(&state.ready, is_finished ? kFinished : pass + 1);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    select_quantiles(const Args args) {
  pdl_wait();
  __shared__ uint32 ticket;
  const uint32 tiles = args.list_sizes->tiles(), medium = args.list_sizes->medium_slices;
#pragma unroll 1
  for (uint32 number = gridDim.x - 1 - blockIdx.x; number < medium; number += gridDim.x) {
    select_in_medium(args, args.medium_slices[number]);
  }
  if (blockIdx.x >= tiles) return;
#pragma unroll 1
  for (;;) {
    // Take the next tile whose slice is not finished, once its pass may run.
    if (threadIdx.x == 0) {
      for (uint32 ready = kFinished; ready == kFinished;) {
        ticket = atomicAdd(&args.list_sizes->tickets, 1u);
        if (ticket / tiles >= kPasses) break;
        SliceState& state = state_of<SliceState>(args, args.tiles[ticket % tiles]);
        while ((ready = load_relaxed(&state.ready)) < ticket / tiles) continue;
      }
      __threadfence();
    }
    __syncthreads();
    const uint32 pass = ticket / tiles, task = ticket % tiles;
    if (pass >= kPasses) return;
    count_in_long(args, args.tiles[task], task, pass);
  }
}
