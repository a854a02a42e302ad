// Searches a long sequence for many queries, without random accesses to global memory. The sequence
// is cut into buckets, and the queries are partitioned by bucket, as `buckets.cuh` describes.
//
// 1. `partition_queries` finds each query's bucket in a tree of the buckets' last keys.
// 2. `search_buckets` builds a tree of one bucket, and replaces each of its queries by the bound.
// 3. `restore_order` moves the bounds back to the places of their queries.
#include "slice.cuh"
#include "stage.cuh"
#include "tree.cuh"

constexpr int kTileItems = kThreads * kItems;
constexpr uint32 kBeyond = 1 << 15;  // a flag in `places`; see `query_key`
static_assert(kTileItems <= kBeyond);

// If the keys fit, each tile of them lies at the start of the same tile of the output.
constexpr bool kInOutput = sizeof(Key) <= sizeof(Position);
constexpr uint32 kTileStride = kTileItems * (kInOutput ? sizeof(Position) / sizeof(Key) : 1);

__forceinline__ Key* partitioned_keys(const Args& args) {
  return kInOutput ? reinterpret_cast<Key*>(args.output) : args.spare_keys;
}

__forceinline__ int tile_length(const Args& args, uint32 tile) {
  return min(int(args.count - tile * kTileItems), kTileItems);
}

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    partition_queries(const Args args) {
  pdl_wait();
  __shared__ Partitioner::Shared counters;
  const Slice slice(args, 0);
  const uint32 last_bucket = args.buckets - 1, tiles = args.tiles;
  const Tree<Key> tree{reinterpret_cast<Key*>(dynamic_shared()), 64 - __clzll(last_bucket)};
  Key* const ordered = tree.nodes + kMaxBuckets;
  tree.build(last_bucket, ~Key(0),
             [&](int at) { return slice.key((at + 1 << args.bucket_bits) - 1); });
  bool beyond;
  const Query* const pair = args.queries + first_sampled(args.count, 2);
  const Key pair_keys[] = {query_key(pair[0], beyond), query_key(pair[1], beyond)};
  Partitioner partitioner(args, counters);
  uint32 pair_buckets[2];
  tree.count(pair_keys, pair_buckets, precedes);
  if (pair_buckets[0] != pair_buckets[1]) partitioner.note_sample(pair_keys);
  if (!partitioner.start(2)) return;

  Query ahead[kItems];
  const auto load = [&](uint32 tile) {
    const int left = tile < tiles ? tile_length(args, tile) - threadIdx.x : 0;
    const Query* queries = args.queries + tile * kTileItems + threadIdx.x;
#pragma unroll
    for (int i = 0; i < kItems; ++i)
      ahead[i] = i * kThreads < left ? queries[i * kThreads] : Query{};
  };
  load(blockIdx.x);
#pragma unroll 1
  for (uint32 tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    // Find each query's bucket, and its rank in that bucket's run.
    const int left = tile_length(args, tile) - threadIdx.x;
    Key keys[kItems];
    uint32 found[kItems], flags = 0;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      keys[i] = query_key(ahead[i], beyond);
      flags |= beyond << i;
    }
    tree.count(keys, found, precedes);
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      found[i] = min(found[i], last_bucket);
      if (i * kThreads < left) found[i] += atomicAdd(counters.counts + found[i], 1u) * kMaxBuckets;
    }
    partitioner.scan<1>(tile, [](uint32) {});
    // Reorder the tile in shared memory, and write it while the next one loads.
    uint16* const places = args.places + tile * kTileItems + threadIdx.x;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const uint32 place = counters.starts[found[i] % kMaxBuckets] + found[i] / kMaxBuckets;
      if (i * kThreads >= left) continue;
      ordered[place] = keys[i];
      places[i * kThreads] = place + (flags >> i & 1) * kBeyond;
    }
    load(tile + gridDim.x);
    __syncthreads();
    Key* const written = partitioned_keys(args) + tile * kTileStride + threadIdx.x;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (i * kThreads < left) written[i * kThreads] = ordered[i * kThreads + threadIdx.x];
    }
  }
  partitioner.finish();
}

// If a bucket is too long for the tree, that holds the last of every `stride` elements.
extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    search_buckets(const Args args) {
  pdl_wait();
  const Slice slice(args, 0);
  const Tree<Key> tree{reinterpret_cast<Key*>(dynamic_shared()), int(args.top_levels)};
  const int stride = 1 << (args.bucket_bits - args.top_levels), end = slice.length - 1;
  const Key last = slice.key(end);
  Key* const entries = partitioned_keys(args);
  for_each_task(args, [&](Task task) {
    const int first = task.bucket << args.bucket_bits;
    tree.build(min((end - first) / stride, (1 << tree.levels) - 1), ~Key(0),
               [&](int at) { return slice.key(first + (at + 1) * stride - 1); });
    for_each_batch<kBatch>(args, task, kTileStride, [&](const uint32(&at)[kBatch], int count) {
      Key keys[kBatch];
      uint32 found[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) keys[i] = i < count ? entries[at[i]] : 0;
      tree.count(keys, found, precedes);
      for (uint32& bound : found) bound = first + bound * stride;
#pragma unroll 1
      for (int step = stride / 2; step > 0; step /= 2) {
#pragma unroll
        for (int i = 0; i < kBatch; ++i)
          found[i] += precedes(slice.key(min(int(found[i]) + step - 1, end)), keys[i]) ? step : 0;
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (i < count) entries[at[i]] = precedes(last, keys[i]) ? end + 1 : min(int(found[i]), end);
      }
    });
  });
}

extern "C" __global__ void __launch_bounds__(kThreads, 2 * kResidentBlocks)
    restore_order(const Args args) {
  pdl_wait();
  if (!is_partitioned(args)) return;
  const Slice slice(args, 0);
  for (uint32 tile = blockIdx.x; tile < args.tiles; tile += gridDim.x) {
    const int length = tile_length(args, tile), left = length - threadIdx.x;
    const uint32 first = tile * kTileItems + threadIdx.x;
    uint8* free = dynamic_shared();
    const Key* bounds = stage(free, partitioned_keys(args) + tile * kTileStride, length, 0, length);
    const uint16* const from = args.places + first;
    uint32 places[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) places[i] = i * kThreads < left ? from[i * kThreads] : 0;
    cp_async_wait_all();
    __syncthreads();
    Position* const output = args.output + first;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (i * kThreads >= left) continue;
      const bool beyond = kRounds && places[i] >= kBeyond;
      output[i * kThreads] = slice.position(bounds[places[i] % kBeyond], beyond);
    }
    __syncthreads();
  }
}
