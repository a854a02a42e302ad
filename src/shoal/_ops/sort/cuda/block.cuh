// Sorts a row that fits shared memory, one block to a row, by radix from the lowest digit up.
//
// The row stays where it was staged. What moves is one word for each element: two digits of its
// key, and its position, by which the next two are fetched. Digits that never vary are skipped.
#include "sort_keys.cuh"
#include "rank.cuh"
#include "stage.cuh"

using Key = KeyOf<Value>;

struct Args {
  const Value* x;
  const Label* labels;  // what to report in place of each position, or null
  Value* values;        // or null, as the next may be
  Position* positions;
  int64 batch;
  int64 length;
  int64 descending;
};

// The bits in which some keys of the row differ.
__forceinline__ Key varying_bits(const Value* row, int length) {
  __shared__ Key of_warp[kWarps];
  const Key first = key_of(row[0]);
  Key varying = 0;
#pragma unroll 4
  for (int i = threadIdx.x; i < length; i += kThreads) varying |= key_of(row[i]) ^ first;
  varying = warp_reduce(varying, [](Key a, Key b) { return a | b; });
  if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = varying;
  __syncthreads();
  for (int warp = 0; warp < kWarps; ++warp) varying |= of_warp[warp];
  return varying;
}

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks) sort_rows(const Args args) {
  pdl_wait();
  const int length = args.length, first = first_slot();
  const int64 origin = blockIdx.x * args.length;
  const Direction<Value> direction(args.descending);
  Ranker& ranker = *reinterpret_cast<Ranker*>(dynamic_shared());
  uint32* sorted = reinterpret_cast<uint32*>(dynamic_shared());
  uint8* free = dynamic_shared() + max(int(sizeof(Ranker)), kTileKeys * int(sizeof(uint32)));
  Value* row = stage(free, args.x, args.batch * length, origin, origin + length);
  cp_async_wait_all();
  __syncthreads();
  for (int i = length + threadIdx.x; i < kTileKeys; i += kThreads) row[i] = direction.last();

  uint32 words[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) words[i] = first + i * kTeam;
  Key varying = max(varying_bits(row, length), Key(1));
#pragma unroll 1
  for (int pass = 0, held = -2;; ++pass) {
    const bool skipped = varying % kDigits == 0;
    varying /= kDigits;
    if (skipped) continue;
    if (pass > held + 1) {
      held = pass;
#pragma unroll
      for (uint32& word : words) {
        word = __byte_perm(word, direction.key(row[word & 0xFFFF]) >> pass * kDigitBits, 0x5410);
      }
    }
    uint32 places[kItems];
    ranker.rank_in_team([&](int i) { return byte_of(words[i], 2 + pass - held); }, places);
    ranker.rank_in_block(ranker.count_digit(), places);
#pragma unroll
    for (int i = 0; i < kItems; ++i) sorted[places[i]] = words[i];
    __syncthreads();
    if (varying == 0) break;
#pragma unroll
    for (int i = 0; i < kItems; ++i) words[i] = sorted[first + i * kTeam];
    __syncthreads();
  }

#pragma unroll 4
  for (int place = threadIdx.x; place < length; place += kThreads) {
    const uint32 source = sorted[place] & 0xFFFF;
    if (args.values) args.values[origin + place] = row[source];
    if (!args.positions) continue;
    args.positions[origin + place] = args.labels ? args.labels[origin + source] : source;
  }
}
