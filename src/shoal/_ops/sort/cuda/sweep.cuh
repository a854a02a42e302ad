// One step of Onesweep (Adinets and Merrill, 2022), an LSD radix sort of long slices.
//
// The digit histograms of all passes come first. They also show each slice's active passes: those
// whose digit varies. Each step then runs the next active pass, and reads and writes every element
// once. A block ranks its tile, and learns where each digit goes by decoupled look-back. Steps
// alternate between the outputs and a spare buffer, and end in the outputs.
//
// With `kSortsIds`, the values are ids, and any outside [0, limit) becomes `limit`.
#pragma once

#include "convert.cuh"
#include "rank.cuh"
#include "sort_keys.cuh"

using Count = Bits<Index>;
using Element = Conditional<kSortsIds, Count, Value>;
constexpr int kMaxPasses = sizeof(Element);

// Counts of a slice's tiles, over all steps. Blocks poll `finished`, so it has its own sector.
struct Tickets {
  alignas(32) uint32 taken;
  alignas(32) uint32 finished;
};

struct SweepArgs {
  const Value* x;
  const Payload* payloads;  // carried instead of the indices, unless it is null
  Element* values;
  OutIndex* indices;
  Index* clamped;               // the ids in input order, clamped to [-1, limit]; may be null
  const uint64* device_length;  // the true length of a single slice; may be null
  Element* spare_values;
  Payload* spare_payloads;
  // With `kFused`, each part has its own copy of the next two. Otherwise all add to a zeroed one.
  Count* histogram;       // [slice, copy, pass, digit]
  uint32* active_passes;  // [slice, copy]: a bit for each pass
  Count* status;          // [slice, step % 2, tile, digit]: for the look-back
  Tickets* tickets;       // [slice]
  int64 length;
  int64 descending;
  int64 limit;
  int64 digit_bits;
  int64 passes;
  int64 tiles;          // per slice
  int64 parts;          // blocks of `count_digits` per slice
  int64 writes_values;  // in the last step
};

__forceinline__ int64 length_of(const SweepArgs& args) {
  return args.device_length ? *args.device_length : args.length;
}

__forceinline__ uint32 tiles_of(const SweepArgs& args) {
  return args.device_length ? (*args.device_length + kTileKeys - 1) / kTileKeys : args.tiles;
}

__forceinline__ uint32 copies_of(const SweepArgs& args) { return kFused ? args.parts : 1; }

template <class T>
__forceinline__ auto element_of(const SweepArgs& args, T value) {
  if constexpr (kSortsIds) {
    return min(Count(clamp<Index>(value, -1, args.limit)), Count(args.limit));
  } else {
    return value;
  }
}

__forceinline__ uint32 digit_of(const SweepArgs& args, Element element, int pass) {
  if constexpr (kSortsIds) {
    const int bits = args.digit_bits;
    return uint32(key_of(element) >> pass * bits) & ((1u << bits) - 1);
  }
  return byte_of(Direction<Element>(args.descending).key(element), pass);
}

// Returns the first rank in the slice of this thread's digit. The whole block calls it.
__forceinline__ Count digit_start(const SweepArgs& args, uint32 slice, int pass) {
  __shared__ Count warp_totals[kWarps];
  constexpr int kBatch = kFused ? 32 : 1;
  const int stride = args.passes * kDigits, copies = copies_of(args);
  const Count* histogram = args.histogram + (int64(slice) * copies * args.passes + pass) * kDigits;
  Count count = 0;
#pragma unroll 1
  for (int first = 0; first < copies && threadIdx.x < kDigits; first += kBatch) {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      count += first + i < copies ? histogram[(first + i) * stride + threadIdx.x] : 0;
    }
  }
  return exclusive_sum(count, warp_totals);
}

// Returns this tile's first rank for this thread's digit, by decoupled look-back from its status
// `entry`. Tile 0 passes the digit's start as `earlier`, and later tiles inherit it from there.
__forceinline__ Count look_back(Count* entry, int tile, Count count, Count earlier) {
  // This many tiles' counts are loaded at once. More wait less often, but waste more loads.
  constexpr int kLookBackTiles = 4;
  for (int back = 1; back <= tile;) {
    Count seen[kLookBackTiles];
#pragma unroll
    for (int i = 0; i < kLookBackTiles; ++i) {
      seen[i] = load_relaxed(entry - min(back + i, tile) * kDigits);
    }
    bool open = true;  // whether every status so far is published, and none is an inclusive prefix
#pragma unroll
    for (int i = 0; i < kLookBackTiles; ++i) {
      open &= seen[i] != 0;
      if (open) earlier += seen[i] % kTileAggregate<Count>;
      if (open) back = seen[i] & kInclusivePrefix<Count> ? tile + 1 : back + 1;
      open &= back <= tile;
    }
  }
  store_relaxed(entry, kInclusivePrefix<Count> | (earlier + count));
  return earlier;
}

// The pass that a step runs on one slice, and the buffers that it reads and writes.
struct Step {
  int pass;
  bool exists, is_first, is_last;
  const Element* values_in;
  const Payload* payloads_in;
  Element* values_out;
  Payload* payloads_out;

  __forceinline__ Step(const SweepArgs& args, uint32 slice, uint32 active, int number) {
    for (int i = 0; i < number; ++i) active &= active - 1;
    pass = __ffs(active) - 1;
    exists = active;
    is_first = number == 0;
    is_last = __popc(active) == 1;
    const int64 origin = slice * args.length;
    Element *values = args.values + origin, *spare_values = args.spare_values + origin;
    Payload* payloads = reinterpret_cast<Payload*>(args.indices + origin);
    Payload* spare_payloads = args.spare_payloads + origin;
    const bool to_outputs = __popc(active) % 2;
    values_in = to_outputs ? spare_values : values;
    values_out = to_outputs ? values : spare_values;
    payloads_in = to_outputs ? spare_payloads : payloads;
    payloads_out = to_outputs ? payloads : spare_payloads;
    if (is_first) payloads_in = args.payloads ? args.payloads + origin : nullptr;
    if (is_first && !kSortsIds) values_in = reinterpret_cast<const Element*>(args.x) + origin;
  }
};

// Loads a thread's items with `read(slot)`. Slots past the tile's `size` receive `pad`.
template <class T, class Read>
__forceinline__ void load_items(T (&loaded)[kItems], int items, int size, T pad, Read read) {
  const int first = first_slot(items);
  if (size == kTileKeys) {
#pragma unroll
    for (int i = 0; i < kItems; ++i) loaded[i] = read(first + i * kHalfWarp);
  } else {
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const T item = read(min(first + i * kHalfWarp, size - 1));
      loaded[i] = first + i * kHalfWarp < size ? item : pad;
    }
  }
}

// A tile in shared memory, in the order of its digits.
struct SortedTile {
  Element values[kTileKeys];
  Payload payloads[kTileKeys];  // only with `kWritesIndices`
};

// The elements of a sorted tile that have one digit.
struct alignas(4) Run {
  uint16 start, length;
};

// One warp writes a run, so a run longer than this would hold up the block.
constexpr uint32 kLongRun = 192;

// Writes a tile run by run. That needs no digits, and lets each store start at an aligned address.
template <class OutPayload>
__forceinline__ void write_runs(const SortedTile& sorted, const Run* runs, const Index* offsets,
                                bool with_values, Element* values_out, OutPayload* payloads_out) {
  constexpr int kBatch = 3;
#pragma unroll 1
  for (uint32 turn = 0; turn < kDigits / kWarps; ++turn) {
    // The rotation also spreads digits that are all multiples of a power of two.
    const uint32 digit = turn * kWarps + (threadIdx.x / kWarp + turn) % kWarps;
    const Run run = runs[digit];
    const Index to = offsets[digit] + run.start;
    const int skew = reinterpret_cast<uint64>(values_out + to) / sizeof(Element) % kWarp;
#pragma unroll 1
    for (int first = -skew; first < run.length; first += kBatch * kWarp) {
      const int at = first + threadIdx.x % kWarp, rank = run.start + at;
      const auto holds = [&](int i) { return uint32(at + i * kWarp) < run.length; };
      Element values[kBatch];
      Payload payloads[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        values[i] = holds(i) ? sorted.values[rank + i * kWarp] : Element{};
        payloads[i] = holds(i) && kWritesIndices ? sorted.payloads[rank + i * kWarp] : 0;
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (holds(i) && with_values) (values_out + (to + at))[i * kWarp] = values[i];
        if (holds(i) && kWritesIndices) (payloads_out + (to + at))[i * kWarp] = payloads[i];
      }
    }
  }
}

// What a caller of `sort_tile` may replace.
struct SweepHooks {
  // With this, a tile is sorted by the hooks' `digit(element)`, and not by its keys' digits.
  // The whole block calls their `await_digits()` first.
  static constexpr bool kHasDigits = false;
  // The block calls this when it will not wait for another tile again.
  __forceinline__ void before_writing() {}
};

// Runs one step on the tile that has this ticket. Returns whether the slice needs more steps.
// Without `args.payloads`, an element carries `payload_of(index)`. With `kShrinks`, a partial tile
// takes less time than a full one, which pays if there are many.
template <bool kShrinks, class PayloadOf, class Hooks = SweepHooks>
__forceinline__ bool sort_tile(const SweepArgs& args, uint32 slice, uint32 active, uint32 ticket,
                               PayloadOf payload_of, Hooks hooks = {}) {
  __shared__ Index digit_offsets[kDigits];  // from a rank in the tile to one in the slice
  __shared__ Run runs[kDigits];
  Ranker& ranker = *reinterpret_cast<Ranker*>(dynamic_shared());
  SortedTile& sorted = *reinterpret_cast<SortedTile*>(dynamic_shared());
  const int thread = threadIdx.x;
  const uint32 tiles = tiles_of(args), number = ticket / tiles, tile = ticket % tiles;
  const Step step(args, slice, active, number);
  if (!step.exists) return false;
  const Index begin = Index(tile) * kTileKeys;
  const int size = min(Index(length_of(args) - begin), Index(kTileKeys));
  const int items = kShrinks ? (size + kThreads - 1) / kThreads : kItems;
  // Tile 0 scans the histogram while it waits, either for the previous step or for its loads.
  const auto find_starts = [&] {
    const Count start = tile == 0 ? digit_start(args, slice, step.pass) : 0;
    if (thread < kDigits) digit_offsets[thread] = start;
  };
  const bool waits = kFused && !step.is_first;
  if (waits) {
    find_starts();
    if (thread == 0) {
      while (load_relaxed(&args.tickets[slice].finished) < number * tiles) continue;
      __threadfence();
    }
    __syncthreads();
  }

  Element elements[kItems];
  const Element pad = Direction<Element>(args.descending).last();
  if (kSortsIds && step.is_first) {
    const Value* x = args.x + slice * args.length + begin;
    load_items(elements, items, size, pad, [&](int slot) { return element_of(args, x[slot]); });
  } else {
    load_items(elements, items, size, pad,
               [&](int slot) { return (step.values_in + begin)[slot]; });
  }

  if (!waits) find_starts();

  // Rank the tile, and publish its digit counts at once, so that later tiles need not wait.
  const bool owns_digit = thread < 1 << args.digit_bits;
  const auto entry_of = [&](uint32 number) {
    return args.status + ((2 * int64(slice) + number % 2) * args.tiles + tile) * kDigits + thread;
  };
  uint32 ranks[kItems];
  if constexpr (Hooks::kHasDigits) {
    // Each digit is found one item ahead, because it may take a load.
    hooks.await_digits();
    const int left = size - first_slot(items);
    uint32 next = hooks.digit(elements[0]);
    const auto next_digit = [&](int i) {
      const uint32 digit = i * kHalfWarp < left ? next : kDigits - 1;
      next = hooks.digit(elements[min(i + 1, kItems - 1)]);
      return digit;
    };
    ranker.rank_in_half_warp(next_digit, ranks, items);
  } else {
    const auto key_digit = [&](int i) { return digit_of(args, elements[i], step.pass); };
    ranker.rank_in_half_warp(key_digit, ranks, items);
  }
  const uint32 count = ranker.count_digit();
  Count* entry = entry_of(number);
  if (owns_digit && tile > 0) store_relaxed(entry, kTileAggregate<Count> | count);
  const uint32 start = ranker.rank_in_block(count, ranks, items);

  // Reorder the tile in shared memory so that stores coalesce, and look back meanwhile.
  for_each_item(items, [&](int i) { sorted.values[ranks[i]] = elements[i]; });
  Payload payloads[kItems];
  if (kWritesIndices && step.payloads_in) {
    load_items(payloads, items, size, Payload(0),
               [&](int slot) { return (step.payloads_in + begin)[slot]; });
  } else {
#pragma unroll
    for (int i = 0; i < kItems; ++i)
      payloads[i] = payload_of(begin + first_slot(items) + i * kHalfWarp);
  }
  if (owns_digit) {
    digit_offsets[thread] = look_back(entry, tile, count, digit_offsets[thread]) - start;
    *entry_of(number + 1) = 0;
  }
  if ((kWritesRuns || Hooks::kHasDigits) && thread < kDigits) {
    runs[thread] = {uint16(start), uint16(min(int(count), max(size - int(start), 0)))};
  }
  for_each_item(kWritesIndices * items, [&](int i) { sorted.payloads[ranks[i]] = payloads[i]; });
  bool by_runs = Hooks::kHasDigits;
  if constexpr (kWritesRuns && !Hooks::kHasDigits) {
    by_runs = !__syncthreads_or(count > kLongRun);
  } else {
    __syncthreads();
  }
  hooks.before_writing();

  // Scatter the tile. The last step widens the payloads to the dtype of the output.
  const auto write = [&](bool with_values, auto* payloads_out) {
    if (by_runs) {
      return write_runs(sorted, runs, digit_offsets, with_values, step.values_out, payloads_out);
    }
#pragma unroll 4
    for (int rank = thread; rank < size; rank += kThreads) {
      const Element element = sorted.values[rank];
      const Count to = digit_offsets[digit_of(args, element, step.pass)] + rank;
      if (with_values) step.values_out[to] = element;
      if constexpr (kWritesIndices) payloads_out[to] = sorted.payloads[rank];
    }
  };
  if constexpr (Hooks::kHasDigits || (kWritesRuns && sizeof(OutIndex) == sizeof(Payload))) {
    write(args.writes_values || !step.is_last, step.payloads_out);
  } else if (step.is_last) {
    write(args.writes_values, reinterpret_cast<OutIndex*>(step.payloads_out));
  } else {
    write(true, step.payloads_out);
  }
  return !step.is_last;
}
