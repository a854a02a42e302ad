// Sorts the slices that `short_segments.cuh` has listed. The host cannot know how many there are,
// so each kernel has as many blocks as are resident, and those loop over a list.
//
// One block sorts a medium slice in shared memory. The long slices all share one Onesweep, whose
// steps run in one launch: blocks take the tiles by ticket, step after step, and a tile waits only
// for the earlier steps of its own slice. Step 0 builds the histograms.
#include "args.cuh"
#include "block_sort.cuh"
#include "sweep.cuh"

struct Args : OrderArgs {
  Value* sweep_values;  // `values`, or room for them if those are not wanted
  Value* spare_values;
  Payload* spare_payloads;
  Count* status;  // [tile, 2, digit]
};

struct SweepState {
  Count histogram[kMaxPasses * kDigits];
  // A bit for each active pass, above the count of finished tiles in all steps. One load reads
  // both.
  uint64 progress;
};

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm) sort_medium(const Args args) {
  pdl_wait();
  const Index* order = order_of(args);
  const uint32 count = args.list_sizes->medium_slices;
#pragma unroll 1
  for (uint32 number = blockIdx.x; number < count; number += gridDim.x) {
    const Slice slice = args.medium_slices[number];
    const int64 origin = origin_of(args, slice);
    const auto write = [&](int rank, uint32 index, const Value& value) {
      if (args.values) args.values[origin + rank] = value;
      args.indices[origin + rank] = row_at(order, slice.start + index);
    };
    sort_in_block(columns_of(args, order), args.width * args.num_rows, origin, slice.length,
                  (slice.length + kThreads - 1) / kThreads, Direction<Value>(args.descending),
                  write);
    __syncthreads();
  }
}

__forceinline__ uint32 tiles_of(const Slice& slice) {
  return (slice.length + kTileKeys - 1) / kTileKeys;
}

// Returns the arguments with which `sweep.cuh` sorts the slice of this tile alone.
__forceinline__ SweepArgs sweep_of(const Args& args, const Tile& tile) {
  const int64 origin = origin_of(args, tile.slice);
  SweepArgs sweep{};
  sweep.x = columns_of(args, order_of(args)) + origin;
  sweep.values = args.sweep_values + origin;
  sweep.indices = args.indices + origin;
  sweep.spare_values = args.spare_values + origin;
  sweep.spare_payloads = args.spare_payloads + origin;
  sweep.histogram = state_of<SweepState>(args, tile).histogram;
  sweep.status = args.status + int64(tile.first_tile) * 2 * kDigits;
  sweep.length = tile.slice.length;
  sweep.descending = args.descending;
  sweep.digit_bits = kDigitBits;
  sweep.passes = kMaxPasses;
  sweep.tiles = tiles_of(tile.slice);
  sweep.writes_values = args.values != nullptr;
  return sweep;
}

// Adds a tile to the histograms of all passes, and resets its status for the first of them.
__forceinline__ void count_tile(const SweepArgs& sweep, uint32 tile, SweepState& state) {
  uint32* counts = reinterpret_cast<uint32*>(dynamic_shared());
  const Value *x = sweep.x + int64(tile) * kTileKeys, head = sweep.x[0];
  const int size = min(sweep.length - int64(tile) * kTileKeys, int64(kTileKeys));
  const Direction<Value> direction(sweep.descending);
  Value values[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) values[i] = x[min(int(threadIdx.x) + i * kThreads, size - 1)];
  for (int i = threadIdx.x; i < kMaxPasses * kDigits; i += kThreads) counts[i] = 0;
  if (threadIdx.x < kDigits) sweep.status[int64(tile) * kDigits + threadIdx.x] = 0;
  __syncthreads();
  Key varying = 0;
  for_each_item((size + kThreads - 1 - threadIdx.x) / kThreads, [&](int i) {
    const Key key = direction.key(values[i]);
    varying |= key ^ direction.key(head);
#pragma unroll
    for (int pass = 0; pass < kMaxPasses; ++pass) {
      atomicAdd(&counts[pass * kDigits + byte_of(key, pass)], 1u);
    }
  });
  __syncthreads();
  for (int i = threadIdx.x; i < kMaxPasses * kDigits; i += kThreads) {
    if (counts[i]) atomicAdd(&state.histogram[i], Count(counts[i]));
  }
  varying = warp_reduce(varying, [](Key a, Key b) { return a | b; });
  const int lane = threadIdx.x % kWarp;
  const uint64 active = __ballot_sync(kFullMask, lane < kMaxPasses && byte_of(varying, lane));
  if (lane == 0 && (active << 32 & ~load_relaxed(&state.progress))) {
    atomicOr(&state.progress, active << 32);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, kSweepBlocksPerSm)
    sort_long(const Args args) {
  pdl_wait();
  __shared__ struct {
    Tile tile;
    uint32 step, number, active;  // `number` counts within the slice
  } task;
  const uint32 tiles = args.list_sizes->tiles();
  if (blockIdx.x >= tiles) return;
  const auto take = [&] { return threadIdx.x ? 0 : atomicAdd(&args.list_sizes->tickets, 1u); };
#pragma unroll 1
  for (uint32 ticket = take();;) {
    const Tile tile = threadIdx.x ? Tile{} : args.tiles[ticket % tiles];
    __syncthreads();  // The block's last tile has been reported, so it can wait for that too.
    if (threadIdx.x == 0) {
      const uint32 step = ticket / tiles;
      const SweepState& state = state_of<SweepState>(args, tile);
      uint64 progress = 0;
      if (step > 0 && step <= kMaxPasses) {
        while (uint32(progress) < step * tiles_of(tile.slice))
          progress = load_relaxed(&state.progress);
        __threadfence();
      }
      task = {tile, step, ticket % tiles - tile.first_tile, max(uint32(progress >> 32), 1u)};
    }
    __syncthreads();
    if (task.step > kMaxPasses) return;
    const SweepArgs sweep = sweep_of(args, task.tile);
    if (task.step == 0) {
      count_tile(sweep, task.number, state_of<SweepState>(args, task.tile));
    } else {
      const Index* order = order_of(args);
      const auto row_of = [&](Index index) {
        const Slice& slice = task.tile.slice;
        return order ? order[slice.start + min(index, slice.length - 1)] : slice.start + index;
      };
      sort_tile<true>(sweep, 0, task.active, (task.step - 1) * sweep.tiles + task.number, row_of);
    }
    // The second warp reports this tile while the first prepares the next.
    uint64* progress = &state_of<SweepState>(args, task.tile).progress;
    ticket = take();
    __syncthreads();
    if (threadIdx.x == kWarp) {
      __threadfence();
      atomicAdd(progress, uint64(1));
    }
  }
}
