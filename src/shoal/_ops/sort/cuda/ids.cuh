// Sorts ids below a limit, stably, with their positions. Any other id counts as the limit.
//
// This is Onesweep (Adinets and Merrill, 2022), a radix sort from the lowest digit up. One kernel
// counts the digits of every pass. A pass then reads and writes each key once: a block ranks its
// tile, and learns where each digit's keys go by looking back at the counts of earlier tiles.
#include "convert.cuh"
#include "rank.cuh"

using Word = Bits<Index>;

struct Args {
  const Id* ids;
  const Word* keys_in;  // what passes after the first read in place of `ids`
  const Index* order_in;
  Word* keys_out;
  Index* order_out;
  Word* totals;    // [pass, digit]
  Word* progress;  // [tile, digit], of this pass
  Word* ticket;    // of this pass
  int64 count;
  int64 limit;
  int64 digit_bits;
  int64 passes;
  int64 pass;
};

constexpr int kTileKeys = kThreads * kItems;
// An entry of `progress` is zero, or a count marked as that of one tile or of all tiles so far.
constexpr Word kThroughTile = kSignBit<Word>, kInTile = kThroughTile / 2;

__forceinline__ Word key_of(const Args& args, Id id) {
  return min(Word(clamp<Index>(id, -1, args.limit)), Word(args.limit));
}

__forceinline__ uint32 digit_of(const Args& args, Word key, int pass) {
  const int bits = args.digit_bits;
  return uint32(key >> pass * bits) & ((1u << bits) - 1);
}

extern "C" __global__ void __launch_bounds__(kThreads) count_digits(const Args args) {
  __shared__ uint32 counts[sizeof(Word) * kDigits];
  const int passes = args.passes;
  for (int i = threadIdx.x; i < passes * kDigits; i += kThreads) counts[i] = 0;
  __syncthreads();
  const int64 stride = int64(gridDim.x) * kTileKeys;
  for (int64 first = int64(blockIdx.x) * kTileKeys + threadIdx.x; first < args.count;
       first += stride) {
    const int left = min(args.count - first, int64(kTileKeys));
    Id ids[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i)
      ids[i] = i * kThreads < left ? args.ids[first + i * kThreads] : 0;
    for (int pass = 0; pass < passes; ++pass) {
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        const uint32 digit = digit_of(args, key_of(args, ids[i]), pass);
        if (i * kThreads < left) atomicAdd(&counts[pass * kDigits + digit], 1u);
      }
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < passes * kDigits; i += kThreads) {
    if (counts[i]) atomicAdd(args.totals + i, Word(counts[i]));
  }
}

// How many keys of earlier tiles have this thread's digit. `entry` is the tile's own.
__forceinline__ Word look_back(volatile Word* entry, Index tile, Word count) {
  Word earlier = 0;
  for (volatile Word* other = entry; tile > 0;) {
    other -= kDigits;
    Word seen = *other;
    while (seen == 0) seen = *other;
    earlier += seen % kInTile;
    if (seen & kThroughTile) break;
  }
  *entry = kThroughTile | (earlier + count);
  return earlier;
}

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks) sort_pass(const Args args) {
  struct Tile {
    Word keys[kTileKeys];
    Index order[kTileKeys];
  };
  __shared__ union {
    Ranker ranker;
    Tile sorted;
  } shared;
  __shared__ Word warp_totals[kWarps];
  __shared__ Index shifts[kDigits];  // from a place in the tile to one in the output
  __shared__ Index ticket;
  const int thread = threadIdx.x, pass = args.pass;
  const bool owns_digit = thread < 1 << args.digit_bits;

  // Tiles are taken in the order that blocks start, so a block waits only for running ones.
  if (thread == 0) ticket = atomicAdd(args.ticket, Word(1));
  const Word total = owns_digit ? args.totals[pass * kDigits + thread] : 0;
  const Word digit_start = exclusive_sum(total, warp_totals);
  const Index tile = ticket, begin = tile * kTileKeys;
  const int size = min(args.count - begin, int64(kTileKeys));

  // The padding of the last tile has the greatest digit, so it stays behind every key.
  const int first = thread / kWarp * kWarp * kItems + thread % kWarp;
  Word keys[kItems];
  if (pass == 0) {
#pragma unroll
    for (int i = 0; i < kItems; ++i)
      keys[i] = key_of(args, args.ids[begin + min(first + i * kWarp, size - 1)]);
  } else {
#pragma unroll
    for (int i = 0; i < kItems; ++i)
      keys[i] = args.keys_in[begin + min(first + i * kWarp, size - 1)];
  }
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (first + i * kWarp >= size) keys[i] = ~Word(0);
  }

  const auto digit = [&](int i) { return digit_of(args, keys[i], pass); };
  uint32 places[kItems];
  shared.ranker.rank_in_warp(digit, places);
  const uint32 count = shared.ranker.count_digit();
  volatile Word* entry = args.progress + int64(tile) * kDigits + thread;
  if (owns_digit && tile > 0) *entry = kInTile | count;
  const uint32 start = shared.ranker.rank_in_block(digit, count, places);
  __syncthreads();

  // Sorting the tile in shared memory first makes neighbouring threads write neighbouring keys.
#pragma unroll
  for (int i = 0; i < kItems; ++i) shared.sorted.keys[places[i]] = keys[i];
  Index order[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    order[i] = begin + min(first + i * kWarp, size - 1);
    if (pass > 0) order[i] = args.order_in[order[i]];
  }
  if (owns_digit) shifts[thread] = digit_start + look_back(entry, tile, count) - start;
#pragma unroll
  for (int i = 0; i < kItems; ++i) shared.sorted.order[places[i]] = order[i];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const int place = i * kThreads + thread;
    if (place >= size) break;
    const Word key = shared.sorted.keys[place];
    const Index to = shifts[digit_of(args, key, pass)] + place;
    args.keys_out[to] = key;
    args.order_out[to] = shared.sorted.order[place];
  }
}
