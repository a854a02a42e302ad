// Scatters by atomics into a target of at least 32 bits, with privatization in shared memory.
//
// A block has a slot for every element of its slices if they fit. Otherwise it samples its indices
// and gives slots to those, which catches the hot ones. Other updates go straight to global memory.
#include "accumulate.cuh"
#include "slots.cuh"

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    accumulate(const Args args) {
  pdl_wait();
  using Tag = Slots<Index>::Tag;
  const Slice slice(args);
  const auto add_to_target = [&](Index idx, Element value) {
    atomic_combine<false>(&slice.target(idx), value);
  };

  // Clear the slots. Their accumulators and then their tags are laid out like the threads.
  const int count = args.slots, total_slots = count * args.block_slices;
  const int step = args.across ? args.block_slices : 1;
  const int first = slice.number * (args.across ? 1 : count);
  const Accumulators accumulators(total_slots);
  Tag* tags = static_cast<Tag*>(accumulators.end());
  const Slots<Index> slots{tags + first, step, count, count == args.dim_size};
  if (count) {
    for (int i = threadIdx.x; i < total_slots; i += kThreads) {
      accumulators.start(i, identity<Local>());
      if (!slots.whole) tags[i] = 0;
    }
    __syncthreads();
  }
  // Give slots to a sample of the indices.
  if (count && !slots.whole) {
    for (int i = slice.thread; i < count; i += args.slice_threads) {
      const Index position = slice.begin + slots.sampled(i, min(args.part_length, args.length));
      const Index idx = position < slice.end ? slice.index_at(position) : -1;
      if (idx >= 0) slots.offer(idx);
    }
    __syncthreads();
  }

  // Accumulate each run of updates in its slot, or in the target if it has none.
  for_each_run(slice, [&](Index idx, Local total, Index) {
    const int slot = slots.slot_of(idx);
    if (slot < 0) return add_to_target(idx, total);
    accumulators.combine(first + slot * step, total);
  });

  // Flush the slots to the target.
  if (!count) return;
  __syncthreads();
  for (int slot = slice.thread; slice.is_active() && slot < count; slot += args.slice_threads) {
    const Element value = accumulators.total<Element>(first + slot * step);
    if (value != identity<Element>()) add_to_target(slots.index_of(slot), value);
  }
}

// Sets each indexed element to the identity, for a scatter without `include_self`. Reading it first
// saves most of the stores to a hot element.
extern "C" __global__ void __launch_bounds__(kThreads) reset(const Args args) {
  pdl_wait();
  const Slice slice(args);
  const auto unless_reset = [&](Index idx) {
    const Element current = idx < 0 ? identity<Element>() : slice.target(idx);
    const auto bits = [](Element element) { return bit_cast<Bits<Element>>(element); };
    return bits(current) == bits(identity<Element>()) ? -1 : idx;
  };
  const auto store = [&](Index, Index idx) {
    if (idx >= 0) slice.target(idx) = identity<Element>();
  };
  slice.for_each([&](Index position) { return slice.index_at(position); }, unless_reset, store);
}
