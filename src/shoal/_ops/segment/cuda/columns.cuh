// Loads and stores one thread's columns of a row.
//
// They are usually adjacent. But a 32-byte vector takes two instructions, and each would then touch
// every cache line of the row. So with `kSplit`, the vectors of eight lanes are regrouped: their
// first halves are one line, and their second halves are the next.
#pragma once

#include "vector.cuh"

constexpr int kSplitLanes = 8, kPiece = kSplit ? kVector / 2 : kVector;

// Returns where a thread's columns start, given the `column` of its `ThreadMap`.
__forceinline__ int64 first_column(int64 column) {
  return kSplit ? column - uint32(column) % (kSplitLanes * kVector) / 2 : column;
}

template <class T>
struct Pieces {
  Vector<T, kPiece> at[kVector / kPiece];
};

template <bool kAligned, class T>
__forceinline__ Vector<T, kVector> load_columns(const T* from) {
  Pieces<T> pieces;
  for (int i = 0; i < kVector / kPiece; ++i) {
    pieces.at[i] = Vector<T, kPiece>::template load<kAligned>(from + i * kSplitLanes * kPiece);
  }
  return bit_cast<Vector<T, kVector>>(pieces);
}

template <class T>
__forceinline__ void store_columns(const Vector<T, kVector>& values, T* base, int64 offset) {
  const auto pieces = bit_cast<Pieces<T>>(values);
  for (int i = 0; i < kVector / kPiece; ++i) {
    pieces.at[i].store(base, offset + i * kSplitLanes * kPiece);
  }
}
