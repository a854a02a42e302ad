// Copies a range of global memory to shared memory, 16 bytes at a time whatever its alignment.
#pragma once

#include "intrinsics.cuh"

// Starts the block's copy of elements [begin, end) of an array of `size`, and returns the address
// of the first. It takes their size plus up to 31 bytes from `free`, and advances `free`. Before
// the copy is read, every thread must call `cp_async_wait_all` and pass a barrier.
template <class T>
__forceinline__ T* stage(uint8*& free, const T* array, int64 size, int64 begin, int64 end) {
  constexpr int kPerWord = sizeof(Word128) / sizeof(T);
  // Copy aligned 16-byte words, with a few extra elements, unless those are outside the array.
  const int skew = reinterpret_cast<uint64>(array + begin) % sizeof(Word128) / sizeof(T);
  const int count = skew + (end - begin), words = (count + kPerWord - 1) / kPerWord;
  const T* from = array + (begin - skew);
  T* to = reinterpret_cast<T*>(free);
  free += words * sizeof(Word128);
  if (begin >= skew && begin - skew + words * kPerWord <= size) {
#pragma unroll 1
    for (int i = threadIdx.x; i < words; i += kThreads) {
      cp_async(reinterpret_cast<Word128*>(to) + i, reinterpret_cast<const Word128*>(from) + i);
    }
  } else {
#pragma unroll 8
    for (int i = skew + threadIdx.x; i < count; i += kThreads) to[i] = from[i];
  }
  return to + skew;
}
