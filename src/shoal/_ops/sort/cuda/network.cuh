// Sorts short rows, each within a warp, and writes a range of each sorted row.
//
// What is sorted is one 32-bit word for each element: the leading bits of its key, and then its
// position. That takes a third of the instructions of a whole key and position. Where the leading
// bits tie, a word is remade from the number of its run of ties, the key's next bits and the
// position. Those are nearly in order already, so swapping neighbours usually finishes the row.
// If fewer than `kSelected` elements are wanted, they are selected, and only a tie needs the sort.
#include "bitonic.cuh"
#include "sort_keys.cuh"
#include "scan.cuh"
#include "stage.cuh"

using Key = KeyOf<Value>;
using Items = Conditional<(kItems > 32), uint64, uint32>;  // a bit for each of a thread's words

struct Args {
  const Value* x;
  const Label* labels;  // what to report in place of each position, or null
  Value* values;        // or null, as the next may be
  Position* positions;
  int64 batch;
  int64 length;
  int64 descending;
  int64 position_bits;  // rows are padded to this power of two
  int64 first;          // the range of each sorted row that is written
  int64 end;
};

// One thread's share of a row.
struct Row {
  const Value* values;
  Direction<Value> direction;
  int length, position_bits, lanes, lane;
  Key least = 0;
  int unread = kKeyBits<Value>;  // the low bits of the keys that no word has held yet
  Words words;

  __forceinline__ uint32 position(int i) const { return words[i] & ((1u << position_bits) - 1); }

  // Of any position: the padding repeats an element. A branch here would hold up the loads.
  __forceinline__ Key key_at(int at) const { return direction.key(values[min(at, length - 1)]); }

  // Integers often span a small part of their type's range.
  __forceinline__ void skip_common_bits() {
    Key low = kLastKey<Value>, high = 0;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const Key key = key_at(words[i]);
      low = min(low, key);
      high = max(high, key);
    }
    least = warp_min(low);
    unread = 64 - __clzll(max(Key(~warp_min(Key(~high))), least) - least);
  }

  // Puts the next bits of the keys in the words, and all ones in the padding's. `starts` marks the
  // words that begin a new run.
  template <bool kFirst>
  __forceinline__ void read_digit(Items starts) {
    const int bits = min(unread, 32 - position_bits * (kFirst ? 1 : 2));
    const uint32 mask = (1u << bits) - 1, step = 1u << (32 - position_bits);
    unread -= bits;
    uint32 run = 0;
    if constexpr (!kFirst) {
      const int count = __popc(uint32(starts)) + __popc(uint64(starts) >> 32);
      run = (inclusive_warp_sum(count, lanes) - count) * step;
    }
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const uint32 at = kFirst ? words[i] : position(i);
      const uint32 digit = (key_at(at) - least) >> unread | (at < length ? 0 : mask);
      if (starts >> i & 1) run += step;
      words[i] = (kFirst ? digit : digit & mask) * (1u << position_bits) + run + at;
    }
  }

  __forceinline__ Items find_starts() const {
    uint32 before = __shfl_up_sync(kFullMask, words[kItems - 1], 1);
    if (lane == 0) before = words[0];
    Items starts = 0;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if ((words[i] ^ before) >= 1u << position_bits) starts |= Items(1) << i;
      before = words[i];
    }
    return starts;
  }

  // Any thread of a row may take any position. Each row starts at another, to use other banks.
  __forceinline__ void take_positions() {
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      words[i] = (threadIdx.x + i * lanes) & ((1u << position_bits) - 1);
    }
  }

  // Tells whether the leading bits were enough to find the first `end` words.
  template <int kCount>
  __forceinline__ bool select(int end) {
    read_digit<true>(0);
    select_words<kCount>(words, lanes);
    bool tied = false;
#pragma unroll
    for (int i = 1; i < kCount; ++i) {
      tied |= i <= end && (words[i] ^ words[i - 1]) < 1u << position_bits;
    }
    return unread == 0 || !__any_sync(kFullMask, tied);
  }

  // Brings the first `end` words into their final order.
  template <int kCount = kSelected>
  __forceinline__ void sort(int end) {
    take_positions();
    if constexpr (!kIsFloat<Value> && sizeof(Value) >= 4) skip_common_bits();
    if constexpr (kCount > 0) {
      const int all_unread = unread;
      if (select<kCount>(end)) return;
      unread = all_unread;
      take_positions();
    }
    read_digit<true>(0);
    // The words whose tie with the one before would matter.
    const int count = min(min(end + 1, length) - lane * kItems, kItems);
    const Items watched =
        (count > 0 ? ~Items(0) >> (8 * sizeof(Items) - count) : 0) & ~Items(!lane);
    for (bool settled = false;; settled = settle_words(words, lanes)) {
      if (!settled) sort_words(words, lanes);
      if (unread == 0) return;
      const Items starts = find_starts();
      if (!__any_sync(kFullMask, (watched & ~starts) != 0)) return;
      read_digit<false>(starts);
    }
  }
};

// Spreads the words that neighbouring threads write over the banks.
__forceinline__ uint32 padded(uint32 place) { return place + place / kWarp; }

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks) sort_rows(const Args args) {
  const int length = args.length, bits = args.position_bits, lanes = (1u << bits) / kItems;
  const int tile_rows = kThreads * kItems >> bits, own_row = threadIdx.x * kItems >> bits;
  const int64 first_row = int64(blockIdx.x) * tile_rows, origin = first_row * length;
  const int rows = min(args.batch - first_row, int64(tile_rows));
  uint8* free = dynamic_shared();
  const Value* tile = stage(free, args.x, args.batch * length, origin, origin + rows * length);
  cp_async_wait_all();
  __syncthreads();

  const int lane = threadIdx.x & (lanes - 1), start = min(own_row, rows - 1) * length;
  Row row{tile + start, Direction<Value>(args.descending), length, bits, lanes, lane};
  row.sort(args.end);

  // Results pass through shared memory, so that neighbouring threads write neighbouring ones.
  uint32* results = reinterpret_cast<uint32*>(free);
  const uint32 kept = args.end - args.first, rank = lane * kItems - int(args.first);
#pragma unroll
  for (int i = 0; i < (kSelected ? kSelected : kItems); ++i) {
    if (rank + i < kept) results[padded(own_row * kept + rank + i)] = start << 16 | row.position(i);
  }
  __syncthreads();
  Value* values = args.values + first_row * kept;
  Position* positions = args.positions + first_row * kept;
#pragma unroll 4
  for (int place = threadIdx.x; place < rows * int(kept); place += kThreads) {
    const uint32 result = results[padded(place)], position = result & 0xFFFF;
    const uint32 source = (result >> 16) + position;
    if (args.values) values[place] = tile[source];
    if (args.positions) positions[place] = args.labels ? args.labels[origin + source] : position;
  }
}
