// Finds the distinct elements with an open-addressing hash table, so that only they need sorting.
//
// 1. `sample_items` inserts a sample, and counts its repeats.
// 2. `insert_items` inserts every element, by linear probing.
// 3. `compact_table` lists the occupied slots, which the caller then sorts by key.
// 4. `write_outputs` writes the values in that order, and stores each one's rank in its slot.
// 5. `look_up_items` writes the inverse from those ranks.
//
// The table has far fewer slots than there are elements. If it fills, or if the sample has so few
// repeats that it would be slow, `is_full` is set, and all the elements are sorted instead.
#include "intrinsics.cuh"
#include "outputs.cuh"
#include "scan.cuh"
#include "sort_keys.cuh"

using Key = KeyOf<Value>;

// An empty slot is all zeros, so the key 0 has a slot of its own, after the others.
struct alignas(16) Slot {
  Key key;
  uint32 tag;  // length - first position, kept by atomicMax; later, the value's rank
  uint32 count;
};

struct Args : Outputs {
  const Value* items;
  Slot* table;
  uint32* repeats;  // in the sample
  uint32* is_full;
  uint64* num_entries;   // the number of occupied slots
  uint64* left_to_sort;  // the number of elements that still need the sort: none or all
  Value* entry_values;
  uint32* entry_slots;
  const uint32* sorted_slots;
  int64 slot_bits;
  int64 block_length;  // elements per block of `insert_items`
};

constexpr int kTileItems = kThreads * kItems, kCacheSlots = 1 << kCacheBits;
constexpr int kMaxProbes = 128;  // This many mean that about two thirds of the slots are taken.
constexpr uint32 kNoSlot = ~0u;

__forceinline__ uint32 hash_of(Key key, int bits) {
  constexpr uint64 kOdd = 0x9E3779B97F4A7C15;
  const uint64 mixed = key * kOdd;
  return (mixed ^ mixed >> 32) * kOdd >> (64 - bits);
}

struct Inserted {
  uint32 slot;  // `kNoSlot` if the table is too full
  bool is_new;
};

__forceinline__ Inserted insert(const Args& args, Key key, uint32 tag) {
  const uint32 slots = 1u << args.slot_bits;
  uint32 at = key ? hash_of(key, args.slot_bits) : slots;
  for (int probe = 0; probe < kMaxProbes; ++probe, at = (at + 1) & (slots - 1)) {
    Slot* slot = args.table + at;
    const Slot seen = load_relaxed(slot);
    Key owner = seen.key;
    if (key && !owner) owner = atomicCAS(&slot->key, Key(0), key);
    if (owner && owner != key) continue;
    if (seen.tag < tag) atomicMax(&slot->tag, tag);
    return {at, owner != key};
  }
  store_relaxed(args.is_full, 1u);
  return {kNoSlot, true};
}

// Each thread inserts one element from a pseudo-random position.
extern "C" __global__ void __launch_bounds__(kThreads) sample_items(const Args args) {
  const uint32 at = hash_of(blockIdx.x * kThreads + threadIdx.x, 32) * uint64(args.length) >> 32;
  const bool is_new = insert(args, key_of(args.items[at]), args.length - at).is_new;
  const uint32 repeats = __popc(__ballot_sync(kFullMask, !is_new));
  if (threadIdx.x % kWarp == 0 && repeats) atomicAdd(args.repeats, repeats);
}

// A block caches the keys of its first tile in shared memory, which keeps the most frequent ones
// from contending in the table. It flushes the cache at the end.
extern "C" __global__ void __launch_bounds__(kThreads) insert_items(const Args args) {
  __shared__ Key keys[kCacheSlots];
  __shared__ uint32 tags[kCacheSlots], counts[kCacheSlots];
  if (*args.repeats < kMinRepeats) {
    if (threadIdx.x == 0) store_relaxed(args.is_full, 1u);
    return;
  }
  for (int i = threadIdx.x; i < kCacheSlots; i += kThreads) keys[i] = tags[i] = counts[i] = 0;
  const int length = args.length, begin = blockIdx.x * args.block_length;
  const int end = min(begin + args.block_length, args.length);
  // The cache's first slot is reserved for the key 0.
  const auto cached_at = [](Key key) { return key ? max(hash_of(key, kCacheBits), 1u) : 0; };

  for (int first = begin; first < end; first += kTileItems) {
    if (__syncthreads_or(threadIdx.x == 0 && load_relaxed(args.is_full))) return;
    Value values[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      values[i] = args.items[min(first + i * kThreads + int(threadIdx.x), end - 1)];
    }
    if (first == begin) {
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        const Key key = key_of(values[i]), owner = atomicCAS(keys + cached_at(key), Key(0), key);
        const uint32 tag = length - min(first + i * kThreads + int(threadIdx.x), end - 1);
        if (!owner || owner == key) atomicMax(tags + cached_at(key), tag);
      }
      __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const int at = first + i * kThreads + threadIdx.x;
      const Key key = key_of(values[i]);
      const uint32 cached = cached_at(key);
      uint32 slot = kNoSlot;
      if (at < end && keys[cached] == key && (key || tags[cached])) {
        if (args.counts) atomicAdd(counts + cached, 1u);
      } else if (at < end) {
        slot = insert(args, key, length - at).slot;
      }
      if (args.counts) {  // Atomics on one address serialize, so the warp aggregates them.
        const uint32 peers = __match_any_sync(kFullMask, slot);
        if (slot != kNoSlot && !count_lower_lanes(peers)) {
          atomicAdd(&args.table[slot].count, uint32(__popc(peers)));
        }
      }
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < kCacheSlots; i += kThreads) {
    const uint32 slot = tags[i] ? insert(args, keys[i], tags[i]).slot : kNoSlot;
    if (slot != kNoSlot && counts[i]) atomicAdd(&args.table[slot].count, counts[i]);
  }
}

// The order of the entries varies between runs, but their keys are distinct, so they sort one way.
extern "C" __global__ void __launch_bounds__(kThreads) compact_table(const Args args) {
  __shared__ uint32 warp_totals[kThreads / kWarp], block_start;
  if (*args.is_full) {
    if (blockIdx.x == 0 && threadIdx.x == 0) *args.left_to_sort = args.length;
    return;
  }
  const uint32 first = blockIdx.x * kTileItems + threadIdx.x;
  Slot slots[kItems] = {};
  uint32 count = 0;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (first + i * kThreads <= 1u << args.slot_bits) slots[i] = args.table[first + i * kThreads];
    count += slots[i].tag != 0;
  }
  uint32 entry = exclusive_sum(count, warp_totals);
  if (threadIdx.x == kThreads - 1) block_start = atomicAdd(args.num_entries, uint64(entry + count));
  __syncthreads();
  entry += block_start;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (!slots[i].tag) continue;
    args.entry_values[entry] = value_of<Value>(slots[i].key);
    args.entry_slots[entry++] = first + i * kThreads;
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) write_outputs(const Args args) {
  if (*args.is_full) return;
  const int count = *args.num_entries, thread = blockIdx.x * kThreads + threadIdx.x;
  if (thread == 0) *args.counter = count;
  for (int rank = thread; rank < count; rank += gridDim.x * kThreads) {
    Slot* const own = args.table + args.sorted_slots[rank];
    const Slot slot = *own;
    if (rank < args.size) {
      const int first = args.length - slot.tag;
      args.values[rank] = kIsFloat<Value> ? args.items[first] : value_of<Value>(slot.key);
      if (args.counts) args.counts[rank] = slot.count;
      if (args.first) args.first[rank] = first;
    }
    if (args.inverse) *own = {slot.key, uint32(rank), slot.count};
  }
  pad_outputs(args, min(int64(count), args.size), 1);
}

extern "C" __global__ void __launch_bounds__(kThreads) look_up_items(const Args args) {
  if (*args.is_full) return;
  const int first = blockIdx.x * kTileItems + threadIdx.x, length = args.length;
  const uint32 capacity = 1u << args.slot_bits;
  Key keys[kItems];
  Slot slots[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i)
    keys[i] = key_of(args.items[min(first + i * kThreads, length - 1)]);
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    slots[i] = args.table[keys[i] ? hash_of(keys[i], args.slot_bits) : capacity];
  }
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    for (uint32 at = hash_of(keys[i], args.slot_bits); slots[i].key != keys[i];) {
      slots[i] = args.table[++at & (capacity - 1)];
    }
    if (first + i * kThreads < length) args.inverse[first + i * kThreads] = slots[i].tag;
  }
}
