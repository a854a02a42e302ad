// Scatters in one pass. Each block takes whole slices, and accumulates them in shared memory.
//
// The target holds `Value`s and is only read. The result goes to `args.aux`, which has the same
// strides and may be the target itself.
#include "accumulate.cuh"

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    scatter_slices(const Args args) {
  pdl_wait();
  // Clear the accumulators and any counts after them. Both are laid out like the threads.
  const Slice slice(args);
  const int dim_size = args.dim_size, total_slots = dim_size * args.block_slices;
  const int step = args.across ? args.block_slices : 1;
  const int first = slice.number * (args.across ? 1 : dim_size);
  const bool counted = kOp == Op::mean || !args.include_self;
  const Accumulators accumulators(total_slots);
  auto* counts = static_cast<Bits<Index>*>(accumulators.end());
  // Only adding -0.0 leaves every float unchanged, so -0.0 also marks a sum without effect.
  const Local start = kIsFloat<Wide> && kAdds && args.include_self ? Wide(-0.0) : identity<Wide>();
  for (int i = threadIdx.x; i < total_slots; i += kThreads) {
    accumulators.start(i, start);
    if (counted) counts[i] = 0;
  }
  __syncthreads();

  // Accumulate the updates.
  counts += first;
  for_each_run(slice, [&](Index idx, Local total, Index count) {
    accumulators.combine(first + idx * step, total);
    if (counted) atomicAdd(counts + idx * step, Bits<Index>(count));
  });
  __syncthreads();

  // Combine each accumulator with its element of the target, and write the result.
  const Value* target = reinterpret_cast<const Value*>(args.target);
  Slice whole = slice;
  whole.end = slice.is_active() ? dim_size : 0;
  const auto load = [&](Index idx) { return target[slice.at(kTarget, idx)]; };
  whole.for_each(load, [&](Index idx, Value value) {
    Local total = accumulators.total<Local>(first + idx * step);
    const Bits<Index> count =
        counted ? counts[idx * step] : bit_cast<Bits<Local>>(total) != bit_cast<Bits<Local>>(start);
    if (args.include_self) total = combine<Local>(widen(value), total);
    Wide result(total);
    if constexpr (kOp == Op::mean) result /= Wide(count + args.include_self);
    if (!count && args.aux == target) return;
    static_cast<Value*>(args.aux)[slice.at(kTarget, idx)] = count ? narrow<Value>(result) : value;
  });
}
