// A tile of keys in a block's registers, and the radix select of `threshold.cuh` on it.
#pragma once

#include "threshold.cuh"

static_assert(kThreads == kDigits, "each thread owns one digit");
constexpr int kTileKeys = kThreads * kItems;

// A short tile uses fewer items per thread, in steps of this many, which saves branches.
constexpr int kItemStep = 4;
static_assert(kItems % kItemStep == 0 && kItems <= 32);

// Each warp holds consecutive keys. Slots past the tile's size hold the last key. They also come
// last among ties, so they are never selected.
struct TileKeys {
  Key keys[kItems];
  int items, size;

  // Loads `count` keys. The key in a slot is `to_key(from[slot])`.
  template <class T, class ToKey>
  __forceinline__ void load(const T* from, int count, ToKey to_key) {
    size = count, items = ((count - 1) / (kThreads * kItemStep) + 1) * kItemStep;
    const int left = size - slot(0);
    from += slot(0);
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      keys[i] = i * kWarp < min(left, items * kWarp) ? bit_cast<Bits<T>>(T(from[i * kWarp])) : 0;
    }
    for_each([&](int i) {
      keys[i] = i * kWarp < left ? to_key(from_argument<T>(keys[i])) : kLastKey<Value>;
    });
  }

  __forceinline__ int slot(int i) const {
    return (threadIdx.x / kWarp * items + i) * kWarp + threadIdx.x % kWarp;
  }

  // Calls `visit(i)` for each of a thread's items, with `i` known at compile time.
  template <class Visit>
  __forceinline__ void for_each(Visit visit) const {
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (i % kItemStep == 0 && i == items) break;
      visit(i);
    }
  }

  // Returns a bit for each item whose key passes a test.
  template <class Test>
  __forceinline__ uint32 mask(Test passes) const {
    uint32 bits = 0;
    for_each([&](int i) {
      if (passes(keys[i])) bits |= 1u << i;
    });
    return bits;
  }

  // Returns the number of keys that match the threshold, and whose next digit is `threadIdx.x`.
  __forceinline__ uint32 count_digit(const Threshold& threshold, int shift) const {
    __shared__ uint32 counts[kDigits + 1];  // A spare bin for the other keys saves a branch.
    counts[threadIdx.x] = 0;
    __syncthreads();
    for_each([&](int i) {
      atomicAdd(&counts[min((keys[i] ^ threshold.prefix) >> shift, Key(kDigits))], 1u);
    });
    __syncthreads();
    return counts[threadIdx.x];
  }

  // Writes the slots of the selected keys to `chosen`, in shared memory, in ascending order.
  __forceinline__ void collect(const Threshold& threshold, bool kth_only, int* chosen) const {
    __shared__ Counts warp_counts[kWarps];
    const uint32 below = kth_only ? 0 : mask([&](Key key) { return threshold.is_above(key); });
    const uint32 tied = mask([&](Key key) { return threshold.matches(key); });
    const uint32 both = warp_sum(__popc(below) << 16 | __popc(tied));
    if (threadIdx.x % kWarp == 0) warp_counts[threadIdx.x / kWarp] = {both >> 16, both & 0xFFFF};
    __syncthreads();
    Selector selector(threshold, warp_counts, threadIdx.x / kWarp, kth_only);
    if (selector.is_needed) {
      uint32 left = warp_reduce(below | tied, [](uint32 a, uint32 b) { return a | b; });
      for (; left; left &= left - 1) {
        const int i = __ffs(left) - 1;
        selector.offer(below >> i & 1, tied >> i & 1,
                       [&](int number) { chosen[number] = slot(i); });
      }
    }
    __syncthreads();
  }
};

__forceinline__ int shift_of(int pass) { return (kPasses - 1 - pass) * kDigitBits; }
