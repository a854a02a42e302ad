// An LSD radix sort of slices that fit in shared memory, with one block per slice.
//
// The slice stays where it was loaded. Only a 32-bit pair moves for each element: two digits of its
// key, and its index, by which the next two digits are fetched. A digit that is the same in all
// keys gets no pass.
#include "rank.cuh"
#include "slice_args.cuh"
#include "sort_keys.cuh"
#include "stage.cuh"

using Key = KeyOf<Value>;

// Returns a mask of the bits that are not the same in all keys of the slice.
__forceinline__ Key varying_bits(const Value* slice, int length) {
  __shared__ Key per_warp[kWarps];
  const Key first = key_of(slice[0]);
  Key varying = 0;
#pragma unroll 4
  for (int i = threadIdx.x; i < length; i += kThreads) varying |= key_of(slice[i]) ^ first;
  varying = warp_reduce(varying, [](Key a, Key b) { return a | b; });
  if (threadIdx.x % kWarp == 0) per_warp[threadIdx.x / kWarp] = varying;
  __syncthreads();
  for (int warp = 0; warp < kWarps; ++warp) varying |= per_warp[warp];
  return varying;
}

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm) block_sort(const Args args) {
  pdl_wait();
  const int length = args.length, first = first_slot();
  const int64 origin = blockIdx.x * args.length;
  const Direction<Value> direction(args.descending);
  Ranker& ranker = *reinterpret_cast<Ranker*>(dynamic_shared());
  uint32* sorted = reinterpret_cast<uint32*>(dynamic_shared());
  uint8* free = dynamic_shared() + max(int(sizeof(Ranker)), kTileKeys * int(sizeof(uint32)));
  Value* slice = stage(free, args.x, args.num_slices * length, origin, origin + length);
  cp_async_wait_all();
  __syncthreads();
  for (int i = length + threadIdx.x; i < kTileKeys; i += kThreads) slice[i] = direction.last();

  uint32 pairs[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) pairs[i] = first + i * kHalfWarp;
  Key varying = max(varying_bits(slice, length), Key(1));
#pragma unroll 1
  for (int pass = 0, fetched = -2;; ++pass) {
    const bool skipped = varying % kDigits == 0;
    varying /= kDigits;
    if (skipped) continue;
    if (pass > fetched + 1) {  // The pairs hold only the digits `fetched` and `fetched + 1`.
      fetched = pass;
#pragma unroll
      for (uint32& pair : pairs) {
        pair = __byte_perm(pair, direction.key(slice[pair & 0xFFFF]) >> pass * kDigitBits, 0x5410);
      }
    }
    // Rank by this digit, and exchange the pairs through shared memory.
    uint32 ranks[kItems];
    ranker.rank_in_half_warp([&](int i) { return byte_of(pairs[i], 2 + pass - fetched); }, ranks);
    ranker.rank_in_block(ranker.count_digit(), ranks);
#pragma unroll
    for (int i = 0; i < kItems; ++i) sorted[ranks[i]] = pairs[i];
    __syncthreads();
    if (varying == 0) break;
#pragma unroll
    for (int i = 0; i < kItems; ++i) pairs[i] = sorted[first + i * kHalfWarp];
    __syncthreads();
  }

  // Gather the outputs by the sorted indices.
#pragma unroll 4
  for (int rank = threadIdx.x; rank < length; rank += kThreads) {
    const uint32 source = sorted[rank] & 0xFFFF;
    if (args.values) args.values[origin + rank] = slice[source];
    if (!args.indices) continue;
    args.indices[origin + rank] = args.payloads ? args.payloads[origin + source] : source;
  }
}
