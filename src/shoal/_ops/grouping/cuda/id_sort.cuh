// A stable MSD radix sort of ids in two launches. Any id outside [0, limit) becomes `limit`. Each
// id takes its row number along, or with `kCarries` its row's payload.
//
// The high bits of an id are its bucket, and the low bits are its digit.
// 1. `split_tiles` sorts each tile of ids by bucket, in place, so it needs nothing from other
//    tiles. That leaves one *piece* of each bucket in each tile, and a table says where.
// 2. `sort_buckets` gathers the pieces of a bucket, sorts them by digit, and writes them. The ids
//    of earlier buckets lie before its pieces, so the table also gives its place in the output.
//
// A bucket that is too large for one block is cut into chunks, which exchange their counts before
// they write. Blocks take the buckets and then the chunks by ticket. A block waits only for tickets
// that running blocks hold, so they need not all be resident. If part of its bucket has not been
// taken yet, it puts off its chunk, and sorts it again at the end.
#include "bucket.cuh"
#include "id_key.cuh"

// Returns whether the ids of a tile decrease, also from the id before it. The whole block calls it.
__forceinline__ bool decreases_anywhere(const Args& args, int begin, int size) {
  bool any = false;
#pragma unroll 4
  for (int row = max(begin, 1) + threadIdx.x; row < begin + size; row += kThreads) {
    any |= id_key(args.x[row], args.limit) < id_key(args.x[row - 1], args.limit);
  }
  return __syncthreads_or(any);
}

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    split_tiles(const Args args) {
  pdl_wait();
  pdl_launch_dependents();
  if (args.is_unsorted && *args.is_unsorted == 0) return;
  const int begin = blockIdx.x * int(args.tile_length), limit = args.limit, bits = args.digit_bits;
  const int size = min(int(args.length) - begin, int(args.tile_length));
  DigitSort tile(reinterpret_cast<uint32*>(dynamic_shared()), size, args.buckets);
  Value ids[kItems];
  tile.for_each_item([&](int i, int slot) { ids[i] = args.x[begin + min(slot, size - 1)]; });

  // Clear the state of the next launch while those loads are in flight.
  const int thread = blockIdx.x * kThreads + threadIdx.x;
  if (thread == 0) *args.progress = {};
#pragma unroll 1
  for (int i = thread; i < args.tree_words; i += gridDim.x * kThreads) args.trees[i] = 0;

  int32* const clamped = args.clamped + begin;
  tile.for_each_item([&](int i, int slot) {
    const uint32 key = id_key(ids[i], limit);
    if (args.clamped && slot < size) clamped[slot] = ids[i] < 0 ? -1 : key;
    tile.keys[i] = slot < size ? key >> bits : tile.digits;
    tile.payloads[slot] = (key & ((1u << bits) - 1)) << 16;
  });
  // Two items of each thread are enough to show the disorder of most tiles.
  bool decreases = __syncthreads_or(tile.items > 1 && tile.keys[1] < tile.keys[0]);
  if (!decreases) decreases = decreases_anywhere(args, begin, size);
  if (threadIdx.x == 0) args.decreases[blockIdx.x] = decreases;

  tile.sort([&](int bucket, uint32 start, uint32 count) {
    args.pieces[bucket * int(args.tiles) + blockIdx.x] = count << 16 | start;
  });
  Payload payloads[kItems];
  if constexpr (kCarries) {
    tile.for_each_item(
        [&](int i, int slot) { payloads[i] = args.payloads[begin + min(slot, size - 1)]; });
  }
  tile.write_all([&](int rank, int, int slot) {
    args.entries[begin + rank] = tile.payloads[slot] | uint16(slot - rank);
  });
  if constexpr (kCarries) {
    tile.for_each_item([&](int i, int slot) { tile.payloads[slot] = narrow_payload(payloads[i]); });
    __syncthreads();
    tile.write_all(
        [&](int rank, int, int slot) { args.carried[begin + rank] = tile.payloads[slot]; });
  }
}

// If no tile found its ids out of order, this copies them and returns true.
__forceinline__ bool copy_if_sorted(const Args& args) {
  uint32 any = 0;
#pragma unroll 4
  for (int tile = threadIdx.x; tile < args.tiles; tile += kThreads) any |= args.decreases[tile];
  if (__syncthreads_or(any)) return false;
  constexpr int kInFlight = 8;
  const int last = args.length - 1, step = gridDim.x * kThreads;
#pragma unroll 1
  for (int first = blockIdx.x * kThreads + threadIdx.x; first <= last; first += kInFlight * step) {
    Value ids[kInFlight];
    Carried indices[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int row = min(first + i * step, last);
      ids[i] = args.x[row], indices[i] = kCarries ? narrow_payload(args.payloads[row]) : row;
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int row = first + i * step;
      if (row <= last)
        args.values[row] = id_key(ids[i], args.limit), args.indices[row] = indices[i];
    }
  }
  return true;
}

// A block's current task, in shared memory. One thread calls the methods.
struct Task {
  enum Kind { bucket, chunk, repeated_chunk, none };

  Kind kind;
  Chunk part;   // A whole bucket counts as its only chunk.
  int place;    // of a chunk in the list
  int put_off;  // the place of the last chunk that the block put off, or -1

  __forceinline__ void start(const Args& args, int ticket) {
    kind = bucket, part = {ticket, 0, 1}, place = ticket - args.buckets;
    if (place < 0) return;
    uint64 listed;
    do listed = load_relaxed(&args.progress->listed);
    while (listed >> 32 < args.buckets);
    kind = place < int(listed) ? chunk : put_off >= 0 ? repeated_chunk : none;
    if (kind == none) return;
    __threadfence();
    if (kind == repeated_chunk) place = put_off;
    part = args.chunks[place];
    if (kind == repeated_chunk) put_off = part.next;
  }

  // Announces the chunk's counts. It then either waits for the other chunks, or returns false.
  __forceinline__ bool exchange(const Args& args, const ChunkCounts& counts) {
    const uint32 taken = load_relaxed(&args.progress->taken);
    __threadfence();
    if (kind == chunk) atomicAdd(counts.finished(), 1u);
    if (taken < args.buckets + place - part.number + part.count) {
      args.chunks[place].next = put_off, put_off = place;
      return false;
    }
    while (load_relaxed(counts.finished()) < part.count) continue;
    __threadfence();
    return true;
  }
};

constexpr uint64 kListedBucket = uint64(1) << 32;

// The whole block calls this.
__forceinline__ void list_chunks(const Args& args, int bucket, int size) {
  __shared__ int first;
  const int count = (size - 1) / int(args.chunk_length) + 1;
  if (threadIdx.x == 0) first = atomicAdd(&args.progress->listed, uint64(count));
  __syncthreads();
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += kThreads) args.chunks[first + i] = {bucket, i, count};
  __syncthreads();
  if (threadIdx.x == 0) __threadfence();
}

// It lets no later kernel start early, because that would keep this one's small L1 cache.
extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    sort_buckets(const Args args) {
  pdl_wait();
  if (args.is_unsorted && *args.is_unsorted == 0) return;
  __shared__ Task task;
  __shared__ uint32 heads[kCapacity / kWarp];
  const auto take_ticket = [&] { return threadIdx.x ? 0 : atomicAdd(&args.progress->taken, 1u); };
  int ticket = take_ticket();
  if (threadIdx.x == 0) task.put_off = -1;
  if (copy_if_sorted(args)) return;
  const int digits = 1 << args.digit_bits;
  // For each digit, the distance from a rank in a chunk to the rank in its bucket.
  uint32* const shifts = reinterpret_cast<uint32*>(dynamic_shared());
  for (;;) {
    if (threadIdx.x == 0) task.start(args, ticket);
    __syncthreads();
    const Task::Kind kind = task.kind;
    const Chunk part = task.part;
    if (kind == Task::none) return;
    const ChunkCounts counts{args.trees + max(task.place - part.number, 0) * (digits + 1),
                             part.count, digits};
    for (int i = threadIdx.x; i < kCapacity / kWarp; i += kThreads) heads[i] = 0;
    const Bucket bucket(args, part.bucket);
    const bool is_chunk = kind != Task::bucket;
    if (!is_chunk) {
      if (bucket.size > kCapacity) list_chunks(args, part.bucket, bucket.size);
      if (threadIdx.x == 0) atomicAdd(&args.progress->listed, kListedBucket);
      if (bucket.size > kCapacity || bucket.size == 0) {
        ticket = take_ticket();
        continue;
      }
    }

    const int length = (bucket.size - 1) / part.count + 1, begin = part.number * length;
    DigitSort keys(shifts + max(digits, 4), min(length, bucket.size - begin), digits);
    bucket.gather(args, begin, keys, heads);
    keys.sort([&](int digit, uint32 start, uint32 count) {
      if (is_chunk) shifts[digit] = -start;
      if (kind == Task::chunk) counts.add(part.number, digit, count);
    });
    const bool is_put_off =
        is_chunk && __syncthreads_or(threadIdx.x == 0 && !task.exchange(args, counts));
    ticket = take_ticket();
    if (is_put_off) continue;
    if (is_chunk) {
      scan_entries(
          digits,
          [&](int digit, uint32 earlier) {
            uint32 total, before;
            counts.read(part.number, digit, total, before);
            shifts[digit] += earlier + before;
            return total;
          },
          [&](int digit, uint32 start) {
            shifts[digit] += start;
            return 0;
          });
      __syncthreads();
    }
    keys.write_all([&](int rank, int digit, int slot) {
      const int to = bucket.start + rank + (is_chunk ? shifts[digit] : 0);
      args.values[to] = part.bucket * digits + digit;
      args.indices[to] = keys.payloads[slot];
    });
  }
}
