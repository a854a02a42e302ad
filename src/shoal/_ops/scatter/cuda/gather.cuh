// Gathers one element for each index. With `args.slots`, a block first stages its slices of the
// target in shared memory, where a random read does not cost a whole sector.
#include "intrinsics.cuh"
#include "slices.cuh"

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    gather_elements(const Args args) {
  pdl_wait();
  const Slice slice(args);
  const Element* elements = args.target + slice.starts[kTarget];
  int64 step = args.steps[kTarget];
  if (args.slots) {
    Element* copy = reinterpret_cast<Element*>(dynamic_shared()) + slice.number;
    const int count = slice.is_active() ? args.slots : 0;
#pragma unroll 8
    for (int idx = slice.thread; idx < count; idx += args.slice_threads) {
      copy[idx * args.block_slices] = elements[idx * step];
    }
    __syncthreads();
    elements = copy, step = args.block_slices;
  }
  slice.for_each([&](Index position) { return slice.index_at(position); },
                 [&](Index idx) { return idx < 0 ? Element{} : elements[idx * step]; },
                 [&](Index position, Element element) { slice.value(position) = element; });
}
