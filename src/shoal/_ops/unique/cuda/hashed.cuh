// Finds the distinct elements with an open-addressing hash table, so that only they need sorting.
//
// 1. `sample_items` inserts a sample, and counts its repeats.
// 2. `insert_items` inserts every element, by linear probing, and notes its slot.
// 3. `compact_table` lists the occupied slots, which the caller then sorts by key.
// 4. `write_outputs` writes the values in that order, and the rank of each slot.
// 5. `look_up_items` turns the noted slots into those ranks, which are the inverse.
//
// The table has far fewer slots than there are elements. If it fills, or if the sample has so few
// repeats that it would be slow, `is_full` is set, and all the elements are sorted instead.
//
// Random accesses to the table take most of the time. So it holds only keys, which lets the L2
// cache keep more of it, and anything else that a slot needs is in an array of its own.
#include "outputs.cuh"
#include "scan.cuh"
#include "sort_keys.cuh"
#include "vector.cuh"

using Key = KeyOf<Value>;

struct Args : Outputs {
  const Value* items;
  Key* table;
  uint32* tags;     // see `tag_of`
  uint32* tallies;  // the elements in each slot, if counts are wanted
  uint32* ranks;    // takes the table's place once that is compacted
  uint32* repeats;  // in the sample
  uint32* is_full;
  uint64* num_entries;   // the number of occupied slots
  uint64* left_to_sort;  // the number of elements that still need the sort: none or all
  Value* entry_values;
  uint32* entry_slots;
  const Value* sorted_values;
  const uint32* sorted_slots;
  int64 slot_bits;
  int64 block_length;  // elements per block of `insert_items`
};

// A probe reads an aligned set of two slots, which shortens the longest chain in a warp.
using Set = Vector<Key, 2>;
constexpr int kTileItems = kThreads * kItems;
constexpr int kMaxProbes = 80;  // This many mean that about two thirds of the slots are taken.

__forceinline__ uint32 hash_of(Key key, int bits) {
  constexpr uint64 kOdd = 0x9E3779B97F4A7C15;
  const uint64 mixed = key * kOdd;
  return uint32((mixed ^ mixed >> 32) * kOdd >> 32) >> (32 - bits);
}

// An empty slot holds 0, so the key 0 is held as 1, in a slot of its own after the others.
__forceinline__ uint32 home_of(Key key, int bits) { return key ? hash_of(key, bits) : 1u << bits; }
__forceinline__ Key held(Key key) { return key ? key : 1; }

// Returns the word that tracks a key's first position, as the greatest `length - position`. Unless
// those are an output, only a float's zero and NaN have one, because their bits are not unique.
__forceinline__ uint32* tag_of(const Args& args, Key key, uint32 slot) {
  if (args.first) return args.tags + slot;
  const bool is_ambiguous = kIsFloat<Value> && (key == kInfinity<Value> || key == kLastKey<Value>);
  return is_ambiguous ? args.tags + (key == kLastKey<Value>) : nullptr;
}

// Inserts the keys whose bits are set in `wanted`, starting from their `slots`, which it updates.
// Their probes overlap. Returns a bit for each key that was new or found no room.
template <int kCount, class Position>
__forceinline__ uint32 insert(const Args& args, const Key (&keys)[kCount], uint32 (&slots)[kCount],
                              const uint32 wanted, Position position) {
  const uint32 mask = (1u << args.slot_bits) - 1;
  const auto each = [](uint32 bits, auto use) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (bits >> i & 1) use(i);
    }
  };
  uint32 pending = wanted, added = 0;
#pragma unroll 1
  for (int probe = 0; pending && probe < kMaxProbes; ++probe) {
    Set::Word sets[kCount] = {};
    const auto* table = reinterpret_cast<const Set::Word*>(args.table);
    each(pending, [&](int i) { sets[i] = load_relaxed(table + slots[i] / 2); });
    Key owners[kCount] = {};
    each(pending, [&](int i) {
      const Set set = bit_cast<Set>(sets[i]);
      const bool passes = set.at[0] && set.at[0] != held(keys[i]);
      owners[i] = passes ? set.at[1] : set.at[0];
      slots[i] = slots[i] / 2 * 2 + passes;
    });
    each(pending, [&](int i) {
      if (!owners[i]) owners[i] = atomicCAS(args.table + slots[i], Key(0), held(keys[i]));
    });
    each(pending, [&](int i) {
      if (!owners[i]) added |= 1 << i;
      if (!owners[i] || owners[i] == held(keys[i])) {
        pending &= ~(1 << i);
      } else {
        slots[i] = (slots[i] + 1) & mask;
      }
    });
  }
  if (pending) store_relaxed(args.is_full, 1u);
  if (kIsFloat<Value> || args.first) {
    uint32 seen[kCount];
    each(wanted, [&](int i) {
      const uint32* tag = tag_of(args, keys[i], slots[i]);
      seen[i] = tag ? load_relaxed(tag) : ~0u;
    });
    each(wanted, [&](int i) {
      const uint32 own = args.length - position(i);
      if (seen[i] < own) atomicMax(tag_of(args, keys[i], slots[i]), own);
    });
  }
  return added | pending;
}

// Each thread inserts one element from a pseudo-random position.
extern "C" __global__ void __launch_bounds__(kThreads) sample_items(const Args args) {
  pdl_wait();
  const uint32 at = hash_of(blockIdx.x * kThreads + threadIdx.x, 32) * uint64(args.length) >> 32;
  const Key keys[] = {key_of(args.items[at])};
  uint32 slots[] = {home_of(keys[0], args.slot_bits)};
  const bool is_new = insert(args, keys, slots, 1, [&](int) { return at; });
  const uint32 repeats = __popc(__ballot_sync(kFullMask, !is_new));
  if (threadIdx.x % kWarp == 0 && repeats) atomicAdd(args.repeats, repeats);
}

// The slots of a block's first keys, in shared memory. That keeps the most frequent keys from
// contending in the table. It is two-way set-associative, and never evicts.
struct Cache {
  static constexpr int kEntries = (1 << kCacheBits) + 2;  // The last set is for the key 0.
  Key keys[kEntries];
  uint32 slots[kEntries], counts[kEntries];

  // Returns the entry of a key, or -1. With `claims`, the key first tries to take an empty one.
  __forceinline__ int find(Key key, bool claims) {
    const int set = 2 * home_of(key, kCacheBits - 1);
    if (!claims) {
      const auto ways = Set::load<true>(keys + set);
      return ways.at[0] == held(key) ? set : ways.at[1] == held(key) ? set + 1 : -1;
    }
    for (int entry = set; entry < set + 2; ++entry) {
      const Key owner = atomicCAS(keys + entry, Key(0), held(key));
      if (!owner || owner == held(key)) return entry;
    }
    return -1;
  }
};

// The slots of a tile's elements wait at the start of the same tile of the inverse.
__forceinline__ uint32* noted_slots(const Args& args, int tile_start) {
  return reinterpret_cast<uint32*>(args.inverse + tile_start) + threadIdx.x;
}

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    insert_items(const Args args) {
  pdl_wait();
  if (*args.repeats < kMinRepeats) {
    if (threadIdx.x == 0) store_relaxed(args.is_full, 1u);
    return;
  }
  Cache& cache = *reinterpret_cast<Cache*>(dynamic_shared());
  for (int i = threadIdx.x; i < Cache::kEntries; i += kThreads) cache.keys[i] = cache.counts[i] = 0;
  __syncthreads();
  const int begin = blockIdx.x * args.block_length;
  const int end = min(begin + args.block_length, args.length);
#pragma unroll 1
  for (int first = begin; first < end; first += kTileItems) {
    const auto position = [&](int i) { return first + i * kThreads + int(threadIdx.x); };
    Key keys[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) keys[i] = key_of(args.items[min(position(i), end - 1)]);
    if (__any_sync(kFullMask, load_relaxed(args.is_full)) && first > begin) break;
    // Look for the keys in the cache, and insert the others in the table.
    uint32 slots[kItems], missed = 0;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const int entry = cache.find(keys[i], false);
      slots[i] = entry < 0 ? home_of(keys[i], args.slot_bits) : cache.slots[entry];
      if (position(i) < end && entry < 0) missed |= 1 << i;
      if (position(i) < end && entry >= 0 && args.counts) atomicAdd(cache.counts + entry, 1u);
    }
    insert(args, keys, slots, missed, position);
    // The first tile fills the cache. Later elements cannot be the first with one of its keys.
    if (first == begin) {
      __syncthreads();
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        const int entry = missed >> i & 1 ? cache.find(keys[i], true) : -1;
        if (entry < 0) continue;
        if (!atomicAdd(cache.counts + entry, 1u)) cache.slots[entry] = slots[i];
        missed &= ~(1 << i);
      }
      __syncthreads();
    }
#pragma unroll
    for (int i = 0; args.inverse && i < kItems; ++i) {
      if (position(i) < end) noted_slots(args, first)[i * kThreads] = slots[i];
    }
    if (!args.counts || !__any_sync(kFullMask, missed)) continue;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {  // Atomics on one address serialize, so a warp adds them up.
      const uint32 peers = __match_any_sync(kFullMask, missed >> i & 1 ? slots[i] : ~0u);
      if (missed >> i & 1 && !count_lower_lanes(peers))
        atomicAdd(args.tallies + slots[i], uint32(__popc(peers)));
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; args.counts && i < Cache::kEntries; i += kThreads) {
    if (cache.counts[i]) atomicAdd(args.tallies + cache.slots[i], cache.counts[i]);
  }
}

// The order of the entries varies between runs, but their keys are distinct, so they sort one way.
extern "C" __global__ void __launch_bounds__(kThreads) compact_table(const Args args) {
  pdl_wait();
  __shared__ uint32 warp_totals[kThreads / kWarp], block_start;
  if (*args.is_full) {
    if (blockIdx.x == 0 && threadIdx.x == 0) *args.left_to_sort = args.length;
    return;
  }
  const uint32 first = blockIdx.x * kTileItems + threadIdx.x, last_slot = 1u << args.slot_bits;
  Key keys[kItems] = {};
  uint32 count = 0;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (first + i * kThreads <= last_slot) keys[i] = args.table[first + i * kThreads];
    count += keys[i] != 0;
  }
  const uint32 earlier = exclusive_sum(count, warp_totals);
  if (threadIdx.x == kThreads - 1)
    block_start = atomicAdd(args.num_entries, uint64(earlier + count));
  __syncthreads();
  uint32 next = block_start + __shfl_sync(kFullMask, earlier, 0);
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const uint32 slot = first + i * kThreads, occupied = __ballot_sync(kFullMask, keys[i] != 0);
    const uint32 entry = next + count_lower_lanes(occupied);
    next += __popc(occupied);
    if (!keys[i]) continue;
    args.entry_values[entry] = value_of<Value>(slot == last_slot ? 0 : keys[i]);
    args.entry_slots[entry] = slot;
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) write_outputs(const Args args) {
  pdl_wait();
  if (*args.is_full) return;
  const int count = *args.num_entries, thread = blockIdx.x * kThreads + threadIdx.x;
  if (thread == 0) *args.counter = count;
  for (int rank = thread; rank < count; rank += gridDim.x * kThreads) {
    const uint32 slot = args.sorted_slots[rank];
    const Value value = args.sorted_values[rank];
    if (args.inverse) args.ranks[slot] = rank;
    if (rank >= args.size) continue;
    const uint32* tag = tag_of(args, key_of(value), slot);
    const int first = tag ? args.length - *tag : 0;
    args.values[rank] = kIsFloat<Value> && tag ? args.items[first] : value;
    if (args.counts) args.counts[rank] = args.tallies[slot];
    if (args.first) args.first[rank] = first;
  }
  pad_outputs(args, min(int64(count), args.size), 1);
}

extern "C" __global__ void __launch_bounds__(kThreads) look_up_items(const Args args) {
  pdl_wait();
  if (*args.is_full) return;
  const int first = blockIdx.x * kTileItems, left = args.length - first - threadIdx.x;
  uint32 found[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i)
    found[i] = i * kThreads < left ? noted_slots(args, first)[i * kThreads] : 0;
#pragma unroll
  for (int i = 0; i < kItems; ++i) found[i] = args.ranks[found[i]];
  __syncthreads();
  OutIndex* const inverse = args.inverse + first + threadIdx.x;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (i * kThreads < left) inverse[i * kThreads] = found[i];
  }
}
