// Finds the first k of each stably sorted row without sorting it, and writes them in row order.
//
// Passes from the highest digit down narrow the keys that the k-th may have. Each warp then counts
// the elements of its span that are below those keys or among them, and with the counts of earlier
// spans it knows where its own go. One block does all these steps in one launch; a row that is
// split among blocks takes a launch for each.
//
// When k is small, the first k lie in the k groups of neighbours whose best elements come first.
// `find_leaders` reads the row once for those, and the selection then reads only the chosen groups.
//
// With `kLight` there is so little work that launches are most of the cost. A block then also ranks
// its k against each other, and writes them sorted. It may take one piece of a row, for a second
// launch to select from the k of every piece.
#include "intrinsics.cuh"
#include "sort_keys.cuh"
#include "scan.cuh"

using Key = KeyOf<Value>;
using Count = Bits<Index>;
constexpr int kPasses = sizeof(Value);
constexpr int kWarps = kThreads / kWarp;

struct Tally {
  Count below, among;
};

struct Args {
  const Value* x;
  const Label* groups;     // [row, k], increasing: the only ones to read; or null
  const Position* labels;  // with `kLight`, what to report in place of each position, or null
  Value* values;
  Position* positions;
  Count* totals;   // [row, pass, digit], if rows are split
  Tally* tallies;  // [row, part, warp]
  int64 length;
  int64 descending;
  int64 k;
  int64 kth_only;
  int64 group_bits;
  int64 pieces;  // of each row, which then count as rows
  int64 parts;   // the blocks for each row
  int64 span;    // the elements for each warp, a multiple of the warp's size
  int64 step;
};

// Writes the best value of each group, as `values` [row, group].
extern "C" __global__ void __launch_bounds__(kThreads) find_leaders(const Args args) {
  const uint32 parts = args.parts, row = blockIdx.x / parts;
  const int lane = threadIdx.x % kWarp, size = 1 << args.group_bits;
  const int64 groups = (args.length + size - 1) >> args.group_bits;
  const int64 group = (int64(blockIdx.x % parts) * kWarps + threadIdx.x / kWarp) * kItems;
  if (group >= groups) return;
  const Value* x = args.x + row * args.length + group * size;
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
    args.values[row * groups + group + lane] = direction.value(own);
  }
}

// The elements that one warp reads.
struct Span {
  const Value* x;
  const Label* groups;
  Direction<Value> direction;
  int group_bits;
  Index length, begin, end;

  __forceinline__ Span(const Args& args, uint32 row, uint32 number)
      : groups(kGrouped ? args.groups + row * args.k : nullptr),
        direction(args.descending),
        group_bits(args.group_bits),
        length(args.length) {
    int64 first = 0, last = kGrouped ? args.k << group_bits : args.length;
    if (kLight) {
      const uint32 pieces = args.pieces, piece = row % pieces;
      const uint32 least = uint32(last) / pieces, longer = uint32(last) % pieces;
      first = piece * least + min(piece, longer);
      last = first + least + (piece < longer);
      row /= pieces;
    }
    x = args.x + row * args.length;
    begin = min(first + number * args.span, last);
    end = min(begin + args.span, last);
  }

  // Calls `visit(present, key, value, position)` with the whole warp, in row order.
  template <class Visit>
  __forceinline__ void each(Visit visit) const {
#pragma unroll 1
    for (Index first = begin; first < end; first += kItems * kWarp) {
      Index positions[kItems];
      Value values[kItems] = {};
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        Index at = first + i * kWarp + threadIdx.x % kWarp;
        if (at >= end) {
          at = length;
        } else if (kGrouped) {
          at = Index(groups[at >> group_bits]) << group_bits | (at & ((1 << group_bits) - 1));
        }
        positions[i] = at;
      }
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        if (positions[i] < length) values[i] = x[positions[i]];
      }
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        visit(positions[i] < length, direction.key(values[i]), values[i], positions[i]);
      }
    }
  }
};

// The k-th is the `wanted`-th, from 1, of the keys whose `known` bits equal `prefix`.
struct Threshold {
  Key prefix, known;
  Count wanted;
  bool is_final;  // whether more bits would tell nothing

  __forceinline__ bool is_above(Key key) const { return key < prefix; }
  __forceinline__ bool admits(Key key) const { return (key & known) == prefix; }

  // Takes in one more digit. `count` is of the admitted keys whose digit is `threadIdx.x`.
  __forceinline__ void narrow(Count count, int shift, bool kth_only) {
    __shared__ Count warp_totals[kWarps];
    __shared__ Threshold found;
    const Count before = exclusive_sum(count, warp_totals), rest = wanted - before;
    if (before < wanted && rest <= count) {
      found = {prefix | Key(threadIdx.x) << shift, known | Key(kDigits - 1) << shift, rest,
               count == (kth_only ? 1 : rest)};
    }
    __syncthreads();
    *this = found;
  }
};

__forceinline__ Tally tally_span(const Span& span, const Threshold& threshold) {
  Tally tally{};
  span.each([&](bool present, Key key, Value, Index) {
    tally.below += present && threshold.is_above(key);
    tally.among += present && threshold.admits(key);
  });
  return {warp_sum(tally.below), warp_sum(tally.among)};
}

// Calls `put(place, value, position)` for the span's share of the results. `tallies` are those of
// the row, and `number` is the span's.
template <class Put>
__forceinline__ void write_span(const Span& span, const Threshold& threshold, const Tally* tallies,
                                uint32 number, bool kth_only, Put put) {
  const Tally own = tallies[number];
  if (own.among == 0 && (own.below == 0 || kth_only)) return;
  Tally done{};
  for (uint32 i = threadIdx.x % kWarp; i < number; i += kWarp) {
    done = {done.below + tallies[i].below, done.among + tallies[i].among};
  }
  done = {warp_sum(done.below), warp_sum(done.among)};
  if (done.among >= threshold.wanted && (own.below == 0 || kth_only)) return;
  span.each([&](bool present, Key key, Value value, Index position) {
    const bool below = present && !kth_only && threshold.is_above(key);
    const bool among = present && threshold.admits(key);
    const uint32 belows = __ballot_sync(kFullMask, below);
    const uint32 amongs = __ballot_sync(kFullMask, among);
    if (!(belows | amongs)) return;
    const Count rank = done.among + count_lower_lanes(amongs);
    const Count place = done.below + count_lower_lanes(belows) + min(rank, threshold.wanted);
    if (below || (among && (kth_only ? rank + 1 == threshold.wanted : rank < threshold.wanted))) {
      put(kth_only ? 0 : place, value, position);
    }
    done = {done.below + __popc(belows), done.among + __popc(amongs)};
  });
}

// The block calls it. Each of the k, which are no more than its threads, counts those before it.
__forceinline__ void write_sorted(const Args& args, const Span& span, const Threshold& threshold,
                                  const Tally* tallies) {
  __shared__ Key keys[kThreads];
  __shared__ Index positions[kThreads];
  const int thread = threadIdx.x, k = args.k;
  write_span(span, threshold, tallies, thread / kWarp, false,
             [&](Count place, Value value, Index position) {
               keys[place] = span.direction.key(value);
               positions[place] = position;
             });
  __syncthreads();
  if (thread >= k) return;
  const int64 row = blockIdx.x, at = positions[thread];
  const Position label = args.labels ? args.labels[row * args.length + at] : at;
  const Value value = span.x[at];
  const Key key = keys[thread];
  int rank = 0;
#pragma unroll 8
  for (int other = 0; other < k; ++other) {
    rank += (keys[other] < key) | ((keys[other] == key) & (other < thread));
  }
  if (args.kth_only && rank < k - 1) return;
  const int64 to = args.kth_only ? row : row * k + rank;
  args.values[to] = value;
  args.positions[to] = label;
}

extern "C" __global__ void __launch_bounds__(kThreads) select_rows(const Args args) {
  pdl_wait();
  __shared__ Count counts[kDigits];
  __shared__ Tally own_tallies[kWarps];
  const uint32 parts = kLight ? 1 : args.parts, row = blockIdx.x / parts, thread = threadIdx.x;
  const uint32 number = blockIdx.x % parts * kWarps + thread / kWarp;
  const bool split = !kLight && parts > 1, owns_digit = thread < kDigits;
  const Span span(args, row, number);

  Threshold threshold{0, 0, Count(args.k), false};
#pragma unroll 1
  for (int pass = 0; pass < kPasses && !threshold.is_final; ++pass) {
    const int shift = (kPasses - 1 - pass) * kDigitBits;
    Count* total = args.totals + (int64(row) * kPasses + pass) * kDigits + thread;
    if (!split || pass == args.step) {
      if (owns_digit) counts[thread] = 0;
      __syncthreads();
      span.each([&](bool present, Key key, Value, Index) {
        if (present && threshold.admits(key))
          atomicAdd(&counts[(key >> shift) % kDigits], Count(1));
      });
      __syncthreads();
      if (split) {
        if (owns_digit && counts[thread]) atomicAdd(total, counts[thread]);
        return;
      }
    }
    const Count count = !owns_digit ? 0 : split ? *total : counts[thread];
    threshold.narrow(count, shift, !kLight && args.kth_only);
  }

  Tally* tallies = kLight ? own_tallies : args.tallies + int64(row) * parts * kWarps;
  if (!split || args.step == kPasses) {
    const Tally tally = tally_span(span, threshold);
    if (thread % kWarp == 0) tallies[number] = tally;
    __syncthreads();
  }
  if constexpr (kLight) {
    write_sorted(args, span, threshold, tallies);
  } else if (!split || args.step > kPasses) {
    const int64 origin = args.kth_only ? row : row * args.k;
    write_span(span, threshold, tallies, number, args.kth_only,
               [&](Count place, Value value, Index position) {
                 args.values[origin + place] = value;
                 args.positions[origin + place] = position;
               });
  }
}
