// Sorts long rows by radix from the lowest digit up: Onesweep (Adinets and Merrill, 2022).
//
// One kernel counts the digits of every pass, and finds for each row which passes would move
// anything. A step then runs the next such pass, reading and writing each element once: a block
// ranks its tile, and learns where each digit goes by looking back at earlier tiles' counts. Steps
// alternate between the outputs and one spare copy, so that the last ends in the outputs.
//
// A row's tiles, of one step after the other, are taken by ticket, so a block waits only for
// running ones. Each step is a launch, or with `kFused` a block takes tickets until it has done a
// last step.
//
// With `kLimited`, the values are ids, and any outside [0, limit) becomes `limit`.
#include "convert.cuh"
#include "sort_keys.cuh"
#include "rank.cuh"

using Word = Bits<Index>;
using Element = Conditional<kLimited, Word, Value>;
constexpr int kMostPasses = sizeof(Element);

// How many tiles of a row, over all its steps. Blocks poll the second, so it has its own sector.
struct Turns {
  alignas(32) uint32 taken;
  alignas(32) uint32 finished;
};

struct Args {
  const Value* x;
  const Label* labels;  // what to report in place of each position, or null
  Element* values;
  Position* positions;
  Index* clamped;           // the ids as they lie, limited to [-1, limit]; or null
  const uint64* shortened;  // the true length of a lone row, or null
  Element* spare_values;
  Label* spare_labels;
  // With `kFused` each part has a copy of the next two. Otherwise they add to one, zero at first.
  Word* totals;         // [row, copy, pass, digit]
  uint32* live_passes;  // [row, copy]: a bit for each
  Word* progress;       // [row, step % 2, tile, digit]
  Turns* turns;         // [row]
  int64 length;
  int64 descending;
  int64 limit;
  int64 digit_bits;
  int64 passes;
  int64 tiles;         // of each row
  int64 parts;         // the blocks that count each row
  int64 keeps_values;  // whether the last step writes them
};

__forceinline__ int64 length_of(const Args& args) {
  return args.shortened ? *args.shortened : args.length;
}

__forceinline__ uint32 tiles_of(const Args& args) {
  return args.shortened ? (*args.shortened + kTileKeys - 1) / kTileKeys : args.tiles;
}

__forceinline__ uint32 copies_of(const Args& args) { return kFused ? args.parts : 1; }

template <class T>
__forceinline__ auto element_of(const Args& args, T value) {
  if constexpr (kLimited) {
    return min(Word(clamp<Index>(value, -1, args.limit)), Word(args.limit));
  } else {
    return value;
  }
}

__forceinline__ uint32 digit_of(const Args& args, Element element, int pass) {
  if constexpr (kLimited) {
    const int bits = args.digit_bits;
    return uint32(key_of(element) >> pass * bits) & ((1u << bits) - 1);
  }
  return byte_of(Direction<Element>(args.descending).key(element), pass);
}

extern "C" __global__ void __launch_bounds__(kThreads) count_digits(const Args args) {
  pdl_wait();
  constexpr int kBatch = 8;
  __shared__ uint32 counts[kMostPasses * kDigits], live;
  const int passes = kLimited ? args.passes : kMostPasses;
  const uint32 parts = args.parts, row = blockIdx.x / parts, part = blockIdx.x % parts;
  const Value* x = args.x + row * args.length;
  const int64 length = length_of(args), stride = int64(parts) * kThreads * kBatch;
  if (length == 0) return;
  const Element leader = element_of(args, x[0]);
  for (int i = threadIdx.x; i < passes * kDigits; i += kThreads) counts[i] = 0;
  if (threadIdx.x == 0) live = 0;
  if (threadIdx.x == 0 && part == 0) args.turns[row] = {};
  for (uint32 tile = part; threadIdx.x < kDigits && tile < tiles_of(args); tile += parts) {
    args.progress[(2 * args.tiles * row + tile) * kDigits + threadIdx.x] = 0;
  }
  __syncthreads();
  for (int64 first = part * kThreads * kBatch + threadIdx.x; first < length; first += stride) {
    const int left = min(length - first, int64(kThreads * kBatch));
    Value values[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
      values[i] = x[first + (i * kThreads < left ? i * kThreads : 0)];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (i * kThreads >= left) break;
      if constexpr (kLimited) {
        if (args.clamped)
          args.clamped[first + i * kThreads] = clamp<Index>(values[i], -1, args.limit);
      }
#pragma unroll
      for (int pass = 0; pass < kMostPasses; ++pass) {
        if (pass == passes) break;
        atomicAdd(&counts[pass * kDigits + digit_of(args, element_of(args, values[i]), pass)], 1u);
      }
    }
  }
  __syncthreads();
  const int64 copy = kFused ? blockIdx.x : row;
  for (int i = threadIdx.x; i < passes * kDigits; i += kThreads) {
    Word* total = args.totals + copy * passes * kDigits + i;
    if (kFused) *total = counts[i];
    if (!kFused && counts[i]) atomicAdd(total, Word(counts[i]));
    const bool varies = counts[i] && i % kDigits != digit_of(args, leader, i / kDigits);
    if (__any_sync(kFullMask, varies) && i % kWarp == 0) atomicOr(&live, 1u << i / kDigits);
  }
  __syncthreads();
  if (threadIdx.x == 0 && kFused) args.live_passes[copy] = live;
  if (threadIdx.x == 0 && !kFused) atomicOr(args.live_passes + copy, live);
}

// Where the elements with this thread's digit start in the row. The whole block calls it.
__forceinline__ Word digit_start(const Args& args, uint32 row, int pass) {
  __shared__ Word warp_totals[kWarps];
  constexpr int kBatch = kFused ? 32 : 1;
  const int stride = args.passes * kDigits, copies = copies_of(args);
  const Word* totals = args.totals + (int64(row) * copies * args.passes + pass) * kDigits;
  Word count = 0;
#pragma unroll 1
  for (int first = 0; first < copies && threadIdx.x < kDigits; first += kBatch) {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      count += first + i < copies ? totals[(first + i) * stride + threadIdx.x] : 0;
    }
  }
  return exclusive_sum(count, warp_totals);
}

// Where this thread's digit starts for the tile whose own `entry` that is. Only the first tile is
// told where it starts in the row, as `earlier`, and the others learn that with its counts.
__forceinline__ Word look_back(Word* entry, int tile, Word count, Word earlier) {
  for (int back = 1; back <= tile;) {
    Word seen[kWindow];
#pragma unroll
    for (int i = 0; i < kWindow; ++i) seen[i] = load_relaxed(entry - min(back + i, tile) * kDigits);
    bool open = true;  // whether the counts so far are all there, and of one tile each
#pragma unroll
    for (int i = 0; i < kWindow; ++i) {
      open &= seen[i] != 0;
      if (open) earlier += seen[i] % kTileAggregate<Word>;
      if (open) back = seen[i] & kInclusivePrefix<Word> ? tile + 1 : back + 1;
      open &= back <= tile;
    }
  }
  store_relaxed(entry, kInclusivePrefix<Word> | (earlier + count));
  return earlier;
}

// Where one step reads and writes one row.
struct Step {
  int pass;
  bool exists, is_first, is_last;
  const Element* values_in;
  const Label* labels_in;
  Element* values_out;
  Label* labels_out;

  __forceinline__ Step(const Args& args, uint32 row, uint32 live, int number) {
    for (int i = 0; i < number; ++i) live &= live - 1;
    pass = __ffs(live) - 1;
    exists = live;
    is_first = number == 0;
    is_last = __popc(live) == 1;
    const int64 origin = row * args.length;
    Element *values = args.values + origin, *spare_values = args.spare_values + origin;
    Label* labels = reinterpret_cast<Label*>(args.positions + origin);
    Label* spare_labels = args.spare_labels + origin;
    const bool to_outputs = __popc(live) % 2;
    values_in = to_outputs ? spare_values : values;
    values_out = to_outputs ? values : spare_values;
    labels_in = to_outputs ? spare_labels : labels;
    labels_out = to_outputs ? labels : spare_labels;
    if (is_first) labels_in = args.labels ? args.labels + origin : nullptr;
    if (is_first && !kLimited) values_in = reinterpret_cast<const Element*>(args.x) + origin;
  }
};

// Fills a thread's items from a tile of `size`. `read(slot)` gives one, and the others are `pad`.
template <class T, class Read>
__forceinline__ void load_items(T (&items)[kItems], int size, T pad, Read read) {
  const int first = first_slot();
  if (size == kTileKeys) {
#pragma unroll
    for (int i = 0; i < kItems; ++i) items[i] = read(first + i * kTeam);
  } else {
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const T item = read(min(first + i * kTeam, size - 1));
      items[i] = first + i * kTeam < size ? item : pad;
    }
  }
}

// Moves the tile that has this ticket. Tells whether the row takes more steps.
__forceinline__ bool move_tile(const Args& args, uint32 row, uint32 live, uint32 ticket) {
  __shared__ Index shifts[kDigits];  // from a place in the tile to one in the row
  Ranker& ranker = *reinterpret_cast<Ranker*>(dynamic_shared());
  Element* sorted = reinterpret_cast<Element*>(dynamic_shared());
  Label* sorted_labels = reinterpret_cast<Label*>(sorted + kTileKeys);
  const int thread = threadIdx.x;
  const uint32 tiles = tiles_of(args), number = ticket / tiles, tile = ticket % tiles;
  const Step step(args, row, live, number);
  if (!step.exists) return false;
  const Index begin = Index(tile) * kTileKeys;
  const int size = min(Index(length_of(args) - begin), Index(kTileKeys));
  // The first tile finds where digits start while it waits, for the step before or for its loads.
  const auto find_starts = [&] {
    const Word start = tile == 0 ? digit_start(args, row, step.pass) : 0;
    if (thread < kDigits) shifts[thread] = start;
  };
  const bool waits = kFused && !step.is_first;
  if (waits) {
    find_starts();
    if (thread == 0) {
      while (load_relaxed(&args.turns[row].finished) < number * tiles) continue;
      __threadfence();
    }
    __syncthreads();
  }

  Element elements[kItems];
  const Element pad = Direction<Element>(args.descending).last();
  if (kLimited && step.is_first) {
    const Value* x = args.x + row * args.length + begin;
    load_items(elements, size, pad, [&](int slot) { return element_of(args, x[slot]); });
  } else {
    load_items(elements, size, pad, [&](int slot) { return (step.values_in + begin)[slot]; });
  }

  if (!waits) find_starts();

  const bool owns_digit = thread < 1 << args.digit_bits;
  const auto entry_of = [&](uint32 number) {
    return args.progress + ((2 * int64(row) + number % 2) * args.tiles + tile) * kDigits + thread;
  };
  uint32 places[kItems];
  ranker.rank_in_team([&](int i) { return digit_of(args, elements[i], step.pass); }, places);
  const uint32 count = ranker.count_digit();
  Word* entry = entry_of(number);
  if (owns_digit && tile > 0) store_relaxed(entry, kTileAggregate<Word> | count);
  const uint32 start = ranker.rank_in_block(count, places);

  // Sorting the tile in shared memory first makes neighbouring threads write neighbouring places.
#pragma unroll
  for (int i = 0; i < kItems; ++i) sorted[places[i]] = elements[i];
  Label labels[kItems];
  if (kPositions && step.labels_in) {
    load_items(labels, size, Label(0), [&](int slot) { return (step.labels_in + begin)[slot]; });
  } else {
#pragma unroll
    for (int i = 0; i < kItems; ++i) labels[i] = begin + first_slot() + i * kTeam;
  }
  if (owns_digit) {
    shifts[thread] = look_back(entry, tile, count, shifts[thread]) - start;
    *entry_of(number + 1) = 0;
  }
#pragma unroll
  for (int i = 0; i < kPositions * kItems; ++i) sorted_labels[places[i]] = labels[i];
  __syncthreads();

  const auto write = [&](bool with_values, auto* labels_out) {
#pragma unroll 4
    for (int place = thread; place < size; place += kThreads) {
      const Element element = sorted[place];
      const Word to = shifts[digit_of(args, element, step.pass)] + place;
      if (with_values) step.values_out[to] = element;
      if constexpr (kPositions) labels_out[to] = sorted_labels[place];
    }
  };
  if (step.is_last) {
    write(args.keeps_values, reinterpret_cast<Position*>(step.labels_out));
  } else {
    write(true, step.labels_out);
  }
  return !step.is_last;
}

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks) sort_step(const Args args) {
  pdl_wait();
  __shared__ uint32 ticket;
  const uint32 row = blockIdx.x / uint32(args.tiles), copies = copies_of(args);
  if (args.shortened && blockIdx.x >= tiles_of(args)) return;
  Turns& turns = args.turns[row];
  if (threadIdx.x == 0) ticket = atomicAdd(&turns.taken, 1u);
  uint32 live = args.live_passes[row * copies];
  if constexpr (kFused) {
    for (uint32 copy = threadIdx.x % kWarp; copy < copies; copy += kWarp) {
      live |= args.live_passes[row * copies + copy];
    }
    live = warp_reduce(live, [](uint32 a, uint32 b) { return a | b; });
  }
  __syncthreads();
  while (move_tile(args, row, max(live, 1u), ticket) && kFused) {
    if (threadIdx.x == 0) ticket = atomicAdd(&turns.taken, 1u);
    __syncthreads();
    if (threadIdx.x == 0) {
      __threadfence();
      atomicAdd(&turns.finished, 1u);
    }
  }
}
