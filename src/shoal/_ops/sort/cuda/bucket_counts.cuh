// The kernels that let Onesweep sort a long slice in one or two passes, whatever its keys' width.
//
// 1. `sample_slices` estimates the distribution of each slice as a `BucketMap`.
// 2. `count_buckets` counts each bucket's keys. If every bucket fits in a tile, it marks the slice
//    as `kBucketed`. Any other slice gets the usual passes over the bytes of its keys.
// 3. The passes of `bucket_pass.cuh` sort a marked slice stably by bucket, into the spare buffers.
// 4. `bucket_sort.cuh` sorts tiles of whole buckets in shared memory, and writes the outputs.
#include "arrivals.cuh"
#include "bucket_args.cuh"
#include "sort_keys.cuh"
#include "starts.cuh"

using Key = KeyOf<Value>;
constexpr int kWarps = kThreads / kWarp;

__forceinline__ int bucket_passes(const Args& args) { return args.buckets > kDigits ? 2 : 1; }

// Returns a value from one of `strata` equal parts of the slice, at a scrambled place within it.
__forceinline__ Value sample(const Value* x, uint32 length, uint32 stratum, uint32 strata) {
  const uint32 mixed = (stratum + 1) * 0x9E3779B1, random = (mixed ^ mixed >> 15) * 0x85EBCA6B;
  const uint32 size = length / strata, longer = length % strata;
  return x[stratum * size + min(stratum, longer) + (uint64(random) * size >> 32)];
}

// Chooses a grid from the quartiles of one value from each lane. Its pivot is zero, unless the
// values are close together and far from it. Its scale is unusable if buckets would not pay.
__forceinline__ Grid choose_grid(const Args& args, Value value) {
  const int lane = threadIdx.x % kWarp;
  const Key key = key_of(value);
  Key varying = 0;
  int rank = 0, copies = 0;
#pragma unroll 4
  for (int i = 0; i < kWarp; ++i) {
    const Key other = __shfl_sync(kFullMask, key, i);
    rank += other < key || (other == key && i < lane);
    copies += other == key;
    varying |= other ^ key;
  }
  const bool varies = lane < sizeof(Value) && uint8(varying >> 8 * lane);
  const bool saves_passes = __popc(__ballot_sync(kFullMask, varies)) >= bucket_passes(args) + 2;
  const bool overflows = copies > 3 && copies * args.length > kWarp * args.capacity;
  if (!saves_passes || __any_sync(kFullMask, overflows)) return {};
  const auto quartile = [&](int number) {
    const uint32 lanes = __ballot_sync(kFullMask, rank == number * kWarp / 4);
    return __shfl_sync(kFullMask, value, __ffs(lanes) - 1);
  };
  const Value median = quartile(2);
  const Scale spread = distance(quartile(3), quartile(1));
  const Bits<Scale> scale =
      bit_cast<Bits<Scale>>(0x1p28f * fast_reciprocal(spread)) & kInfinity<Scale>;
  return {2 * spread < absolute(distance(median, Value(0))) ? median : 0, bit_cast<Scale>(scale)};
}

// Turns the sample's count for each cell into the cell's shares. A cell weighs as much as its
// heavier neighbor, because the density within it may be that high, and every cell gets a share.
__forceinline__ void find_shares(const uint32* counts, uint32 positions, uint32* cells) {
  constexpr int kOwn = kCells / kThreads;
  __shared__ uint32 warp_totals[kWarps], total;
  const int first = threadIdx.x * kOwn;
  uint32 seen[kOwn + 2], weights[kOwn], sum = 0;
#pragma unroll
  for (int i = 0; i < kOwn + 2; ++i) {
    seen[i] = load_relaxed(counts + min(max(first + i - 1, 0), kCells - 1));
  }
#pragma unroll
  for (int i = 0; i < kOwn; ++i) sum += weights[i] = max(seen[i], max(seen[i + 1], seen[i + 2]));
  uint32 before = exclusive_sum(sum, warp_totals);
  if (threadIdx.x == kThreads - 1) total = before + sum;
  __syncthreads();
  const uint32 unit = (positions - kCells << 16) / total;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    const uint32 start = before * unit >> 16, end = (before += weights[i]) * unit >> 16;
    cells[first + i] = (start + first + i) << 16 | (end - start);
  }
  __syncthreads();
}

extern "C" __global__ void __launch_bounds__(kThreads) sample_slices(const Args args) {
  pdl_wait();
  __shared__ BucketMap map;
  __shared__ uint32 counts[kCells];
  if (args.device_length && *args.device_length != args.length) return;
  const uint32 parts = args.parts, slice = blockIdx.x / parts, part = blockIdx.x % parts;
  const Value* x = args.x + slice * args.length;
  constexpr int kSamples = kItems * kThreads;
  if (threadIdx.x < kWarp) {
    const Grid grid = choose_grid(args, sample(x, args.length, threadIdx.x, kWarp));
    if (threadIdx.x == 0) map.grid = grid;
  }
  for (int i = 0; i < kCells; i += kThreads) counts[i + threadIdx.x] = 0;
  __syncthreads();
  if (!is_positive_and_finite(map.grid.scale)) return;

  Value samples[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    samples[i] =
        sample(x, args.length, (i * kThreads + threadIdx.x) * parts + part, kSamples * parts);
  }
  uint32 points[kItems];
  uint32* totals = args.maps[slice].cells;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    points[i] = map.grid.locate(samples[i], args.descending);
    atomicAdd(counts + (points[i] >> kCellShift), 1u);
  }
  __syncthreads();
#pragma unroll 1
  for (int cell = threadIdx.x; cell < kCells; cell += kThreads) {
    if (counts[cell]) atomicAdd(totals + cell, counts[cell]);
    counts[cell] = 0;
  }
  if (!arrives_last(&args.states[slice].sampled, parts)) return;
  find_shares(totals, args.buckets << (args.bucket_shift - 16), map.cells);

  // This block's sample shows a bucket that is far too large, such as that of a frequent value.
  const uint32 limit = kSamples * uint32(args.capacity) / uint32(args.length) + 10;
  bool overflows = false;
  for (const uint32 point : points) {
    overflows |=
        atomicAdd(counts + (map.position(point) >> args.bucket_shift) % kCells, 1u) > limit;
  }
  if (__syncthreads_or(overflows)) return;
  for (int i = 0; i < kCells; i += kThreads) totals[i + threadIdx.x] = map.cells[i + threadIdx.x];
  if (threadIdx.x == 0) args.maps[slice].grid = map.grid, args.states[slice].has_map = true;
}

// Marks the slice if its buckets fit. Then it replaces their counts with their starts, and writes
// the histograms of their digits. `counts` is shared memory.
__forceinline__ void plan_passes(const Args& args, uint32 slice, uint32* counts) {
  const int thread = threadIdx.x, buckets = args.buckets, bits = args.bucket_digit_bits;
  uint32* starts = args.starts + int64(slice) * buckets;
  uint32 largest = 0, total = 0;  // All of a thread's buckets have the same low digit.
#pragma unroll 8
  for (int bucket = thread; bucket < buckets; bucket += kThreads) {
    const uint32 count = counts[bucket] = load_relaxed(starts + bucket);
    largest = max(largest, count), total += count;
  }
  if (__syncthreads_or(largest > args.capacity)) return;
  find_starts(counts, buckets);
#pragma unroll 1
  for (int bucket = thread; bucket < buckets; bucket += kThreads) starts[bucket] = counts[bucket];

  Bits<Index>* histogram = args.histogram + int64(slice) * sizeof(Value) * kDigits;
  if (total) atomicAdd(histogram + thread % (1 << bits), Bits<Index>(total));
  if (const int first = thread << bits, end = first + (1 << bits); first < buckets) {
    histogram[kDigits + thread] = (end < buckets ? counts[end] : args.length) - counts[first];
  }
  if (thread == 0) {
    args.active_passes[slice] = kBucketed | ((1u << bucket_passes(args)) - 1);
    atomicOr(args.all_active, kBucketed);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, 1024 / kThreads)
    count_buckets(const Args args) {
  pdl_wait();
  constexpr int kBatch = 16, kChunk = kBatch * kThreads;
  __shared__ BucketMap map;
  uint32* counts = reinterpret_cast<uint32*>(dynamic_shared());
  const uint32 parts = args.parts, slice = blockIdx.x / parts, part = blockIdx.x % parts;
  if (!args.states[slice].has_map) return;
  const int length = args.length, buckets = args.buckets;
  stage_map(&map, args.maps + slice);
#pragma unroll 1
  for (int bucket = threadIdx.x; bucket < buckets; bucket += kThreads) counts[bucket] = 0;
  cp_async_wait_all();
  __syncthreads();

  const Grid grid = map.grid;
#pragma unroll 1
  for (int first = part * kChunk + threadIdx.x; first < length; first += parts * kChunk) {
    const Value* own = args.x + slice * args.length + first;
    const auto holds = [&](int i) { return i * kThreads < length - first; };
    Value values[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) values[i] = holds(i) ? own[i * kThreads] : 0;
    uint32 found[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      found[i] = map.position(grid.locate(values[i], args.descending)) >> int(args.bucket_shift);
    }
    // Slots past the end go to a spare bucket, which is cheaper than a branch.
#pragma unroll
    for (int i = 0; i < kBatch; ++i) atomicAdd(counts + (holds(i) ? found[i] : buckets), 1u);
  }
  __syncthreads();
  uint32* totals = args.starts + int64(slice) * buckets;
#pragma unroll 1
  for (int bucket = threadIdx.x; bucket < buckets; bucket += kThreads) {
    if (counts[bucket]) atomicAdd(totals + bucket, counts[bucket]);
  }
  if (arrives_last(&args.states[slice].counted, parts)) plan_passes(args, slice, counts);
}
