// Counts samples into more bins than shared memory holds, without an atomic in global memory for
// each. The samples' bins are partitioned as `buckets.cuh` describes, and each bucket is then
// counted in shared memory.
//
// Groups of 32 adjacent bins are dealt out to the buckets, which evens out any smooth distribution.
#include "binning.cuh"
#include "vector.cuh"

constexpr int kTileItems = kThreads * kTileRows;
static_assert(kTileRows % kGroup == 0);
constexpr int kSamples = 8;  // for each thread, which makes as many as `count.cuh` has slots
constexpr uint32 kPadding = 0xFFFF;    // in place of a slot
using Group = Vector<uint16, kGroup>;  // the slots that a thread loads at once

// Returns the room for a tile, with the padding of each run.
__forceinline__ uint32 tile_stride(const Args& args) { return kTileItems + args.buckets * kGroup; }

// Maps a bin to its bucket and to its slot there, and back.
struct Deal {
  uint32 bits, mask;

  __forceinline__ explicit Deal(const Args& args)
      : bits(__ffs(args.buckets) - 1), mask(args.buckets - 1) {}
  // Each round of the deal starts at another bucket, or the columns of a 2-D histogram would align.
  __forceinline__ uint32 turn(uint32 round) const { return round * 0x9E3779B9u >> 22; }
  __forceinline__ uint32 bucket(uint32 bin) const {
    return (bin / kWarp + turn(bin / kWarp >> bits)) & mask;
  }
  __forceinline__ uint32 slot(uint32 bin) const {
    return (bin / kWarp >> bits) * kWarp + bin % kWarp;
  }
  __forceinline__ uint32 bin(uint32 bucket, uint32 slot) const {
    const uint32 round = slot / kWarp;
    return ((round << bits) + ((bucket - turn(round)) & mask)) * kWarp + slot % kWarp;
  }
};

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    partition_bins(const Args args) {
  pdl_wait();
  __shared__ Partitioner::Shared counters;
  Part part(args);
  const Deal deal(args);
  uint32* const entries = reinterpret_cast<uint32*>(dynamic_shared() + args.tree_bytes);
  uint16* const ordered = reinterpret_cast<uint16*>(entries + kTileItems);
  Partitioner partitioner(args, counters);
  const int thread = blockIdx.x * kThreads + threadIdx.x;
  for (int bin = thread; bin < args.total_bins; bin += gridDim.x * kThreads) args.output[bin] = 0;
  part.origin = first_sampled(args.length, kSamples);
#pragma unroll 1
  for (int first = 0; first < kSamples; first += 2) {
    uint32 pair[2];
    part.find(pair, [&](int i) { return first + i; });
    const bool is_far = deal.bucket(pair[0]) != deal.bucket(pair[1]);
    if (!__syncthreads_or(is_far)) return;
    if (is_far) partitioner.note_sample(pair);
  }
  if (!partitioner.start(kSamples)) return;

#pragma unroll 1
  for (uint32 tile = blockIdx.x; tile < args.tiles; tile += gridDim.x) {
    part.origin = tile * kTileItems;
    part.size = min(int(args.length - part.origin), kTileItems);
    // Count the samples of each bucket. A dropped or missing sample goes to any, as padding.
    const auto note = [&](int sample, uint32 bin, const void* = nullptr) {
      const uint32 bucket = deal.bucket(bin == kDropped ? sample * kWarp : bin);
      entries[sample] = (bin == kDropped ? kPadding : deal.slot(bin)) << 16 | bucket;
      atomicAdd(counters.counts + bucket, 1u);
    };
    part.for_each(note);
    for (int sample = part.size + threadIdx.x; sample < kTileItems; sample += kThreads)
      note(sample, kDropped);
    partitioner.scan<kGroup>(tile, [&](uint32 place) { ordered[place] = kPadding; });
    // Reorder the tile in shared memory, and write it.
#pragma unroll 2
    for (int first = threadIdx.x * kGroup; first < kTileItems; first += kThreads * kGroup) {
      const auto moved = Vector<uint32, kGroup>::load<true>(entries + first);
      uint32 places[kGroup];
      for (int i = 0; i < kGroup; ++i)
        places[i] = atomicAdd(counters.starts + moved.at[i] % kMaxBuckets, 1u);
      for (int i = 0; i < kGroup; ++i) ordered[places[i]] = moved.at[i] >> 16;
    }
    __syncthreads();
    Word128* const written =
        reinterpret_cast<Word128*>(args.partitioned_slots + tile * tile_stride(args));
    for (int at = threadIdx.x; at * 8 < counters.starts[deal.mask]; at += kThreads)
      store_word(written + at, reinterpret_cast<const Word128*>(ordered)[at]);
  }
  partitioner.finish();
}

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    count_buckets(const Args args) {
  pdl_wait();
  const Deal deal(args);
  uint32* const counts = reinterpret_cast<uint32*>(dynamic_shared());
  const int slots = args.slots;
  for (int slot = threadIdx.x; slot < slots; slot += kThreads) counts[slot] = 0;
  for_each_task(args, [&](Task task) {
    for_each_batch<kBatch>(
        args, task, tile_stride(args) / kGroup, [&](const uint32(&at)[kBatch], int count) {
          Group groups[kBatch];
#pragma unroll
          for (int i = 0; i < kBatch; ++i)
            groups[i] = Group::load<true>(args.partitioned_slots + at[i] * kGroup);
#pragma unroll
          for (int i = 0; i < kBatch; ++i) {
            for (const uint16 slot : groups[i].at) {
              if (i < count && slot < slots) atomicAdd(counts + slot, 1u);
            }
          }
        });
    // A block that has the whole bucket stores its zeros too, since whole sectors need no read.
    for (int slot = threadIdx.x; slot < slots; slot += kThreads) {
      const uint32 bin = deal.bin(task.bucket, slot), count = counts[slot];
      counts[slot] = 0;
      if (task.parts == 1 && bin < args.total_bins) args.output[bin] = count;
      if (task.parts > 1 && count) atomicAdd(args.output + bin, Total(count));
    }
  });
}
