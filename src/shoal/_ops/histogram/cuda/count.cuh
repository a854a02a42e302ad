// A privatized histogram. Each block counts into slots in shared memory, and then adds those to the
// output by atomics. If the bins do not all fit, a sample of them gets slots, which catches the hot
// ones, and the others are counted in global memory.
//
// A small histogram is replicated, and the lanes of a warp use different replicas to avoid
// contention and bank conflicts. One that is larger than the L2 cache takes several passes over the
// samples, each for a range of its bins.
//
// If a bin has several sums, each of them has its own plane of slots.
#include "binning.cuh"
#include "slots.cuh"

using Private = Conditional<kWeighted, Total, uint32>;

// Returns whether most samples fall near their predecessor, so that their bins hit the cache. Every
// warp of every pass tests the same samples, and so reaches the same answer.
__forceinline__ bool is_ordered(Part& part) {
  const int first = part.size / kWarp * (threadIdx.x % kWarp);
  uint32 pair[2];
  part.find(pair, [&](int i) { return min(first + i, part.size - 1); });
  return 2 * __popc(__ballot_sync(kFullMask, (pair[0] ^ pair[1]) < kWarp)) > kWarp;
}

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks) count(const Args args) {
  pdl_wait();
  if (!kWhole && !kWeighted && is_partitioned(args)) return;
  Part part(args);
  const int count = args.slots, replicas = args.replicas, total_bins = args.total_bins;
  Private* sums = reinterpret_cast<Private*>(dynamic_shared() + args.tree_bytes);
  const int plane = count * replicas;
  const Slots<int> slots{reinterpret_cast<uint32*>(sums + count * kChannels), 1, count, kWhole};
  // Clear the slots.
  for (int i = threadIdx.x; i < plane; i += kThreads) {
    for (int c = 0; c < kChannels; ++c) sums[c * plane + i] = 0;
    if (!kWhole) slots.tags[i] = 0;
  }
  __syncthreads();
  uint32 span = args.pass_bins;
  if (!kWhole && span < uint32(total_bins) && is_ordered(part)) {
    if (args.first_bin) return;
    span = total_bins;  // the first pass counts all bins
  }
  const auto skips = [&](uint32 bin) {
    return kWhole ? bin == kDropped : bin - uint32(args.first_bin) >= span;
  };
  // Give slots to a sample of the bins.
  if (!kWhole && count) {
    for (int i = threadIdx.x; i < count; i += kThreads) {
      const int sample = min(slots.sampled(i, args.part_length), part.size - 1);
      uint32 bin[1];
      part.find(bin, [&](int) { return sample; });
      if (!skips(bin[0])) slots.offer(bin[0]);
    }
    __syncthreads();
  }

  Total* output = args.output + part.slice * args.total_bins * kChannels;
  Private* mine = sums + (threadIdx.x & (replicas - 1));
  const auto add = [&](int bin, const Private(&amounts)[kChannels]) {
    const int slot = slots.slot_of(bin);
    for (int c = 0; c < kChannels; ++c) {
      if (kWhole || slot >= 0) {
        atomicAdd(mine + c * plane + slot * replicas, amounts[c]);
      } else {
        atomicAdd(output + int64(bin) * kChannels + c, Total(amounts[c]));
      }
    }
  };
  // Count. Floats are added by compare-and-swap, so a thread first sums each run of one bin.
  int current = -1;
  Private sum[kChannels] = {};
  part.for_each([&](int sample, uint32 bin, const Weight(&weight)[kComponents]) {
    if (skips(bin)) return;
    const int next = part.slice_of(sample) * total_bins + bin;
    if (!kWeighted) return add(next, {1});
    if (next != current && current >= 0) add(current, sum);
    const Terms<Private> terms(weight);
    for (int c = 0; c < kChannels; ++c)
      sum[c] = next == current ? sum[c] + terms.of[c] : terms.of[c];
    current = next;
  });
  if (current >= 0) add(current, sum);

  // Each thread sums up to `kWarp` replicas of a slot, and flushes them to the output.
  __syncthreads();
  const int run = min(replicas, kWarp), runs = kWeighted ? replicas / run : 1;
  for (int at = threadIdx.x; at < count * runs; at += kThreads) {
    const int slot = at >> (__ffs(runs) - 1);
    for (int c = 0; c < kChannels; ++c) {
      Private total = 0;
      for (int i = 0; i < run; ++i) total += sums[c * plane + at * run + ((at + i) & (run - 1))];
      if (total != 0) atomicAdd(output + int64(slots.index_of(slot)) * kChannels + c, Total(total));
    }
  }
}
