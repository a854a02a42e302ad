// Adds each sample, or its weight, to its cell: in the block's own slots as far as they go.
//
// A small table has several replicas, among which the lanes of a warp are shared out, so that they
// meet neither in a cell nor in a bank.
#include "binning.cuh"
#include "slots.cuh"

using Own = Either<kWeighted, float64, uint32>;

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
  if (!kWhole && count) {
    for (int i = threadIdx.x; i < count; i += kThreads) {
      const int sample = min(slots.sampled(i, args.part_length), part.size - 1);
      uint32 cell[1];
      part.find(cell, [&](int) { return sample; });
      if (cell[0] != kDropped) slots.offer(cell[0]);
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
  part.visit([&](int sample, uint32 cell, float64 weight) {
    if (cell == kDropped) return;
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
    if (total != 0) atomicAdd(table + slots.place_of(slot), Total(total));
  }
}
