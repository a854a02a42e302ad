// Sorts long rows by radix from the lowest digit up: Onesweep (Adinets and Merrill, 2022).
//
// One kernel counts the digits of every pass, and the next finds for each row which passes would
// move anything. A step then runs the next such pass, reading and writing each element once: a
// block ranks its tile, and learns where each digit goes by looking back at earlier tiles' counts.
// Steps alternate between the outputs and one spare copy, so that the last ends in the outputs.
//
// With `kLimited`, the values are ids, and any outside [0, limit) becomes `limit`.
#include "convert.cuh"
#include "order.cuh"
#include "rank.cuh"

using Word = Bits<Index>;
using Element = Either<kLimited, Word, Value>;
constexpr int kMostPasses = sizeof(Element);

struct Args {
  const Value* x;
  const Label* labels;  // what to report in place of each position, or null
  Element* values;
  Position* positions;
  const uint64* shortened;  // the true length of a lone row, or null
  Element* spare_values;
  Label* spare_labels;
  Word* totals;         // [row, pass, digit]: counts, and then where each digit starts
  uint32* live_passes;  // [row]: a bit for each
  Word* progress;       // [row, tile, digit], of this step
  Word* next_progress;
  uint32* tickets;  // [step]
  int64 length;
  int64 descending;
  int64 limit;
  int64 digit_bits;
  int64 passes;
  int64 parts;  // the blocks of this launch for each row
  int64 step;
  int64 keeps_values;  // whether the last step writes them
};

__forceinline__ int64 length_of(const Args& args) {
  return args.shortened ? *args.shortened : args.length;
}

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
  constexpr int kBatch = 8;
  __shared__ uint32 counts[kMostPasses * kDigits];
  const int passes = kLimited ? args.passes : kMostPasses;
  const uint32 parts = args.parts, row = blockIdx.x / parts;
  const Value* x = args.x + row * args.length;
  const int64 length = length_of(args), stride = int64(parts) * kThreads * kBatch;
  for (int i = threadIdx.x; i < passes * kDigits; i += kThreads) counts[i] = 0;
  __syncthreads();
  for (int64 first = blockIdx.x % parts * kThreads * kBatch + threadIdx.x; first < length;
       first += stride) {
    const int left = min(length - first, int64(kThreads * kBatch));
    Value values[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
      values[i] = x[first + (i * kThreads < left ? i * kThreads : 0)];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (i * kThreads >= left) break;
#pragma unroll
      for (int pass = 0; pass < kMostPasses; ++pass) {
        if (pass == passes) break;
        atomicAdd(&counts[pass * kDigits + digit_of(args, element_of(args, values[i]), pass)], 1u);
      }
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < passes * kDigits; i += kThreads) {
    if (counts[i]) atomicAdd(args.totals + row * args.passes * kDigits + i, Word(counts[i]));
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) plan_passes(const Args args) {
  await_earlier_kernel();
  __shared__ Word warp_totals[kWarps];
  Word* totals = args.totals + blockIdx.x * args.passes * kDigits + threadIdx.x;
  const Word length = length_of(args);
  Word counts[kMostPasses];
#pragma unroll
  for (int pass = 0; pass < kMostPasses; ++pass) {
    counts[pass] = pass < args.passes && threadIdx.x < kDigits ? totals[pass * kDigits] : 0;
  }
  uint32 live = 0;
#pragma unroll
  for (int pass = 0; pass < kMostPasses; ++pass) {
    if (pass == args.passes) break;
    const Word start = exclusive_sum(counts[pass], warp_totals);
    if (threadIdx.x < kDigits) totals[pass * kDigits] = start;
    if (!__syncthreads_or(counts[pass] == length)) live |= 1u << pass;
  }
  if (threadIdx.x == 0) args.live_passes[blockIdx.x] = max(live, 1u);
}

// How many elements of the row's earlier tiles have this thread's digit. `entry` is the tile's own.
__forceinline__ Word look_back(Word* entry, int tile, Word count) {
  Word earlier = 0;
  for (int back = 1; back <= tile;) {
    Word seen[kWindow];
#pragma unroll
    for (int i = 0; i < kWindow; ++i) seen[i] = load_fresh(entry - min(back + i, tile) * kDigits);
    bool open = true;  // whether the counts so far are all there, and of one tile each
#pragma unroll
    for (int i = 0; i < kWindow; ++i) {
      open &= seen[i] != 0;
      if (open) earlier += seen[i] % kInTile<Word>;
      if (open) back = seen[i] & kThroughTile<Word> ? tile + 1 : back + 1;
      open &= back <= tile;
    }
  }
  store_fresh(entry, kThroughTile<Word> | (earlier + count));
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

  __forceinline__ Step(const Args& args, uint32 row) {
    uint32 live = args.live_passes[row];
    for (int i = 0; i < args.step; ++i) live &= live - 1;
    pass = __ffs(live) - 1;
    exists = live;
    is_first = args.step == 0;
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

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks) sort_step(const Args args) {
  await_earlier_kernel();
  __shared__ Index shifts[kDigits];  // from a place in the tile to one in the row
  __shared__ uint32 ticket;
  Ranker& ranker = *reinterpret_cast<Ranker*>(dynamic_shared());
  Element* sorted = reinterpret_cast<Element*>(dynamic_shared());
  Label* sorted_labels = reinterpret_cast<Label*>(sorted + kTileKeys);
  const int thread = threadIdx.x;
  const Index length = length_of(args);
  if (args.shortened && int64(blockIdx.x) * kTileKeys >= length) return;

  // Tiles are taken in the order that blocks start, so a block waits only for running ones.
  if (thread == 0) ticket = atomicAdd(args.tickets + args.step, 1u);
  __syncthreads();
  const uint32 tiles = args.parts, row = ticket / tiles, tile = ticket % tiles;
  const Step step(args, row);
  if (!step.exists) return;
  const Index begin = Index(tile) * kTileKeys;
  const int size = min(length - begin, Index(kTileKeys));

  Element elements[kItems];
  const Element pad = Direction<Element>(args.descending).last();
  if (kLimited && step.is_first) {
    const Value* x = args.x + row * args.length + begin;
    load_items(elements, size, pad, [&](int slot) { return element_of(args, x[slot]); });
  } else {
    load_items(elements, size, pad, [&](int slot) { return (step.values_in + begin)[slot]; });
  }

  const bool owns_digit = thread < 1 << args.digit_bits;
  const int64 cell = int64(ticket) * kDigits + thread;
  uint32 places[kItems];
  ranker.rank_in_team([&](int i) { return digit_of(args, elements[i], step.pass); }, places);
  const uint32 count = ranker.count_digit();
  Word* entry = args.progress + cell;
  if (owns_digit && tile > 0) store_fresh(entry, kInTile<Word> | count);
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
    const Word digit_start = args.totals[(row * args.passes + step.pass) * kDigits + thread];
    shifts[thread] = digit_start + look_back(entry, tile, count) - start;
    args.next_progress[cell] = 0;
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
}
