// Takes elements from the given indices of an axis or, with `kIsPut`, puts them there.
//
// Each thread issues all its loads before its first store, so that they are in flight together.
#include "types.cuh"

struct Args {
  const Value* source;
  const GivenIndex* indices;
  Value* target;
  int64 count;   // batch * k * width: the number of elements to copy
  int64 k;       // indices per batch entry
  int64 width;   // elements per index
  int64 length;  // of the indexed axis
};

extern "C" __global__ void __launch_bounds__(kThreads) take_or_put(const Args args) {
  using Offset = Bits<Index>;
  const Offset first = Offset(blockIdx.x) * kThreads * kItems + threadIdx.x, width = args.width;
  int64 indexed[kItems];  // the offset in the indexed array, or -1 if the index is out of range
  Value values[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const Offset at = min(first + i * kThreads, Offset(args.count - 1));
    const Offset entry = width == 1 ? at : at / width;
    const uint64 index = args.indices[entry];
    const uint64 indexed_entry = entry / Offset(args.k) * args.length + index;
    indexed[i] = index < uint64(args.length) ? indexed_entry * width + (at - entry * width) : -1;
    if (kIsPut) values[i] = args.source[at];
  }
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (!kIsPut) values[i] = indexed[i] < 0 ? 0 : args.source[indexed[i]];
  }
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const Offset at = first + i * kThreads;
    const int64 to = kIsPut ? indexed[i] : at;
    if (at < args.count && to >= 0) args.target[to] = values[i];
  }
}
