// A counting sort of a few ids in one launch. Any id outside [0, limit) becomes `limit`.
//
// Every block builds the histogram of all the ids in shared memory, so blocks never communicate,
// but it writes only its own tile. It counts the ids before the tile first. It then counts the tile
// one warp at a time, which ranks each id among its equals. Last, it counts the rest and scans.
#include "id_key.cuh"
#include "starts.cuh"

struct Args {
  const Value* x;
  OutIndex* clamped;  // the ids in input order, clamped to [-1, limit]; may be null
  OutIndex* values;
  OutIndex* indices;
  int64 length;
  int64 limit;
  int64 tile_length;  // at most kThreads
};

// Counts the ids [begin, end) with the whole block. Slots past `end` go to a spare bin, which is
// cheaper than a branch.
__forceinline__ void count_ids(const Args& args, uint32* counts, int begin, int end) {
  const uint32 limit = args.limit;
  const auto count = [&](auto is_present) {
    const Value* own = args.x + begin + threadIdx.x;
    Value ids[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) ids[i] = is_present(i) ? own[i * kThreads] : 0;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      atomicAdd(counts + (is_present(i) ? id_key(ids[i], limit) : limit + 1), 1u);
    }
  };
#pragma unroll 2
  for (; end - begin >= kItems * kThreads; begin += kItems * kThreads) {
    count([](int) { return true; });
  }
  const int left = end - begin - threadIdx.x;
  if (left > 0) count([&](int i) { return i * kThreads < left; });
  __syncthreads();
}

extern "C" __global__ void __launch_bounds__(kThreads) counting_sort(const Args args) {
  pdl_wait();
  uint32* counts = reinterpret_cast<uint32*>(dynamic_shared());
  const int thread = threadIdx.x, length = args.length, limit = args.limit;
  const int begin = blockIdx.x * args.tile_length, end = min(begin + int(args.tile_length), length);
  const int at = begin + thread;
  const Value id = args.x[min(at, end - 1)];
  for (int bin = thread; bin <= limit; bin += kThreads) counts[bin] = 0;
  __syncthreads();
  count_ids(args, counts, 0, begin);

  const int bin = at < end ? int(id_key(id, limit)) : -1;
  const uint32 peers = __match_any_sync(kFullMask, bin), earlier_peers = count_lower_lanes(peers);
  const int turn = at < end && !earlier_peers ? thread / kWarp : -1;
  uint32 earlier = 0;
#pragma unroll 1
  for (int warp = 0; warp * kWarp < end - begin; ++warp) {
    if (warp == turn) earlier = atomicAdd(counts + bin, uint32(__popc(peers)));
    __syncthreads();
  }
  const uint32 rank = __shfl_sync(kFullMask, earlier, __ffs(peers) - 1) + earlier_peers;

  count_ids(args, counts, end, length);
  find_starts(counts, limit + 1);
  if (at >= end) return;
  args.values[counts[bin] + rank] = bin;
  args.indices[counts[bin] + rank] = at;
  if (args.clamped) args.clamped[at] = clamp<OutIndex>(id, -1, limit);
}
