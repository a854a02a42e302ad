// Adds each sample, or its weight, to its cell: in the block's own slots as far as they go.
//
// A small table has several replicas, among which the lanes of a warp are shared out, so that they
// meet neither in a cell nor in a bank. One that outgrows the cache takes several passes over the
// samples, each for a range of its cells.
#include "binning.cuh"
#include "slots.cuh"

using Own = Conditional<kWeighted, Total, uint32>;

// Whether most samples fall near the one before, so that they find their cells in the cache. Every
// warp of every pass looks at the same ones.
__forceinline__ bool is_ordered(Part& part) {
  const int first = part.size / kWarp * (threadIdx.x % kWarp);
  uint32 pair[2];
  part.find(pair, [&](int i) { return min(first + i, part.size - 1); });
  return 2 * __popc(__ballot_sync(kFullMask, (pair[0] ^ pair[1]) < kWarp)) > kWarp;
}

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks) count(const Args args) {
  Part part(args);
  const int count = args.slots, replicas = args.replicas, cells = args.cells;
  Own* own = reinterpret_cast<Own*>(dynamic_shared() + args.tree_bytes);
  const Slots<int> slots{reinterpret_cast<uint32*>(own + count), 1, count, kWhole};
  for (int i = threadIdx.x; i < count * replicas; i += kThreads) {
    own[i] = 0;
    if (!kWhole) slots.tags[i] = 0;
  }
  __syncthreads();
  uint32 span = args.pass_cells;
  if (!kWhole && span < uint32(cells) && is_ordered(part)) {
    if (args.first_cell) return;
    span = cells;  // the first pass takes them all
  }
  const auto skips = [&](uint32 cell) {
    return kWhole ? cell == kDropped : cell - uint32(args.first_cell) >= span;
  };
  if (!kWhole && count) {
    for (int i = threadIdx.x; i < count; i += kThreads) {
      const int sample = min(slots.sampled(i, args.part_length), part.size - 1);
      uint32 cell[1];
      part.find(cell, [&](int) { return sample; });
      if (!skips(cell[0])) slots.offer(cell[0]);
    }
    __syncthreads();
  }

  Total* table = args.output + part.row * args.cells;
  Own* mine = own + (threadIdx.x & (replicas - 1));
  const auto add = [&](int place, Own amount) {
    const int slot = slots.slot_of(place);
    if (kWhole || slot >= 0) {
      atomicAdd(mine + slot * replicas, amount);
    } else {
      atomicAdd(table + place, Total(amount));
    }
  };
  // Floats are added by compare-and-swap, so a thread adds up its own run of one cell first.
  int place = -1;
  Own sum = 0;
  part.visit([&](int sample, uint32 cell, Own weight) {
    if (skips(cell)) return;
    const int next = part.row_of(sample) * cells + cell;
    if (!kWeighted) return add(next, 1);
    if (next != place && place >= 0) add(place, sum);
    sum = next == place ? sum + weight : weight;
    place = next;
  });
  if (place >= 0) add(place, sum);

  __syncthreads();
  for (int slot = threadIdx.x; slot < count; slot += kThreads) {
    Own total = 0;
    for (int i = 0; i < replicas; ++i)
      total += own[slot * replicas + ((slot + i) & (replicas - 1))];
    if (total != 0) atomicAdd(table + slots.index_of(slot), Total(total));
  }
}
