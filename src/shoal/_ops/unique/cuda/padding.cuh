// Fills the places past the `count` classes that were found. The whole grid calls it.
#pragma once

#include "types.cuh"

__forceinline__ void pad_outputs(const Args& args, int64 count, int64 width) {
  if (!args.padded) return;
  const int64 thread = int64(blockIdx.x) * kThreads + threadIdx.x, step = gridDim.x * kThreads;
  for (int64 cell = count * width + thread; cell < args.size * width; cell += step) {
    args.values[cell] = from_argument<Value>(args.fill);
  }
  for (int64 place = count + thread; place < args.size; place += step) {
    if (args.counts) args.counts[place] = 0;
    if (args.first) args.first[place] = args.length;
  }
}
