// Reduces or normalizes few rows, in any order, in one launch and without a workspace.
//
// A block takes a range of the segments and a chunk of their columns, and keeps their totals in
// shared memory. The order of the additions depends only on the ids.
//
// 1. The block reads every id, and sets a bit in a mask for each row of its own segments.
// 2. It compacts the next window of those rows into a list.
// 3. A counting sort orders the list by segment.
// 4. The sorted list is cut into equal subtiles, one per group, so all groups share a long segment.
//    Steps 2 to 4 repeat for each window.
// 5. The block writes its segments, or normalizes their rows.
#include "ids.cuh"
#include "reduce_args.cuh"
#include "row_loader.cuh"
#include "scan.cuh"

struct Args : ReduceArgs {
  int64 tile_segments;  // segments per block
  int64 window;         // the most rows that a block sorts at once
  int64 tile_rows;      // the rows that each block searches for skipped ones
  // The offsets in shared memory of the arrays of a `Block`.
  int64 mask;
  int64 mask_scan;
  int64 listed;
  int64 keys;
  int64 sorted;
  int64 counts;
  int64 starts;
  int64 sizes;
  int64 carries;
  int64 totals;
};

#include "output_writer.cuh"  // It needs `Args`.

using Sum = Partial<Wide>;
using Rows = RowLoader<Args>;
static_assert(sizeof(Sum) <= kPartialBytes);
constexpr int kWarps = kThreads / kWarp;

template <class T>
__forceinline__ T* shared_at(int64 offset) {
  return reinterpret_cast<T*>(dynamic_shared() + int(offset));
}

// Every thread of the block calls each method. A segment's key is its index in the block's range.
struct Block {
  const Args& args;
  const ThreadMap& map;
  const int thread = threadIdx.x, warp = thread / kWarp, lane = thread % kWarp;
  const int rows = args.num_rows, words = (rows + kWarp - 1) / kWarp, window = args.window;
  const int first = map.tile * args.tile_segments,
            num_keys = min(args.tile_segments, args.num_segments - first);
  const Offsets<Id> offsets{args.ids, Index(rows)};
  const Rows loader{args, map.column};

  uint32* const mask = shared_at<uint32>(args.mask);      // one bit per row
  int* const mask_scan = shared_at<int>(args.mask_scan);  // the set bits before each word
  int* const listed = shared_at<int>(args.listed);        // the window's rows, ascending
  uint16* const keys = shared_at<uint16>(args.keys);      // the key of each listed row
  int* const sorted = shared_at<int>(args.sorted);        // the same rows, sorted by key
  int* const counts = shared_at<int>(args.counts);        // [warp, key]
  int* const starts = shared_at<int>(args.starts);        // where each key starts in `sorted`
  int* const sizes = shared_at<int>(args.sizes);          // the rows of each key so far
  Sum* const carries = shared_at<Sum>(args.carries);      // one per thread
  Sum* const totals = shared_at<Sum>(args.totals) + (thread - map.group * map.lanes);

  int own_rows;  // the number of rows in the block's segments

  __forceinline__ Sum& total(int key) const { return totals[key * map.lanes]; }

  static __forceinline__ bool is_within(Id id, uint32 first, uint32 count) {
    return (sizeof(Id) < 8 || uint64(id) >> 32 == 0) & (uint32(id) - first < count);
  }

  __forceinline__ int key_of(int row) const {
    if constexpr (!kOffsets) return uint32(args.ids[row]) - first;
    return bisect(0, num_keys - 1, [&](int key) { return offsets.start(first + key + 1) > row; });
  }

  // Step 1: builds the mask and its exclusive scan. With offsets, the rows are simply a range.
  __forceinline__ void find_rows() {
    if (thread < num_keys) sizes[thread] = 0;
    if constexpr (kOffsets) {
      require_ordered_offsets(thread >= num_keys || offsets.size(first + thread) >= 0);
      own_rows = offsets.start(first + num_keys) - offsets.start(first);
    } else {
      build_mask();
      __syncthreads();
      const int step = (words + kThreads - 1) / kThreads, end = min((thread + 1) * step, words);
      int count = 0;
#pragma unroll 1
      for (int word = thread * step; word < end; ++word) count += __popc(mask[word]);
      __shared__ int warp_totals[kWarps];
      int before = exclusive_sum(count, warp_totals);
#pragma unroll 1
      for (int word = thread * step; word < end; ++word) {
        mask_scan[word] = before;
        before += __popc(mask[word]);
      }
      __syncthreads();
      own_rows = words ? mask_scan[words - 1] + __popc(mask[words - 1]) : 0;
    }
  }

  // A warp builds `kWarps` words at a time, so at most one word per warp is left over.
  __forceinline__ void build_mask() const {
    const int whole = rows / (kWarps * kWarp) * kWarps, last = whole * kWarp + thread;
    const Id last_id = last < rows ? args.ids[last] : 0;
#pragma unroll 1
    for (int word = warp * kWarps; word < whole; word += kWarps * kWarps) {
      Id ids[kWarps];
      Vector<uint32, kWarps> bits;
#pragma unroll
      for (int i = 0; i < kWarps; ++i) ids[i] = (args.ids + (word * kWarp + lane))[i * kWarp];
#pragma unroll
      for (int i = 0; i < kWarps; ++i) {
        bits.at[i] = __ballot_sync(kFullMask, is_within(ids[i], first, num_keys));
      }
      using Words = decltype(bits)::Words;
      if (lane == 0) *reinterpret_cast<Words*>(mask + word) = bit_cast<Words>(bits);
    }
    const uint32 bits =
        __ballot_sync(kFullMask, last < rows && is_within(last_id, first, num_keys));
    if (lane == 0 && last < rows) mask[whole + warp] = bits;
  }

  // One thread lists a sparse word, and a whole warp lists a dense one. Dense words are adjacent if
  // the ids are sorted or skewed, so adjacent words go to different warps.
  __forceinline__ void compact_mask(int begin, int count) const {
    const auto put = [&](int at, int row) {
      if (uint32(at) < uint32(count)) listed[at] = row;
    };
#pragma unroll 1
    for (int base = 0; base < words; base += kThreads) {
      const int word = base + threadIdx.x * (kWarps + 1) % kThreads;
      uint32 bits = word < words ? mask[word] : 0;
      int at = word < words ? mask_scan[word] - begin : 0;
      if (at >= count || at <= -kWarp) bits = 0;
      const bool dense = __popc(bits) > kSparseBits;
#pragma unroll 1
      for (uint32 lanes = __ballot_sync(kFullMask, dense); lanes; lanes &= lanes - 1) {
        const int from = __ffs(lanes) - 1;
        const uint32 word_bits = __shfl_sync(kFullMask, bits, from);
        const int word_at = __shfl_sync(kFullMask, at, from) + count_lower_lanes(word_bits);
        const int row = __shfl_sync(kFullMask, word, from) * kWarp + lane;
        if (word_bits >> lane & 1) put(word_at, row);
      }
#pragma unroll 1
      for (; bits && !dense; bits &= bits - 1) put(at++, word * kWarp + __ffs(bits) - 1);
    }
  }

  // Step 2: lists `count` of the block's rows with their keys, after skipping `begin` of them.
  __forceinline__ void list_rows(int begin, int count) const {
    if constexpr (!kOffsets) {
      compact_mask(begin, count);
      __syncthreads();
    }
    constexpr int kInFlight = kOffsets ? 1 : 4;
#pragma unroll 1
    for (int at = thread; at < count; at += kInFlight * kThreads) {
      if constexpr (kOffsets) listed[at] = offsets.start(first) + begin + at;
      int found[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        found[i] = key_of(listed[min(at + i * kThreads, count - 1)]);
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (at + i * kThreads < count) keys[at + i * kThreads] = found[i];
      }
    }
    __syncthreads();
  }

  // Step 3: a stable counting sort of the list, in which each warp takes one part.
  __forceinline__ void sort_rows(int count) const {
    const int part = (count + kWarps - 1) / kWarps, end = min((warp + 1) * part, count);
#pragma unroll 1
    for (int key = lane; key < num_keys; key += kWarp) counts[warp * num_keys + key] = 0;
    __syncwarp();
#pragma unroll 1
    for (int at = warp * part + lane; at < end; at += kWarp) {
      atomicAdd(counts + warp * num_keys + keys[at], 1);
    }
    __syncthreads();
    int size = 0;
    if (thread < num_keys) {
      int parts[kWarps];
#pragma unroll
      for (int i = 0; i < kWarps; ++i) parts[i] = counts[i * num_keys + thread];
#pragma unroll
      for (int i = 0; i < kWarps; ++i) counts[i * num_keys + thread] = size, size += parts[i];
      sizes[thread] += size;
    }
    __shared__ int warp_totals[kWarps];
    const int start = exclusive_sum(size, warp_totals);
    if (thread <= num_keys) starts[thread] = start;
    __syncthreads();
#pragma unroll 1
    for (int at = warp * part + lane; at - lane < end; at += kWarp) {
      const uint32 key = at < end ? keys[at] : num_keys, equal = __match_any_sync(kFullMask, key);
      const int rank = count_lower_lanes(equal);
      int* const taken = counts + warp * num_keys + key;
      if (at < end) sorted[starts[key] + *taken + rank] = listed[at];
      __syncwarp();
      if (at < end && rank == 0) *taken += __popc(equal);
      __syncwarp();
    }
    __syncthreads();
  }

  // Reduces the sorted rows [begin, end), at least one. Summing each batch first rounds less.
  __forceinline__ Sum reduce_run(int begin, int end) const {
    Sum run{};
#pragma unroll 1
    for (int at = begin; at < end; at += kBatchRows) {
      Rows::Loaded loaded[kBatchRows];
      loader.load_batch(loaded, [&](int i) { return sorted[min(at + i, end - 1)]; });
      Sum batch = Rows::to_partial(loaded[0]);
#pragma unroll
      for (int i = 1; i < kBatchRows; ++i) {
        if (at + i < end) batch.append(Rows::to_partial(loaded[i]));
      }
      extend(run, batch, at == begin);
    }
    return run;
  }

  static __forceinline__ void extend(Sum& sum, const Sum& later, bool is_first) {
    if (is_first) sum.restart(later);
    sum.append(later);
  }

  // Step 4: adds the sorted rows to the totals. A segment's leading run, up to the end of the
  // subtile in which it begins, is added directly. Each further subtile contributes one carry.
  __forceinline__ void add_rows(int count) const {
    const int subtile_rows = max(uint32(count + map.groups - 1) / map.groups, uint32(kBatchRows));
    const auto subtile_of = [&](uint32 at) -> int { return at / uint32(subtile_rows); };
    const int subtile_start = map.group * subtile_rows;
    const int crossing =
        bisect(0, num_keys, [&](int key) { return starts[key + 1] > subtile_start; });
    const bool has_carry = map.active && crossing < num_keys && starts[crossing] < subtile_start;
    // A group reduces its carry, and then some leading runs. The last groups are the least likely
    // to have a carry, so they take the first runs.
#pragma unroll 1
    for (int item = -1 - map.group; map.active && item < num_keys; item += map.groups) {
      if (item < 0 && !has_carry) item += map.groups;
      if (item >= num_keys) break;
      const int key = item < 0 ? crossing : item, begin = item < 0 ? subtile_start : starts[key];
      const int stop = starts[key + 1];
      if (begin == stop) continue;
      const int end = min((subtile_of(begin) + 1) * subtile_rows, stop);
      const bool is_first = item < 0 || sizes[key] == stop - begin;
      extend(item < 0 ? carries[thread] : total(key), reduce_run(begin, end), is_first);
    }
    // A tree joins the carries of each segment into its first one.
    const int number = has_carry ? map.group - subtile_of(starts[crossing]) - 1 : 0;
    const int left = has_carry ? starts[crossing + 1] - subtile_start : 0;
#pragma unroll 1
    for (int step = 1;; step *= 2) {
      const bool joins = (number & (2 * step - 1)) == 0 && step * subtile_rows < left;
      if (!__syncthreads_or(joins)) break;
      if (joins) carries[thread].append(carries[thread + step * map.lanes]);
    }
    if (has_carry && number == 0) total(crossing).append(carries[thread]);
    __syncthreads();
  }

  __forceinline__ void reduce() {
    find_rows();
#pragma unroll 1
    for (int begin = 0; begin < own_rows; begin += window) {
      const int count = min(own_rows - begin, window);
      list_rows(begin, count);
      sort_rows(count);
      add_rows(count);
    }
    __syncthreads();
  }

  __forceinline__ void write_segments() const {
    const OutputWriter writer{args, map};
#pragma unroll 1
    for (int key = map.group; map.active && key < num_keys; key += map.groups) {
      if (sizes[key]) {
        writer.write(first + key, total(key));
      } else {
        writer.fill(first + key);
      }
    }
  }

  // Normalizes the rows. The last window is still listed, so this takes the windows backwards.
  __forceinline__ void write_rows() const {
    using StatsVector = Vector<Stats, kVector>;
    const auto stats = [&](int key) { return reinterpret_cast<StatsVector*>(&total(key)); };
#pragma unroll 1
    for (int key = map.group; map.active && key < num_keys; key += map.groups) {
      if (sizes[key]) *stats(key) = stats_of(total(key));
    }
#pragma unroll 1
    for (int begin = (own_rows - 1) / window * window; begin >= 0; begin -= window) {
      const int count = min(own_rows - begin, window);
      __syncthreads();
      if (begin + count < own_rows) list_rows(begin, count);
#pragma unroll 1
      for (int at = map.group; map.active && at < count; at += map.groups * kBatchRows) {
        const auto entry = [&](int i) { return at + i * map.groups; };
        Rows::Loaded batch[kBatchRows];
        loader.load_batch(batch, [&](int i) { return listed[min(entry(i), count - 1)]; });
#pragma unroll
        for (int i = 0; i < kBatchRows && entry(i) < count; ++i) {
          const Rows::Loaded& loaded = batch[i];
          const StatsVector& row_stats = *stats(keys[entry(i)]);
          Vector<Result, kVector> results;
          for (int j = 0; j < kVector; ++j) {
            const Wide value = widen_to<Wide>(loaded.values.at[j]);
            const Wide weight = widen_to<Wide>(loaded.weights.at[kNumWeights > 1 ? j : 0]);
            results.at[j] = narrow<Result>(row_stats.at[j].normalize(value, weight));
          }
          results.store(args.output, loaded.row * args.width + map.column);
        }
      }
    }
  }

  // No block has a skipped row among its own, so each zeroes those in one range of all the rows.
  __forceinline__ void clear_skipped_rows() const {
    const int end = min((map.tile + 1) * args.tile_rows, args.num_rows);
#pragma unroll 1
    for (int row = map.tile * args.tile_rows + map.group; map.active && row < end;
         row += map.groups) {
      const bool valid = kOffsets
                             ? row >= offsets.start(0) && row < offsets.start(args.num_segments)
                             : is_within(args.ids[row], 0, args.num_segments);
      if (!valid) Vector<Result, kVector>{}.store(args.output, row * args.width + map.column);
    }
  }
};

extern "C" __global__ void __launch_bounds__(kThreads, 1) reduce_segments(const Args args) {
  pdl_wait();
  const ThreadMap map(args);
  Block block{args, map};
  block.reduce();
  if constexpr (kNormalizes) {
    block.write_rows();
    block.clear_skipped_rows();
  } else {
    block.write_segments();
  }
}
