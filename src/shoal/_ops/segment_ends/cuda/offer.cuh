// The atomic by which rows compete to be the first or the last. Its result does not depend on their
// order.
#pragma once

#include "intrinsics.cuh"

// Any row replaces -1, which is the least signed integer here and the greatest unsigned one.
__forceinline__ bool replaces(Index row, Index end, bool last) {
  return last ? row > end : Bits<Index>(row) < Bits<Index>(end);
}

// Returns the row that was there before.
__forceinline__ Index offer_row(Index* end, Index row, bool last) {
  if (last) return atomicMax(end, row);
  return atomicMin(reinterpret_cast<Bits<Index>*>(end), Bits<Index>(row));
}
