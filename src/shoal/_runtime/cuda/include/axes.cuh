// Converts a flat index to an offset in each of several strided arrays.
#pragma once

#include "types.cuh"

// `axes` comes from `pack_axes`. It holds a size and then each array's stride, from the innermost
// axis to the outermost. The outermost has the size 0, and needs no division.
template <int kArrays, int kWords>
__forceinline__ void locate(const int64 (&axes)[kWords], uint64 number, int64 (&offsets)[kArrays]) {
  for (int64& offset : offsets) offset = 0;
#pragma unroll 1
  for (int axis = 0; number; axis += 1 + kArrays) {
    const uint64 size = axes[axis], rest = size ? number / size : 0;
    for (int i = 0; i < kArrays; ++i)
      offsets[i] += int64(number - rest * size) * axes[axis + 1 + i];
    number = rest;
  }
}
