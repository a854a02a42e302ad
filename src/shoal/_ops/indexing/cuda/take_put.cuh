// Takes elements from the given indices of an axis or, with `kIsPut`, puts them there.
//
// Elements move in vectors of up to 16 bytes. Each thread issues all its loads before its first
// store, so that they are in flight together.
#include "vector.cuh"

struct Args {
  const Value* source;
  const GivenIndex* indices;
  Value* target;
  int64 count;   // batch * k * width: the number of vectors to copy
  int64 k;       // indices per batch entry
  int64 width;   // vectors per index
  int64 length;  // of the indexed axis
  int64 fill;    // what an index that is out of range takes
};

extern "C" __global__ void __launch_bounds__(kThreads) take_or_put(const Args args) {
  pdl_wait();
  using Values = Vector<Value, kVector>;
  using Offset = Bits<Index>;
  const Offset first = Offset(blockIdx.x) * kThreads * kItems + threadIdx.x, width = args.width;
  int64 indexed[kItems];  // the offset in the indexed array, or -1 if the index is out of range
  int64 from[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const Offset at = min(first + i * kThreads, Offset(args.count - 1));
    const Offset entry = width == 1 ? at : at / width;
    const uint64 index = args.indices[entry];
    const uint64 indexed_entry = entry / Offset(args.k) * args.length + index;
    indexed[i] = index < uint64(args.length) ? indexed_entry * width + (at - entry * width) : -1;
    from[i] = (kIsPut ? int64(at) : max(indexed[i], int64(0))) * kVector;
  }
  Values values[kItems];
  if (kIsPut || args.length) Values::load_batch(values, args.source, from);
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const Offset at = first + i * kThreads;
    const int64 to = kIsPut ? indexed[i] : at;
    if (indexed[i] < 0) values[i] = Values::all(from_argument<Value>(args.fill));
    if (at < args.count && to >= 0) values[i].store(args.target, to * kVector);
  }
}
