// Pads the outputs past the `count` results that were found. The whole grid calls it.
#pragma once

#include "types.cuh"

__forceinline__ void pad_outputs(const Args& args, int64 count, int64 width) {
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
