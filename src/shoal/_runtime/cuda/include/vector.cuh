// Vectorized loads and stores of adjacent elements by one thread.
#pragma once

#include "intrinsics.cuh"

template <class Word>
__forceinline__ void store_word(Word* to, Word word) {
  *to = word;
}

template <class T, int kCount>
struct Vector {
  static constexpr int kBytes = sizeof(T) * kCount;
  // One instruction moves the largest power of two that divides the size, up to 16 bytes.
  static constexpr int kWordBytes = kBytes & -kBytes;
  using Word = Conditional<kWordBytes >= 16, Word128, Bits<uint8[kWordBytes]>>;
  struct Words {
    Word at[kBytes / sizeof(Word)];
  };

  T at[kCount];

  static __forceinline__ bool is_aligned(const T* address) {
    return sizeof(Word) == sizeof(T) || reinterpret_cast<uint64>(address) % sizeof(Word) == 0;
  }

  template <bool kAligned>
  static __forceinline__ Vector load(const T* from) {
    if constexpr (kAligned) return bit_cast<Vector>(Words(*reinterpret_cast<const Words*>(from)));
    Vector vector;
    for (int i = 0; i < kCount; ++i) vector.at[i] = from[i];
    return vector;
  }

  // Loads a vector from each `base + offsets[i]`, with all the loads in flight together. The
  // offsets are multiples of `kCount`.
  template <int kLoads>
  static __forceinline__ void load_batch(Vector (&into)[kLoads], const T* base,
                                         const int64 (&offsets)[kLoads]) {
    if (is_aligned(base)) {
      for (int i = 0; i < kLoads; ++i) into[i] = load<true>(base + offsets[i]);
    } else {
      for (int i = 0; i < kLoads; ++i) into[i] = load<false>(base + offsets[i]);
    }
  }

  static __forceinline__ Vector all(T value) {
    Vector vector;
    for (int i = 0; i < kCount; ++i) vector.at[i] = value;
    return vector;
  }

  __forceinline__ void store_aligned(T* address) const {
    auto* to = reinterpret_cast<Word*>(address);
    const Words words = bit_cast<Words>(*this);
    for (const Word& word : words.at) store_word(to++, word);
  }

  // Stores to `base + offset`. The offset is a multiple of `kCount`.
  __forceinline__ void store(T* base, int64 offset) const {
    if (is_aligned(base)) {
      store_aligned(base + offset);
    } else {
      for (int i = 0; i < kCount; ++i) base[offset + i] = at[i];
    }
  }
};
