// Reduces or normalises few rows, in any order, in one launch and with no workspace.
//
// A block owns a share of the segments and a chunk of their columns, and keeps their totals in
// shared memory. It reads every id, and marks the rows that are its own. A window of those at a
// time is then sorted by segment and cut into equal strips, so that all the groups share a long
// segment. The order of the additions depends only on the ids.
#include "ids.cuh"
#include "scan.cuh"
#include "terms.cuh"

struct Args {
  const Value* data;
  const Id* ids;  // or offsets
  const Source* sources;
  const Weight* weights;
  Result* output;
  Position* positions;
  int64 all_rows;
  int64 num_segments;
  int64 width;
  int64 data_rows;
  int64 row_step;  // of `data`
  int64 heads;
  int64 head;  // its columns
  int64 fill;
  int64 correction;
  int64 lanes;
  int64 groups;
  int64 chunks;
  int64 share;         // the segments of a block
  int64 window;        // the most rows that it sorts at once
  int64 dropped_rows;  // how many rows it searches for dropped ones
  // Where the arrays of a `Block` start in shared memory.
  int64 marks;
  int64 earlier;
  int64 listed;
  int64 keys;
  int64 sorted;
  int64 counts;
  int64 starts;
  int64 sizes;
  int64 pieces;
  int64 totals;
};

#include "table.cuh"

using Sum = Partial<Wide>;
using Rows = Terms<Args>;
static_assert(sizeof(Sum) <= kSumBytes);
constexpr int kWarps = kThreads / kWarp;

template <class T>
__forceinline__ T* shared_at(int64 offset) {
  return reinterpret_cast<T*>(dynamic_shared() + int(offset));
}

// Every thread of the block calls each method. A segment's *key* is its place in the share.
struct Block {
  const Args& args;
  const Place& place;
  const int thread = threadIdx.x, warp = thread / kWarp, lane = thread % kWarp;
  const int rows = args.all_rows, words = (rows + kWarp - 1) / kWarp, window = args.window;
  const int first = place.tile * args.share, share = min(args.share, args.num_segments - first);
  const Offsets<Id> offsets{args.ids, Index(rows)};
  const Rows terms{args, place.column};

  uint32* const marks = shared_at<uint32>(args.marks);  // a bit for each row
  int* const earlier = shared_at<int>(args.earlier);    // the marks before each word of those
  int* const listed = shared_at<int>(args.listed);      // the window's rows, ascending
  uint16* const keys = shared_at<uint16>(args.keys);    // of those
  int* const sorted = shared_at<int>(args.sorted);      // the same rows, by key
  int* const counts = shared_at<int>(args.counts);      // [warp, key]
  int* const starts = shared_at<int>(args.starts);      // of each key in `sorted`
  int* const sizes = shared_at<int>(args.sizes);        // of each key, in the windows so far
  Sum* const pieces = shared_at<Sum>(args.pieces);      // one for each thread
  Sum* const totals = shared_at<Sum>(args.totals) + (thread - place.group * place.lanes);

  int own;  // the number of the block's rows

  __forceinline__ Sum& total(int key) const { return totals[key * place.lanes]; }

  static __forceinline__ bool is_among(Id id, uint32 first, uint32 count) {
    return (sizeof(Id) < 8 || uint64(id) >> 32 == 0) & (uint32(id) - first < count);
  }

  __forceinline__ int key_of(int row) const {
    if constexpr (!kOffsets) return uint32(args.ids[row]) - first;
    return bisect(0, share - 1, [&](int key) { return offsets.start(first + key + 1) > row; });
  }

  __forceinline__ void find_rows() {
    if (thread < share) sizes[thread] = 0;
    if constexpr (kOffsets) {
      require_ordered_offsets(thread >= share || offsets.size(first + thread) >= 0);
      own = offsets.start(first + share) - offsets.start(first);
    } else {
      mark_rows();
      __syncthreads();
      const int step = (words + kThreads - 1) / kThreads, end = min((thread + 1) * step, words);
      int count = 0;
#pragma unroll 1
      for (int word = thread * step; word < end; ++word) count += __popc(marks[word]);
      __shared__ int warp_totals[kWarps];
      int before = exclusive_sum(count, warp_totals);
#pragma unroll 1
      for (int word = thread * step; word < end; ++word) {
        earlier[word] = before;
        before += __popc(marks[word]);
      }
      __syncthreads();
      own = words ? earlier[words - 1] + __popc(marks[words - 1]) : 0;
    }
  }

  // A warp marks `kWarps` words at a time, so those left over are at most one for each warp.
  __forceinline__ void mark_rows() const {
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
        bits.at[i] = __ballot_sync(kFullMask, is_among(ids[i], first, share));
      }
      using Words = decltype(bits)::Words;
      if (lane == 0) *reinterpret_cast<Words*>(marks + word) = bit_cast<Words>(bits);
    }
    const uint32 bits = __ballot_sync(kFullMask, last < rows && is_among(last_id, first, share));
    if (lane == 0 && last < rows) marks[whole + warp] = bits;
  }

  // A thread lists a few marks, and a warp many. Full words come together if the ids are sorted or
  // skewed, so neighbouring ones go to different warps.
  __forceinline__ void list_marks(int begin, int count) const {
    const auto put = [&](int at, int row) {
      if (uint32(at) < uint32(count)) listed[at] = row;
    };
#pragma unroll 1
    for (int base = 0; base < words; base += kThreads) {
      const int word = base + threadIdx.x * (kWarps + 1) % kThreads;
      uint32 bits = word < words ? marks[word] : 0;
      int at = word < words ? earlier[word] - begin : 0;
      if (at >= count || at <= -kWarp) bits = 0;
      const bool many = __popc(bits) > kFewMarks;
#pragma unroll 1
      for (uint32 lanes = __ballot_sync(kFullMask, many); lanes; lanes &= lanes - 1) {
        const int from = __ffs(lanes) - 1;
        const uint32 its_bits = __shfl_sync(kFullMask, bits, from);
        const int its_at = __shfl_sync(kFullMask, at, from) + count_lower_lanes(its_bits);
        const int row = __shfl_sync(kFullMask, word, from) * kWarp + lane;
        if (its_bits >> lane & 1) put(its_at, row);
      }
#pragma unroll 1
      for (; bits && !many; bits &= bits - 1) put(at++, word * kWarp + __ffs(bits) - 1);
    }
  }

  // Lists `count` of the block's rows with their keys, from the one numbered `begin`.
  __forceinline__ void list_rows(int begin, int count) const {
    if constexpr (!kOffsets) {
      list_marks(begin, count);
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

  // A stable counting sort of the list, of which each warp takes a part.
  __forceinline__ void sort_rows(int count) const {
    const int part = (count + kWarps - 1) / kWarps, end = min((warp + 1) * part, count);
#pragma unroll 1
    for (int key = lane; key < share; key += kWarp) counts[warp * share + key] = 0;
    __syncwarp();
#pragma unroll 1
    for (int at = warp * part + lane; at < end; at += kWarp) {
      atomicAdd(counts + warp * share + keys[at], 1);
    }
    __syncthreads();
    int size = 0;
    if (thread < share) {
      int parts[kWarps];
#pragma unroll
      for (int i = 0; i < kWarps; ++i) parts[i] = counts[i * share + thread];
#pragma unroll
      for (int i = 0; i < kWarps; ++i) counts[i * share + thread] = size, size += parts[i];
      sizes[thread] += size;
    }
    __shared__ int warp_totals[kWarps];
    const int start = exclusive_sum(size, warp_totals);
    if (thread <= share) starts[thread] = start;
    __syncthreads();
#pragma unroll 1
    for (int at = warp * part + lane; at - lane < end; at += kWarp) {
      const uint32 key = at < end ? keys[at] : share, equal = __match_any_sync(kFullMask, key);
      const int rank = count_lower_lanes(equal);
      int* const taken = counts + warp * share + key;
      if (at < end) sorted[starts[key] + *taken + rank] = listed[at];
      __syncwarp();
      if (at < end && rank == 0) *taken += __popc(equal);
      __syncwarp();
    }
    __syncthreads();
  }

  // Of the sorted rows [begin, end), at least one. Summing each batch first rounds less often.
  __forceinline__ Sum reduce_run(int begin, int end) const {
    Sum run{};
#pragma unroll 1
    for (int at = begin; at < end; at += kBatchRows) {
      Rows::Loaded loaded[kBatchRows];
      terms.load_batch(loaded, [&](int i) { return sorted[min(at + i, end - 1)]; });
      Sum batch = Rows::lift(loaded[0]);
#pragma unroll
      for (int i = 1; i < kBatchRows; ++i) {
        if (at + i < end) batch.append(Rows::lift(loaded[i]));
      }
      extend(run, batch, at == begin);
    }
    return run;
  }

  static __forceinline__ void extend(Sum& sum, const Sum& later, bool is_first) {
    if (is_first) sum.restart(later);
    sum.append(later);
  }

  // Adds the sorted rows to the totals. Those of a segment are its *head*, up to the end of the
  // strip in which it begins, and then one *piece* from each further strip.
  __forceinline__ void add_rows(int count) const {
    const int strip = max(uint32(count + place.groups - 1) / place.groups, uint32(kBatchRows));
    const auto strip_of = [&](uint32 at) -> int { return at / uint32(strip); };
    const int strip_start = place.group * strip;
    const int crossing = bisect(0, share, [&](int key) { return starts[key + 1] > strip_start; });
    const bool has_piece = place.active && crossing < share && starts[crossing] < strip_start;
    // A group takes its piece, and then some heads. The last groups are the least likely to have a
    // piece, so they take the first heads.
#pragma unroll 1
    for (int item = -1 - place.group; place.active && item < share; item += place.groups) {
      if (item < 0 && !has_piece) item += place.groups;
      if (item >= share) break;
      const int key = item < 0 ? crossing : item, begin = item < 0 ? strip_start : starts[key];
      const int stop = starts[key + 1];
      if (begin == stop) continue;
      const int end = min((strip_of(begin) + 1) * strip, stop);
      const bool is_first = item < 0 || sizes[key] == stop - begin;
      extend(item < 0 ? pieces[thread] : total(key), reduce_run(begin, end), is_first);
    }
    // A tree joins the pieces of each segment into its first.
    const int number = has_piece ? place.group - strip_of(starts[crossing]) - 1 : 0;
    const int left = has_piece ? starts[crossing + 1] - strip_start : 0;
#pragma unroll 1
    for (int step = 1;; step *= 2) {
      const bool joins = (number & (2 * step - 1)) == 0 && step * strip < left;
      if (!__syncthreads_or(joins)) break;
      if (joins) pieces[thread].append(pieces[thread + step * place.lanes]);
    }
    if (has_piece && number == 0) total(crossing).append(pieces[thread]);
    __syncthreads();
  }

  __forceinline__ void reduce() {
    find_rows();
#pragma unroll 1
    for (int begin = 0; begin < own; begin += window) {
      const int count = min(own - begin, window);
      list_rows(begin, count);
      sort_rows(count);
      add_rows(count);
    }
    __syncthreads();
  }

  __forceinline__ void write_table() const {
    const Table table{args, place};
#pragma unroll 1
    for (int key = place.group; place.active && key < share; key += place.groups) {
      if (sizes[key]) {
        table.write(first + key, total(key));
      } else {
        table.fill(first + key);
      }
    }
  }

  // The last window is still listed, so the windows are taken backwards.
  __forceinline__ void write_rows() const {
    using Summaries = Vector<Summary, kVector>;
    const auto summaries = [&](int key) { return reinterpret_cast<Summaries*>(&total(key)); };
#pragma unroll 1
    for (int key = place.group; place.active && key < share; key += place.groups) {
      if (sizes[key]) *summaries(key) = summarise(total(key));
    }
#pragma unroll 1
    for (int begin = (own - 1) / window * window; begin >= 0; begin -= window) {
      const int count = min(own - begin, window);
      __syncthreads();
      if (begin + count < own) list_rows(begin, count);
#pragma unroll 1
      for (int at = place.group; place.active && at < count; at += place.groups * kBatchRows) {
        const auto entry = [&](int i) { return at + i * place.groups; };
        Rows::Loaded batch[kBatchRows];
        terms.load_batch(batch, [&](int i) { return listed[min(entry(i), count - 1)]; });
#pragma unroll
        for (int i = 0; i < kBatchRows && entry(i) < count; ++i) {
          const Rows::Loaded& loaded = batch[i];
          const Summaries& by = *summaries(keys[entry(i)]);
          Vector<Result, kVector> results;
          for (int j = 0; j < kVector; ++j) {
            const Wide value = widen_to<Wide>(loaded.values.at[j]);
            const Wide weight = widen_to<Wide>(loaded.weights.at[kWeights > 1 ? j : 0]);
            results.at[j] = narrow<Result>(by.at[j].normalise(value, weight));
          }
          results.store(args.output, loaded.row * args.width + place.column);
        }
      }
    }
  }

  // No block owns a dropped row, so each clears those among a part of all the rows.
  __forceinline__ void clear_dropped_rows() const {
    const int end = min((place.tile + 1) * args.dropped_rows, args.all_rows);
#pragma unroll 1
    for (int row = place.tile * args.dropped_rows + place.group; place.active && row < end;
         row += place.groups) {
      const bool kept = kOffsets ? row >= offsets.start(0) && row < offsets.start(args.num_segments)
                                 : is_among(args.ids[row], 0, args.num_segments);
      if (!kept) Vector<Result, kVector>{}.store(args.output, row * args.width + place.column);
    }
  }
};

extern "C" __global__ void __launch_bounds__(kThreads, 1) reduce_shares(const Args args) {
  const Place place(args);
  Block block{args, place};
  block.reduce();
  if constexpr (kSummarises) {
    block.write_rows();
    block.clear_dropped_rows();
  } else {
    block.write_table();
  }
}
