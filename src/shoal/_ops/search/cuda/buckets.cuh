// Partitions items into buckets, so that random accesses to a large array can go to shared memory,
// which holds the part of that array that one bucket needs.
//
// Only each tile is partitioned, within its own range of the array. That takes one pass, and no
// block waits for another. A later kernel then visits a bucket as one run of items in each tile.
//
// If the items have few distinct keys, or neighbors mostly share a bucket, direct accesses would
// hit the cache anyway. The host cannot know that, so it also launches the direct kernels, and one
// of the two sets exits at once.
#pragma once

#include "scan.cuh"
#include "search.cuh"

struct BucketArgs {
  uint16* run_starts;   // [tiles, buckets + 1]: where each bucket starts in each tile
  uint32* totals;       // the items in each bucket; zeroed, as are the next two
  uint32* tasks_taken;  // by `for_each_task`
  uint32* partitioned;  // whether the items were partitioned; null if that is not tried
  int64 tiles;
  int64 buckets;
  int64 task_items;  // a bucket with more items is shared among several blocks
};

constexpr int kMaxBuckets = 1024, kBucketsPerThread = kMaxBuckets / kThreads;

__forceinline__ bool is_partitioned(const BucketArgs& args) {
  return args.partitioned && *args.partitioned;
}

// Returns the first of the `count` neighbors that this thread samples. The stride is odd, so that
// the samples fall at different places in any rows that the items form.
__forceinline__ uint32 first_sampled(uint32 items, uint32 count) {
  return min((items / kThreads | 1) * threadIdx.x, items - count);
}

// The state of a block that partitions tiles. The whole block calls each method but `note_sample`.
struct Partitioner {
  struct Shared {
    uint32 counts[kMaxBuckets];  // The caller adds a tile's items to these.
    uint32 starts[kMaxBuckets];
    uint32 warp_totals[kThreads / kWarp], distinct;
  };
  const BucketArgs& args;
  Shared& shared;
  uint32 totals[kBucketsPerThread] = {};

  // This ends with a barrier.
  __forceinline__ Partitioner(const BucketArgs& args, Shared& shared) : args(args), shared(shared) {
    for (int at = threadIdx.x; at < kMaxBuckets; at += kThreads)
      shared.counts[at] = shared.starts[at] = 0;
    if (threadIdx.x == 0) shared.distinct = 0;
    __syncthreads();
  }

  // Notes the keys of two sampled neighbors that are in different buckets, in a bitmap of hashes.
  template <class Key>
  __forceinline__ void note_sample(const Key (&pair)[2]) const {
    for (const uint64 key : pair) {
      const uint32 hash = (key ^ key >> 32) * 0x9E3779B97F4A7C15 >> 48, bit = 1u << hash % 32;
      if (!(atomicOr(shared.starts + hash / 32 % kMaxBuckets, bit) & bit))
        atomicAdd(&shared.distinct, 1u);
    }
  }

  // Returns whether partitioning pays, which it does if 40% of the samples were noted and distinct.
  // Every block takes the same samples, and so reaches the same answer.
  __forceinline__ bool start(int samples_per_thread) const {
    __syncthreads();
    const bool pays = 5 * shared.distinct > 2 * samples_per_thread * kThreads;
    if (pays && blockIdx.x == 0 && threadIdx.x == 0) *args.partitioned = true;
    return pays;
  }

  // Turns a tile's counts into `starts`, publishes those, and clears the counts for the next tile.
  // Each run is padded to whole groups by calls of `pad(place)`. Later kernels see a group as one
  // item.
  template <int kGroup, class Pad>
  __forceinline__ void scan(uint32 tile, Pad pad) {
    __syncthreads();
    const int first = threadIdx.x * kBucketsPerThread, buckets = args.buckets;
    const auto groups = [&](int at) { return (shared.counts[at] + kGroup - 1) / kGroup; };
    uint32 own = 0;
    for (int i = 0; i < kBucketsPerThread; ++i) own += groups(first + i);
    uint32 start = exclusive_sum(own, shared.warp_totals);
    uint16* const published = args.run_starts + int64(tile) * (buckets + 1);
#pragma unroll
    for (int i = 0, at = first; i < kBucketsPerThread; ++i, ++at) {
      if (at >= buckets) break;
      published[at] = start;
      shared.starts[at] = start * kGroup;
      for (uint32 place = start * kGroup + shared.counts[at]; place % kGroup; ++place) pad(place);
      start += groups(at);
      totals[i] += groups(at);
      shared.counts[at] = 0;
    }
    if (threadIdx.x == kThreads - 1) published[buckets] = start;
    __syncthreads();
  }

  __forceinline__ void finish() const {
#pragma unroll
    for (int i = 0; i < kBucketsPerThread; ++i) {
      if (totals[i]) atomicAdd(args.totals + threadIdx.x * kBucketsPerThread + i, totals[i]);
    }
  }
};

// The runs of one bucket in the tiles `part`, `part + parts` and so on.
struct Task {
  uint32 bucket, part, parts;
};

// Calls `run(task)` for the tasks that this block takes. A barrier separates the calls, and each
// must contain one too, so that all threads read a ticket before the next is taken.
template <class Run>
__forceinline__ void for_each_task(const BucketArgs& args, Run run) {
  __shared__ uint32 ends[kMaxBuckets], warp_totals[kThreads / kWarp], ticket;
  const uint32 first = threadIdx.x * kBucketsPerThread, task_items = args.task_items;
  uint32 own = 0;
  for (int i = 0; i < kBucketsPerThread; ++i) {
    ends[first + i] = own += (args.totals[first + i] + task_items - 1) / task_items;
  }
  const uint32 earlier = exclusive_sum(own, warp_totals);
  for (int i = 0; i < kBucketsPerThread; ++i) ends[first + i] += earlier;
  __syncthreads();
  for (uint32 task = blockIdx.x; task < ends[kMaxBuckets - 1]; task = ticket) {
    const uint32 bucket = bisect(0, kMaxBuckets - 1, [&](int at) { return ends[at] > task; });
    const uint32 begin = bucket ? ends[bucket - 1] : 0;
    run(Task{bucket, task - begin, ends[bucket] - begin});
    if (threadIdx.x == 0) ticket = gridDim.x + atomicAdd(args.tasks_taken, 1u);
    __syncthreads();
  }
}

// Calls `visit(at, count)` for batches of a task's items, in tiles that are `tile_stride` apart.
// The first `count` of the positions `at` are valid. The whole block calls this. It has a barrier
// before the first visit, and one after the last.
template <int kBatch, class Visit>
__forceinline__ void for_each_batch(const BucketArgs& args, Task task, uint32 tile_stride,
                                    Visit visit) {
  constexpr int kWarps = kThreads / kWarp;
  __shared__ uint32 ends[kThreads], offsets[kThreads], warp_totals[kWarps];
  const uint32 tiles = args.tiles, lane = threadIdx.x % kWarp;
  for (uint32 first_tile = task.part; first_tile < tiles; first_tile += kThreads * task.parts) {
    // Each thread finds one run. The runs' items are numbered consecutively.
    const uint32 tile = first_tile + threadIdx.x * task.parts;
    const uint16* bounds = args.run_starts + tile * (args.buckets + 1) + task.bucket;
    const uint32 start = tile < tiles ? bounds[0] : 0;
    const uint32 length = tile < tiles ? bounds[1] - start : 0;
    const uint32 earlier = exclusive_sum(length, warp_totals);
    ends[threadIdx.x] = earlier + length;
    offsets[threadIdx.x] = tile * tile_stride + start - earlier;
    __syncthreads();
    // Each warp takes an equal range of those numbers, and its lanes walk through the runs.
    const uint32 total = ends[kThreads - 1];
    const uint32 share = (total + kThreads * kBatch - 1) / (kThreads * kBatch) * kWarp * kBatch;
    const uint32 begin = threadIdx.x / kWarp * share, end = min(begin + share, total);
    int run = bisect(0, kThreads - 1, [&](int at) { return ends[at] > begin; });
    uint32 run_end = ends[run];
#pragma unroll 1
    for (uint32 first = begin + lane; first < end + lane; first += kWarp * kBatch) {
      uint32 at[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const uint32 number = min(first + i * kWarp, end - 1);
        while (run_end <= number) run_end = ends[++run];
        at[i] = offsets[run] + number;
      }
      __syncwarp();  // The lanes' walks may have diverged.
      visit(at, int(end + kWarp - 1 - first) / kWarp);
    }
    __syncthreads();
  }
}
