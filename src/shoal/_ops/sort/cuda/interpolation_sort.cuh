// A sort of a tile of 32-bit or 64-bit values that are spread fairly evenly, by one block.
//
// Linear interpolation between the extremes assigns each value to one of about as many bins as
// there are values. A counting sort by bin, with plain atomics, brings it close to its place.
// Comparisons with the few others in its bin then give its rank. Each value has a tag, which breaks
// ties, so the order of the atomics does not matter.
#pragma once

#include "distance.cuh"
#include "rank.cuh"

// A thread scans this many bins. An odd number of 16-byte vectors avoids bank conflicts.
constexpr int kOwnBins = 4 * kBinVectors, kBins = kThreads * kOwnBins;
// The comparisons in a bin of this many cost about as much as a radix sort.
constexpr uint32 kCrowded = 32;
// This many in a bin, out of one value from each thread, predict a crowded bin.
constexpr uint32 kCrowdedSample = 12;
// A value is compared with this many at a time. Those past the end of its bin are greater.
constexpr int kWindow = 3;

__forceinline__ Scale excess(Value value, Value low) {
  using Wrapping = Conditional<kIsFloat<Value>, Value, Bits<Value>>;
  return Wrapping(value) - Wrapping(low);
}

struct Interpolation {
  Value low;
  Scale scale;

  __forceinline__ uint32 bin(Value value) const {
    // Adding this leaves the nearest integer in the low bits.
    constexpr Scale kRounder = sizeof(Scale) == 8 ? 0x1p52 : 0x1p23;
    return bit_cast<Bits<Scale>>(multiply_add(excess(value, low), scale, kRounder)) -
           bit_cast<Bits<Scale>>(kRounder);
  }
};

struct Tagged {
  Value value;
  uint32 tag;

  __forceinline__ bool operator<(const Tagged& other) const {
    return (value < other.value) | ((value == other.value) & (tag < other.tag));
  }
};

// This lives in shared memory.
struct Bins {
  // A value of 32 bits shares a word with its tag.
  static constexpr bool kPaired = sizeof(Value) == 4;

  Word128 zeros;  // the end of the bin before the first
  // Each bin's count, then its start, and then its end. Each lane has a spare bin for padding.
  uint32 counts[kBins + kWarp];
  uint64 words[kTileKeys + kWindow];
  uint32 tags[kPaired ? 1 : kTileKeys + kWindow];
  // Reading these back keeps the compiler from holding results for each item between phases.
  Interpolation interpolation;
  int length;

  __forceinline__ uint32 add(uint32 bin, bool is_present) {
    return atomicAdd(counts + (is_present ? bin : kBins + threadIdx.x % kWarp), 1u);
  }
  __forceinline__ int start(uint32 bin) const {
    return reinterpret_cast<const uint32*>(this)[3 + bin];
  }

  __forceinline__ void put(uint32 slot, Value value, uint32 tag) {
    words[slot] = bit_cast<Bits<Value>>(value) | (kPaired ? uint64(tag) << 32 : 0);
    if (!kPaired) tags[slot] = tag;
  }
  __forceinline__ Tagged get(int slot) const {
    const uint64 word = words[slot];
    return {bit_cast<Value>(Bits<Value>(word)), kPaired ? uint32(word >> 32) : tags[slot]};
  }

  __forceinline__ Word128* own_counts() {
    return reinterpret_cast<Word128*>(counts) + threadIdx.x * kBinVectors;
  }

  // Turns the counts into starts. Returns false instead if a bin is crowded.
  __forceinline__ bool find_starts() {
    __shared__ uint32 warp_totals[kWarps];
    uint32 total = 0, any_bits = 0;
#pragma unroll
    for (int i = 0; i < kBinVectors; ++i) {
      const auto [a, b, c, d] = own_counts()[i];
      total += a + b + c + d, any_bits |= a | b | c | d;
    }
    uint32 start = exclusive_sum(total, warp_totals);
#pragma unroll
    for (int i = 0; i < kBinVectors; ++i) {
      const auto [a, b, c, d] = own_counts()[i];
      own_counts()[i] = {start, start + a, start + a + b, start + a + b + c};
      start += a + b + c + d;
    }
    return !__syncthreads_or(any_bits >= kCrowded);
  }
};

// Replaces each thread's extremes with the block's. Returns false if any thread `has_nan`.
__forceinline__ bool reduce_extremes(Value& low, Value& high, bool has_nan) {
  __shared__ Value lows[kWarps], highs[kWarps];
  const auto reduce = [&] {
    low = warp_reduce(low, [](Value a, Value b) { return min(a, b); });
    high = warp_reduce(high, [](Value a, Value b) { return max(a, b); });
  };
  reduce();
  if (threadIdx.x % kWarp == 0) lows[threadIdx.x / kWarp] = low, highs[threadIdx.x / kWarp] = high;
  if (__syncthreads_or(has_nan)) return false;
  low = lows[threadIdx.x % kWarps], high = highs[threadIdx.x % kWarps];
  reduce();
  return true;
}

// Sorts the `length` values at `x + begin`, and calls `write(begin + rank, tag, value)` for each,
// in an order that coalesces stores by rank. `tags` is laid out like `x`, and ascends among equal
// values. If it is null, a tag is the index in `x`. Returns false, with no such call, if the values
// are too uneven or not finite.
template <class Write>
__forceinline__ bool try_interpolation_sort(const Value* x, const uint32* tags, int begin,
                                            int length, bool descending, Write write) {
  constexpr int kBatch = 4;
  Bins& bins = *reinterpret_cast<Bins*>(dynamic_shared());
  const int thread = threadIdx.x, first = begin + thread;
  int left = length - thread;
  const auto holds = [&](int i) { return i * kThreads < left; };
  // Reversing the order of the values turns a descending sort into an ascending one.
  const Bits<Value> flip = !descending ? 0 : kIsFloat<Value> ? kSignBit<Value> : kLastKey<Value>;
  const auto orient = [&](Value value) {
    return bit_cast<Value>(bit_cast<Bits<Value>>(value) ^ flip);
  };

  Value values[kItems];
  values[0] = x[holds(0) ? first : begin];
#pragma unroll
  for (int i = 1; i < kItems; ++i) values[i] = holds(i) ? (x + first)[i * kThreads] : 0;
  if (thread == 0) bins.zeros = {};
#pragma unroll
  for (int i = 0; i < kBinVectors; ++i) bins.own_counts()[i] = {};
  Value low = orient(values[0]), high = low;
  bool has_nan = false;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const Value value = values[i] = i && !holds(i) ? values[0] : orient(values[i]);
    low = min(low, value), high = max(high, value), has_nan |= is_nan(value);
  }
  if (!reduce_extremes(low, high, has_nan)) return false;
  Interpolation interpolation{low, (kBins - 1) * fast_reciprocal(excess(high, low))};
  if (!is_positive_and_finite(interpolation.scale)) return false;
  if (thread == 0) bins.interpolation = interpolation, bins.length = length;
  if (thread < kWindow) bins.put(length + thread, high, ~0u);

  const uint32 seen = bins.add(interpolation.bin(values[0]), holds(0));
  if (__syncthreads_or(holds(0) && seen >= kCrowdedSample)) return false;
  left = bins.length - thread;
#pragma unroll
  for (int i = 1; i < kItems; ++i) {
    if (i % kBatch == 1 && i * kThreads >= length) break;
    bins.add(interpolation.bin(values[i]), holds(i));
  }
  __syncthreads();
  if (!bins.find_starts()) return false;

  interpolation = bins.interpolation, left = bins.length - thread;
  uint32 own_tags[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    own_tags[i] = tags && holds(i) ? (tags + first)[i * kThreads] : first + i * kThreads;
  }
#pragma unroll
  for (int batch = 0; batch < kItems; batch += kBatch) {
    if (batch * kThreads >= length) break;
    uint32 slots[kBatch];
#pragma unroll
    for (int i = batch; i < min(batch + kBatch, kItems); ++i) {
      slots[i - batch] = bins.add(interpolation.bin(values[i]), holds(i));
    }
#pragma unroll
    for (int i = batch; i < min(batch + kBatch, kItems); ++i) {
      if (holds(i)) bins.put(slots[i - batch], values[i], own_tags[i]);
    }
  }
  __syncthreads();

#pragma unroll 1
  for (int slot = thread; slot < length; slot += kThreads) {
    const Tagged own = bins.get(slot);
    const uint32 bin = interpolation.bin(own.value);
    int at = bins.start(bin);
    uint32 rank = begin + at;
    const int end = bins.start(bin + 1);
#pragma unroll 1
    do {
#pragma unroll
      for (int i = 0; i < kWindow; ++i) rank += bins.get(at + i) < own;
    } while ((at += kWindow) < end);
    write(rank, own.tag, orient(own.value));
  }
  return true;
}
