// An order-preserving map from a slice's values to buckets of about equal size.
//
// It is a piecewise linear estimate of the distribution function. The pieces are the cells of a
// grid that is logarithmic in the distance from a pivot, so it suits heavy tails and outliers too.
#pragma once

#include "distance.cuh"

// The flag of a slice that is sorted by buckets, among the bits of its active passes. It stands for
// a last pass, which sorts within the buckets.
constexpr uint32 kBucketed = 1u << 31;

// Each side of the pivot has 64 powers of two, of 16 cells each.
constexpr int kCells = 2048, kCellShift = 19;
constexpr uint32 kGridPoints = kCells << kCellShift;

struct alignas(16) Grid {
  Value pivot;
  Scale scale;  // a power of two, so that fusing its product with a sum changes nothing

  // Returns the point of the grid at which a value lies. NaN is the greatest value.
  template <class T>
  __forceinline__ uint32 locate(T value, bool descending) const {
    constexpr uint32 kOne = 0x3F800000, kMiddle = kGridPoints / 2;
    const float32 offset = distance(value, T(pivot)) * scale;
    const uint32 point =
        min(bit_cast<uint32>(absolute(offset) + 1) - (kOne - kMiddle), kGridPoints - 1);
    return (offset < 0) != descending ? kGridPoints - 1 - point : point;
  }
};

struct BucketMap {
  Grid grid;
  // Each cell's first position, above its number of positions less one. Both count in 2^16.
  uint32 cells[kCells];

  // The leading bits of a position are its bucket.
  __forceinline__ uint32 position(uint32 point) const {
    const uint32 cell = cells[point >> kCellShift], fraction = uint16(point >> (kCellShift - 16));
    return cell + uint16(cell) * fraction;
  }
};

// Starts the block's copy of a map to shared memory. `cp_async_wait_all` completes it.
__forceinline__ void stage_map(BucketMap* to, const BucketMap* from) {
#pragma unroll 1
  for (int i = threadIdx.x; i < sizeof(BucketMap) / sizeof(Word128); i += kThreads) {
    cp_async(reinterpret_cast<Word128*>(to) + i, reinterpret_cast<const Word128*>(from) + i);
  }
}
