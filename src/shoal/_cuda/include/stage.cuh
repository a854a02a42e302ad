// Copies a range of global memory to shared memory, 16 bytes at a time whatever its alignment.
#pragma once

#include "intrinsics.cuh"

// Starts the block's copy of `count` elements, and gives the address of the first. The copy takes
// up to 31 bytes more than they do, from `free`, which it advances. It may be read once every
// thread has called `await_copies` and met a barrier.
template <class T>
__forceinline__ const T* stage(uint8*& free, const T* from, int count) {
  constexpr int kPerQuad = sizeof(Quad) / sizeof(T);
  // The copy keeps the source's position within 16 bytes, so that their quads line up.
  const int skew = reinterpret_cast<uint64>(from) % sizeof(Quad) / sizeof(T);
  T* to = reinterpret_cast<T*>(free) + skew;
  free += (skew + count + kPerQuad - 1) / kPerQuad * sizeof(Quad);

  const int thread = threadIdx.x;
  const int before = min(count, (kPerQuad - skew) % kPerQuad);
  const int quads = (count - before) / kPerQuad;
  for (int i = thread; i < quads; i += kThreads) {
    start_copy(reinterpret_cast<Quad*>(to + before) + i,
               reinterpret_cast<const Quad*>(from + before) + i);
  }
  const int loose = thread < before ? thread : thread + quads * kPerQuad;
  if (loose < count) to[loose] = from[loose];
  return to;
}
