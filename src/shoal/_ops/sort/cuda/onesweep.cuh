// Sorts slices of one length by Onesweep. `count_digits` builds the histograms, and `sort_pass`
// runs the steps of `sweep.cuh`.
//
// Blocks take tiles by ticket, step after step, so a block only waits for blocks that are running.
// Each step is a launch or, with `kFused`, a block takes tickets until it reaches the last step.
//
// With `kBuckets`, these kernels skip the slices that `bucket_counts.cuh` has marked. With
// `kLoops`, a block also takes many tiles in one step, as `tile_loop.cuh` describes.
#include "tile_loop.cuh"

struct Args : LoopArgs {};

// Builds the histogram of every pass in shared memory, and resets the state of the first step.
extern "C" __global__ void __launch_bounds__(kThreads) count_digits(const Args args) {
  pdl_wait();
  constexpr int kBatch = 8;
  __shared__ uint32 counts[kMaxPasses * kDigits], active;
  const int passes = kSortsIds ? args.passes : kMaxPasses;
  const uint32 parts = args.parts, slice = blockIdx.x / parts, part = blockIdx.x % parts;
  const Value* x = args.x + slice * args.length;
  const int64 length = length_of(args), stride = int64(parts) * kThreads * kBatch;
  if (length == 0) return;
  const Element head = element_of(args, x[0]);
  for (int i = threadIdx.x; i < passes * kDigits; i += kThreads) counts[i] = 0;
  if (threadIdx.x == 0) active = 0;
  if (threadIdx.x == 0 && part == 0) args.tickets[slice] = {};
#pragma unroll 1
  for (uint32 tile = part; threadIdx.x < kDigits && tile < tiles_of(args); tile += parts) {
    args.status[(2 * args.tiles * slice + tile) * kDigits + threadIdx.x] = 0;
  }
  if (kBuckets && load_relaxed(args.active_passes + slice) & kBucketed) return;
  __syncthreads();
#pragma unroll 1
  for (int64 first = part * kThreads * kBatch + threadIdx.x; first < length; first += stride) {
    const int left = min(length - first, int64(kThreads * kBatch));
    Value values[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
      values[i] = x[first + (i * kThreads < left ? i * kThreads : 0)];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (i * kThreads >= left) break;
      if constexpr (kSortsIds) {
        if (args.clamped)
          args.clamped[first + i * kThreads] = clamp<Index>(values[i], -1, args.limit);
      }
#pragma unroll
      for (int pass = 0; pass < kMaxPasses; ++pass) {
        if (pass == passes) break;
        atomicAdd(&counts[pass * kDigits + digit_of(args, element_of(args, values[i]), pass)], 1u);
      }
    }
  }
  __syncthreads();
  // Publish the counts. A pass is active if some digit differs from that of the first element.
  const int64 copy = kFused ? blockIdx.x : slice;
  for (int i = threadIdx.x; i < passes * kDigits; i += kThreads) {
    Count* total = args.histogram + copy * passes * kDigits + i;
    if (kFused) *total = counts[i];
    if (!kFused && counts[i]) atomicAdd(total, Count(counts[i]));
    const bool varies = counts[i] && i % kDigits != digit_of(args, head, i / kDigits);
    if (__any_sync(kFullMask, varies) && i % kWarp == 0) atomicOr(&active, 1u << i / kDigits);
  }
  __syncthreads();
  if (threadIdx.x == 0 && kFused) args.active_passes[copy] = active;
  if (threadIdx.x == 0 && !kFused) atomicOr(args.active_passes + copy, active);
  if (threadIdx.x == 0 && kLoops && max(active, 1u) & ~load_relaxed(args.all_active)) {
    atomicOr(args.all_active, max(active, 1u));
  }
}

// Sorts one tile in one step or, with `kFused`, in each step.
__forceinline__ void sort_own_tile(const Args& args) {
  __shared__ uint32 ticket;
  const uint32 slice = blockIdx.x / uint32(args.tiles), copies = copies_of(args);
  if (args.device_length && blockIdx.x >= tiles_of(args)) return;
  Tickets& tickets = args.tickets[slice];
  const uint32 taken = threadIdx.x == 0 ? atomicAdd(&tickets.taken, 1u) : 0;
  uint32 active = args.active_passes[slice * copies];
  if (kBuckets && active & kBucketed) return;
  if (threadIdx.x == 0) ticket = taken;
  if constexpr (kFused) {
    for (uint32 copy = threadIdx.x % kWarp; copy < copies; copy += kWarp) {
      active |= args.active_passes[slice * copies + copy];
    }
    active = warp_reduce(active, [](uint32 a, uint32 b) { return a | b; });
  }
  __syncthreads();
  const auto own_index = [](Index index) { return index; };
  while (sort_tile<false>(args, slice, max(active, 1u), ticket, own_index) && kFused) {
    if (threadIdx.x == 0) ticket = atomicAdd(&tickets.taken, 1u);
    __syncthreads();
    if (threadIdx.x == 0) {
      __threadfence();
      atomicAdd(&tickets.finished, 1u);
    }
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm) sort_pass(const Args args) {
  pdl_wait();
  if constexpr (kLoops) {
    sort_tiles(args, 0, [](uint32, const TaskTaker& taker) { return taker; });
  } else {
    sort_own_tile(args);
  }
}
