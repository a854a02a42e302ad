// Sums lengths into offsets, by reduce-then-scan.
//
// Each block has one part of the lengths. The first kernel sums each part, and is not launched if
// there is only one. In the second, a block adds up the earlier parts and scans its own, a tile at
// a time. Sums are unsigned and may wrap, but the first one that is out of range is exact, because
// it adds two numbers that are in range. So checking every length and every sum catches any
// overflow.
#include "intrinsics.cuh"
#include "scan.cuh"

struct Args {
  const Length* lengths;
  Output* offsets;
  uint64* totals;  // of each part
  int64 count;
  int64 part_size;
  int64 limit;
};

constexpr int kWarps = kThreads / kWarp;

// Returns the sums of the values of the earlier warps and of all warps. Each warp has one value.
struct WarpSums {
  uint64 earlier = 0, all = 0;

  __forceinline__ explicit WarpSums(uint64 value) {
    __shared__ uint64 values[kWarps];
    if (threadIdx.x % kWarp == 0) values[threadIdx.x / kWarp] = value;
    __syncthreads();
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
      if (warp == threadIdx.x / kWarp) earlier = all;
      all += values[warp];
    }
    __syncthreads();
  }
};

template <class T>
__forceinline__ uint64 block_sum(const T* values, int64 begin, int64 end) {
  uint64 sum = 0;
#pragma unroll 8
  for (int64 at = begin + threadIdx.x; at < end; at += kThreads) sum += values[at];
  return WarpSums(warp_sum(sum)).all;
}

extern "C" __global__ void __launch_bounds__(kThreads) sum_parts(const Args args) {
  pdl_wait();
  const int64 begin = blockIdx.x * args.part_size;
  const uint64 total = block_sum(args.lengths, begin, min(begin + args.part_size, args.count));
  if (threadIdx.x == 0) args.totals[blockIdx.x] = total;
}

extern "C" __global__ void __launch_bounds__(kThreads) write_offsets(const Args args) {
  pdl_wait();
  const int64 begin = blockIdx.x * args.part_size, end = min(begin + args.part_size, args.count);
  const uint64 limit = args.limit;
  uint64 carry = block_sum(args.totals, 0, blockIdx.x);
  if (blockIdx.x == 0 && threadIdx.x == 0) args.offsets[0] = 0;
  bool has_negative = false, overflows = false;
  for (int64 tile = begin; tile < end; tile += kThreads * kItems) {
    // Each warp scans consecutive lengths, 32 at a time.
    const int64 first = tile + threadIdx.x / kWarp * kWarp * kItems + threadIdx.x % kWarp;
    uint64 sums[kItems], total = 0;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      sums[i] = first + i * kWarp < end ? args.lengths[first + i * kWarp] : 0;
    }
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      has_negative |= kIsSigned<Length> && int64(sums[i]) < 0;
      overflows |= sums[i] > limit;
      sums[i] = total + inclusive_warp_sum(sums[i]);
      total = __shfl_sync(kFullMask, sums[i], kWarp - 1);
    }
    const WarpSums warps(total);
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const uint64 offset = carry + warps.earlier + sums[i];
      overflows |= offset > limit;
      if (first + i * kWarp < end) args.offsets[first + i * kWarp + 1] = offset;
    }
    carry += warps.all;
  }
  require(!has_negative, "lengths must not be negative");
  require(!overflows, "lengths must not be negative, and offsets must be able to hold their sum");
}
