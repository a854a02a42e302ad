// Radix select: finds the first k of each stably sorted slice, and writes them in input order.
//
// One block runs the three steps of `threshold.cuh` in one launch. A slice that is split among
// blocks takes a launch per step.
//
// With `kGrouped`, k is small. The first k then lie in the k groups of neighbors with the smallest
// minima. `find_group_minima` reads the slice once, and the selection reads only the chosen groups.
//
// With `kSorts`, the input is so small that launches are most of the cost, so the block also sorts
// its k. It may take one piece of a slice, and a second launch then selects from all the pieces.
#include "intrinsics.cuh"
#include "threshold.cuh"

struct Args {
  const Value* x;
  const Payload* groups;     // [slice, k], ascending: the groups to read, with `kGrouped`
  const OutIndex* payloads;  // written instead of the indices, with `kSorts`; may be null
  Value* values;
  OutIndex* indices;
  Count* histogram;     // [slice, pass, digit], if slices are split
  Counts* warp_counts;  // [slice, part, warp]
  int64 length;
  int64 descending;
  int64 k;
  int64 kth_only;
  int64 group_bits;
  int64 pieces;       // per slice; each is selected from separately
  int64 parts;        // blocks per slice
  int64 warp_length;  // elements per warp, a multiple of 32
  int64 step;         // of split slices: a pass, kPasses to count, or kPasses + 1 to write
};

// Writes the value with the smallest key of each group to `values` [slice, group].
extern "C" __global__ void __launch_bounds__(kThreads) find_group_minima(const Args args) {
  pdl_wait();
  const uint32 parts = args.parts, slice = blockIdx.x / parts;
  const int lane = threadIdx.x % kWarp, size = 1 << args.group_bits;
  const int64 groups = (args.length + size - 1) >> args.group_bits;
  const int64 group = (int64(blockIdx.x % parts) * kWarps + threadIdx.x / kWarp) * kItems;
  if (group >= groups) return;
  const Value* x = args.x + slice * args.length + group * size;
  const int last = min(args.length - group * size, int64(kItems * size)) - 1;
  const Direction<Value> direction(args.descending);
  Key best[kItems];
  for (Key& key : best) key = kLastKey<Value>;
#pragma unroll 2
  for (int at = lane; at < size; at += kWarp) {
#pragma unroll
    for (int i = 0; i < kItems; ++i)
      best[i] = min(best[i], direction.key(x[min(at + i * size, last)]));
  }
  Key own = 0;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const Key key = warp_min(best[i]);
    if (lane == i) own = key;
  }
  if (lane < kItems && group + lane < groups) {
    args.values[slice * groups + group + lane] = direction.value(own);
  }
}

// The elements that one warp reads.
struct WarpRange {
  const Value* x;
  const Payload* groups;
  Direction<Value> direction;
  int group_bits;
  Index length, begin, end;

  __forceinline__ WarpRange(const Args& args, uint32 slice, uint32 warp)
      : groups(kGrouped ? args.groups + slice * args.k : nullptr),
        direction(args.descending),
        group_bits(args.group_bits),
        length(args.length) {
    int64 first = 0, last = kGrouped ? args.k << group_bits : args.length;
    if (kSorts) {
      const uint32 pieces = args.pieces, piece = slice % pieces;
      const uint32 shortest = uint32(last) / pieces, longer = uint32(last) % pieces;
      first = piece * shortest + min(piece, longer);
      last = first + shortest + (piece < longer);
      slice /= pieces;
    }
    x = args.x + slice * args.length;
    begin = min(first + warp * args.warp_length, last);
    end = min(begin + args.warp_length, last);
  }

  // Calls `visit(present, key, value, index)` with the whole warp, in input order.
  template <class Visit>
  __forceinline__ void for_each(Visit visit) const {
#pragma unroll 1
    for (Index first = begin; first < end; first += kItems * kWarp) {
      Index indices[kItems];
      Value values[kItems] = {};
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        Index at = first + i * kWarp + threadIdx.x % kWarp;
        if (at >= end) {
          at = length;
        } else if (kGrouped) {
          at = Index(groups[at >> group_bits]) << group_bits | (at & ((1 << group_bits) - 1));
        }
        indices[i] = at;
      }
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        if (indices[i] < length) values[i] = x[indices[i]];
      }
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        visit(indices[i] < length, direction.key(values[i]), values[i], indices[i]);
      }
    }
  }
};

__forceinline__ Counts count_range(const WarpRange& range, const Threshold& threshold) {
  Counts seen{};
  range.for_each([&](bool present, Key key, Value, Index) {
    seen.below += present && threshold.is_above(key);
    seen.tied += present && threshold.matches(key);
  });
  return {warp_sum(seen.below), warp_sum(seen.tied)};
}

// Calls `put(slot, value, index)` for each selected element of the range.
template <class Put>
__forceinline__ void write_range(const WarpRange& range, const Threshold& threshold,
                                 const Counts* warp_counts, uint32 warp, bool kth_only, Put put) {
  Selector selector(threshold, warp_counts, warp, kth_only);
  if (!selector.is_needed) return;
  range.for_each([&](bool present, Key key, Value value, Index index) {
    selector.offer(present && threshold.is_above(key), present && threshold.matches(key),
                   [&](Count slot) { put(slot, value, index); });
  });
}

// Writes the k <= kThreads selected elements in order, by a rank sort. The whole block calls it.
__forceinline__ void write_sorted(const Args& args, const WarpRange& range,
                                  const Threshold& threshold, const Counts* warp_counts) {
  __shared__ Key keys[kThreads];
  __shared__ Index indices[kThreads];
  const int thread = threadIdx.x, k = args.k;
  write_range(range, threshold, warp_counts, thread / kWarp, false,
              [&](Count slot, Value value, Index index) {
                keys[slot] = range.direction.key(value);
                indices[slot] = index;
              });
  __syncthreads();
  if (thread >= k) return;
  const int64 slice = blockIdx.x, at = indices[thread];
  const OutIndex payload = args.payloads ? args.payloads[slice * args.length + at] : at;
  const Value value = range.x[at];
  const int rank = rank_by_counting(keys, k);
  if (args.kth_only && rank < k - 1) return;
  const int64 to = args.kth_only ? slice : slice * k + rank;
  args.values[to] = value;
  args.indices[to] = payload;
}

extern "C" __global__ void __launch_bounds__(kThreads) radix_select(const Args args) {
  pdl_wait();
  __shared__ Count counts[kDigits];
  __shared__ Counts block_counts[kWarps];
  const uint32 parts = kSorts ? 1 : args.parts, slice = blockIdx.x / parts, thread = threadIdx.x;
  const uint32 warp = blockIdx.x % parts * kWarps + thread / kWarp;
  const bool split = !kSorts && parts > 1, owns_digit = thread < kDigits;
  const WarpRange range(args, slice, warp);

  // Step 1: find the threshold. Split slices replay the earlier passes from the global histogram.
  Threshold threshold{0, 0, Count(args.k), false};
#pragma unroll 1
  for (int pass = 0; pass < kPasses && !threshold.is_final; ++pass) {
    const int shift = (kPasses - 1 - pass) * kDigitBits;
    Count* total = args.histogram + (int64(slice) * kPasses + pass) * kDigits + thread;
    if (!split || pass == args.step) {
      if (owns_digit) counts[thread] = 0;
      __syncthreads();
      range.for_each([&](bool present, Key key, Value, Index) {
        if (present && threshold.matches(key))
          atomicAdd(&counts[(key >> shift) % kDigits], Count(1));
      });
      __syncthreads();
      if (split) {
        if (owns_digit && counts[thread]) atomicAdd(total, counts[thread]);
        return;
      }
    }
    const Count count = !owns_digit ? 0 : split ? *total : counts[thread];
    threshold.narrow(count, shift, !kSorts && args.kth_only);
  }

  // Steps 2 and 3: count each warp's selected elements, and write them.
  Counts* warp_counts = kSorts ? block_counts : args.warp_counts + int64(slice) * parts * kWarps;
  if (!split || args.step == kPasses) {
    const Counts seen = count_range(range, threshold);
    if (thread % kWarp == 0) warp_counts[warp] = seen;
    __syncthreads();
  }
  if constexpr (kSorts) {
    write_sorted(args, range, threshold, warp_counts);
  } else if (!split || args.step > kPasses) {
    const int64 origin = args.kth_only ? slice : slice * args.k;
    write_range(range, threshold, warp_counts, warp, args.kth_only,
                [&](Count slot, Value value, Index index) {
                  args.values[origin + slot] = value;
                  args.indices[origin + slot] = index;
                });
  }
}
