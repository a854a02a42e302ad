// Copies a range of global memory to shared memory, 16 bytes at a time whatever its alignment.
#pragma once

#include "intrinsics.cuh"

// Starts the block's copy of the elements [begin, end) of an array of `size`, and gives the address
// of the first. The copy takes up to 31 bytes more than they do, from `free`, which it advances. It
// may be read once every thread has called `cp_async_wait_all` and met a barrier.
template <class T>
__forceinline__ T* stage(uint8*& free, const T* array, int64 size, int64 begin, int64 end) {
  constexpr int kPerQuad = sizeof(Word128) / sizeof(T);
  // Whole quads are copied, with a few neighbouring elements, unless those lie outside the array.
  const int skew = reinterpret_cast<uint64>(array + begin) % sizeof(Word128) / sizeof(T);
  const int count = skew + (end - begin), quads = (count + kPerQuad - 1) / kPerQuad;
  const T* from = array + (begin - skew);
  T* to = reinterpret_cast<T*>(free);
  free += quads * sizeof(Word128);
  if (begin >= skew && begin - skew + quads * kPerQuad <= size) {
#pragma unroll 1
    for (int i = threadIdx.x; i < quads; i += kThreads) {
      cp_async(reinterpret_cast<Word128*>(to) + i, reinterpret_cast<const Word128*>(from) + i);
    }
  } else {
#pragma unroll 8
    for (int i = skew + threadIdx.x; i < count; i += kThreads) to[i] = from[i];
  }
  return to + skew;
}
