// Finds the distinct elements with a hash table, so that only those need sorting.
//
// The table has far fewer slots than there are elements. If it fills, or a sample has so few
// repeats that it would be slow, the attempt is given up, and the lengths that `list_slots` writes
// send all the elements through the sort instead. A block keeps the keys of its first tile in
// shared memory, which spares the table the most frequent ones.
#include "intrinsics.cuh"
#include "sort_keys.cuh"
#include "scan.cuh"

using Key = KeyOf<Value>;

// All zeros while it is free. So the key 0 has a slot of its own, after the others.
struct alignas(16) Slot {
  Key key;
  uint32 mark;  // N minus the first position; in the end, the place in the results
  uint32 count;
};

struct Args {
  const Value* items;
  Value* values;
  Position* counter;
  Position* inverse;  // or null, as the next two may be
  Position* counts;
  Position* first;
  Slot* table;
  uint32* repeats;  // in the sample
  uint32* is_full;
  uint64* listed;    // how many slots are listed
  uint64* unlisted;  // how many elements are left to sort: none, or all
  Value* list_values;
  uint32* list_slots;
  const uint32* sorted_slots;
  int64 length;
  int64 slot_bits;
  int64 span;  // the elements for each block
  int64 size;
  int64 padded;
  int64 fill;
};

#include "padding.cuh"

constexpr int kTileItems = kThreads * kItems, kCacheSlots = 1 << kCacheBits;
constexpr uint32 kNoSlot = ~0u;

__forceinline__ uint32 home_of(Key key, int bits) {
  constexpr uint64 kOdd = 0x9E3779B97F4A7C15;
  const uint64 mixed = key * kOdd;
  return (mixed ^ mixed >> 32) * kOdd >> (64 - bits);
}

struct Recorded {
  uint32 slot;  // `kNoSlot` if the table is too full
  bool is_new;
};

__forceinline__ Recorded record(const Args& args, Key key, uint32 mark) {
  const uint32 slots = 1u << args.slot_bits;
  uint32 at = key ? home_of(key, args.slot_bits) : slots;
  for (int probe = 0; probe < kMostProbes; ++probe, at = (at + 1) & (slots - 1)) {
    Slot* slot = args.table + at;
    const Slot seen = load_relaxed(slot);
    Key owner = seen.key;
    if (key && !owner) owner = atomicCAS(&slot->key, Key(0), key);
    if (owner && owner != key) continue;
    if (seen.mark < mark) atomicMax(&slot->mark, mark);
    return {at, owner != key};
  }
  store_relaxed(args.is_full, 1u);
  return {kNoSlot, true};
}

// Each thread records one element from a pseudo-random position.
extern "C" __global__ void __launch_bounds__(kThreads) sample_items(const Args args) {
  const uint32 at = home_of(blockIdx.x * kThreads + threadIdx.x, 32) * uint64(args.length) >> 32;
  const bool is_new = record(args, key_of(args.items[at]), args.length - at).is_new;
  const uint32 repeats = __popc(__ballot_sync(kFullMask, !is_new));
  if (threadIdx.x % kWarp == 0 && repeats) atomicAdd(args.repeats, repeats);
}

extern "C" __global__ void __launch_bounds__(kThreads) record_items(const Args args) {
  __shared__ Key keys[kCacheSlots];
  __shared__ uint32 marks[kCacheSlots], counts[kCacheSlots];
  if (*args.repeats < kLeastRepeats) {
    if (threadIdx.x == 0) store_relaxed(args.is_full, 1u);
    return;
  }
  for (int i = threadIdx.x; i < kCacheSlots; i += kThreads) keys[i] = marks[i] = counts[i] = 0;
  const int length = args.length, begin = blockIdx.x * args.span;
  const int end = min(begin + args.span, args.length);
  // The key 0 alone has the cache's first slot.
  const auto cached_at = [](Key key) { return key ? max(home_of(key, kCacheBits), 1u) : 0; };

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
        const uint32 mark = length - min(first + i * kThreads + int(threadIdx.x), end - 1);
        if (!owner || owner == key) atomicMax(marks + cached_at(key), mark);
      }
      __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const int at = first + i * kThreads + threadIdx.x;
      const Key key = key_of(values[i]);
      const uint32 cached = cached_at(key);
      uint32 slot = kNoSlot;
      if (at < end && keys[cached] == key && (key || marks[cached])) {
        if (args.counts) atomicAdd(counts + cached, 1u);
      } else if (at < end) {
        slot = record(args, key, length - at).slot;
      }
      if (args.counts) {  // atomics on one address take turns, so a warp makes one for each
        const uint32 peers = __match_any_sync(kFullMask, slot);
        if (slot != kNoSlot && !count_lower_lanes(peers)) {
          atomicAdd(&args.table[slot].count, uint32(__popc(peers)));
        }
      }
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < kCacheSlots; i += kThreads) {
    const uint32 slot = marks[i] ? record(args, keys[i], marks[i]).slot : kNoSlot;
    if (slot != kNoSlot && counts[i]) atomicAdd(&args.table[slot].count, counts[i]);
  }
}

// The order of the list varies from run to run, but its keys are distinct, and so sort one way.
extern "C" __global__ void __launch_bounds__(kThreads) list_slots(const Args args) {
  __shared__ uint32 warp_totals[kThreads / kWarp], block_start;
  if (*args.is_full) {
    if (blockIdx.x == 0 && threadIdx.x == 0) *args.unlisted = args.length;
    return;
  }
  const uint32 first = blockIdx.x * kTileItems + threadIdx.x;
  Slot slots[kItems] = {};
  uint32 count = 0;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (first + i * kThreads <= 1u << args.slot_bits) slots[i] = args.table[first + i * kThreads];
    count += slots[i].mark != 0;
  }
  uint32 place = exclusive_sum(count, warp_totals);
  if (threadIdx.x == kThreads - 1) block_start = atomicAdd(args.listed, uint64(place + count));
  __syncthreads();
  place += block_start;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (!slots[i].mark) continue;
    args.list_values[place] = value_of<Value>(slots[i].key);
    args.list_slots[place++] = first + i * kThreads;
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) describe_slots(const Args args) {
  if (*args.is_full) return;
  const int count = *args.listed, thread = blockIdx.x * kThreads + threadIdx.x;
  if (thread == 0) *args.counter = count;
  for (int place = thread; place < count; place += gridDim.x * kThreads) {
    Slot* const own = args.table + args.sorted_slots[place];
    const Slot slot = *own;
    if (place < args.size) {
      const int first = args.length - slot.mark;
      args.values[place] = kIsFloat<Value> ? args.items[first] : value_of<Value>(slot.key);
      if (args.counts) args.counts[place] = slot.count;
      if (args.first) args.first[place] = first;
    }
    if (args.inverse) *own = {slot.key, uint32(place), slot.count};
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
    slots[i] = args.table[keys[i] ? home_of(keys[i], args.slot_bits) : capacity];
  }
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    for (uint32 at = home_of(keys[i], args.slot_bits); slots[i].key != keys[i];) {
      slots[i] = args.table[++at & (capacity - 1)];
    }
    if (first + i * kThreads < length) args.inverse[first + i * kThreads] = slots[i].mark;
  }
}
