// Sorts short slices in shared memory with a bitonic network, each within a warp.
//
// Each element becomes a 32-bit pair: the leading bits of its key, followed by its index. That
// takes a third of the instructions of sorting a whole key and an index. If leading bits tie, the
// pairs are repacked as (number of the run of ties, next key bits, index). They are then nearly in
// order, so a few rounds of odd-even transposition usually finish the slice.
#pragma once

#include "bitonic.cuh"
#include "scan.cuh"
#include "sort_keys.cuh"

// One thread's share of a slice, which is padded to `lanes * kItems` elements, or 2^`index_bits`.
// The slices of a warp may differ in length, but not in that padded length.
template <int kItems>
struct WarpSlice {
  using Key = KeyOf<Value>;
  using ItemMask = Conditional<(kItems > 32), uint64, uint32>;  // a bit for each of the pairs

  const Value* values;
  Direction<Value> direction;
  int length, index_bits, lanes, lane;
  Key min_key = 0;
  int unread = kKeyBits<Value>;  // the number of low key bits that no pair has held yet
  uint32 pairs[kItems];

  __forceinline__ uint32 index(int i) const { return pairs[i] & ((1u << index_bits) - 1); }

  // An index in the padding repeats the last element, because a branch would hold up the loads.
  __forceinline__ Key key_at(int at) const { return direction.key(values[min(at, length - 1)]); }

  // Skips the leading bits that do not vary. Integers often use little of their dtype's range.
  __forceinline__ void skip_common_bits() {
    Key low = kLastKey<Value>, high = 0;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const Key key = key_at(pairs[i]);
      low = min(low, key);
      high = max(high, key);
    }
    min_key = warp_min(low);
    unread = 64 - __clzll(max(Key(~warp_min(Key(~high))), min_key) - min_key);
  }

  // Packs the next key bits into the pairs, and all ones into the padding's. `starts` flags the
  // pairs that begin a new run of ties.
  template <bool kFirst>
  __forceinline__ void read_digit(ItemMask starts) {
    const int bits = min(unread, 32 - index_bits * (kFirst ? 1 : 2));
    const uint32 mask = (1u << bits) - 1, step = 1u << (32 - index_bits);
    unread -= bits;
    uint32 run = 0;
    if constexpr (!kFirst) {
      const int count = __popc(uint32(starts)) + __popc(uint64(starts) >> 32);
      run = (inclusive_warp_sum(count, lanes) - count) * step;
    }
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const uint32 at = kFirst ? pairs[i] : index(i);
      const uint32 digit = (key_at(at) - min_key) >> unread | (at < length ? 0 : mask);
      if (starts >> i & 1) run += step;
      pairs[i] = (kFirst ? digit : digit & mask) * (1u << index_bits) + run + at;
    }
  }

  // Flags the pairs whose key bits differ from those of the pair before.
  __forceinline__ ItemMask find_starts() const {
    uint32 before = __shfl_up_sync(kFullMask, pairs[kItems - 1], 1);
    if (lane == 0) before = pairs[0];
    ItemMask starts = 0;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if ((pairs[i] ^ before) >= 1u << index_bits) starts |= ItemMask(1) << i;
      before = pairs[i];
    }
    return starts;
  }

  // Any thread of a slice may take any index. Slices start at different ones, to use other banks.
  __forceinline__ void assign_indices() {
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      pairs[i] = (threadIdx.x + i * lanes) & ((1u << index_bits) - 1);
    }
  }

  // Runs the top-k network. Returns whether the leading bits decided the first `end` ranks.
  template <int kCount>
  __forceinline__ bool select(int end) {
    read_digit<true>(0);
    bitonic_top_k<kCount>(pairs, lanes);
    bool tied = false;
#pragma unroll
    for (int i = 1; i < kCount; ++i) {
      tied |= i <= end && (pairs[i] ^ pairs[i - 1]) < 1u << index_bits;
    }
    return unread == 0 || !__any_sync(kFullMask, tied);
  }

  // Brings the first `end` pairs into their final order. If `end` is less than a `kCount` that is
  // given, a top-k network runs first, and only a tie then needs the full sort.
  template <int kCount = 0>
  __forceinline__ void sort(int end) {
    assign_indices();
    if constexpr (!kIsFloat<Value> && sizeof(Value) >= 4) skip_common_bits();
    if constexpr (kCount > 0) {
      const int all_unread = unread;
      if (select<kCount>(end)) return;
      unread = all_unread;
      assign_indices();
    }
    read_digit<true>(0);
    // A tie with the previous pair matters only up to the rank `end`.
    const int count = min(min(end + 1, length) - lane * kItems, kItems);
    const ItemMask relevant =
        (count > 0 ? ~ItemMask(0) >> (8 * sizeof(ItemMask) - count) : 0) & ~ItemMask(!lane);
    for (bool sorted = false;; sorted = try_odd_even_sort(pairs, lanes)) {
      if (!sorted) bitonic_sort(pairs, lanes);
      if (unread == 0) return;
      const ItemMask starts = find_starts();
      if (!__any_sync(kFullMask, (relevant & ~starts) != 0)) return;
      read_digit<false>(starts);
    }
  }
};

// Adds a gap after every 32 slots, to avoid bank conflicts.
__forceinline__ uint32 skew(uint32 at) { return at + at / kWarp; }
