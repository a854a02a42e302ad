// The arguments that `hashed.cuh` and `runs.cuh` share: the outputs of `Unique` in `op.py`.
#pragma once

#include "types.cuh"

struct Outputs {
  Value* values;
  OutIndex* counter;
  OutIndex* inverse;  // may be null, as may the next two
  OutIndex* counts;
  OutIndex* first;
  int64 length;  // the number of items
  int64 size;
  int64 padded;
  int64 fill;
};

// Pads the outputs past the `count` results that were found. The whole grid calls it.
__forceinline__ void pad_outputs(const Outputs& args, int64 count, int64 width) {
  if (!args.padded) return;
  const int64 thread = int64(blockIdx.x) * kThreads + threadIdx.x, stride = gridDim.x * kThreads;
  for (int64 at = count * width + thread; at < args.size * width; at += stride) {
    args.values[at] = from_argument<Value>(args.fill);
  }
  for (int64 rank = count + thread; rank < args.size; rank += stride) {
    if (args.counts) args.counts[rank] = 0;
    if (args.first) args.first[rank] = args.length;
  }
}
