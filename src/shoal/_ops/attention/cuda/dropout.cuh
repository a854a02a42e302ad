// Draws a dropout mask with the generator that `DropoutMask` defines.
#include "intrinsics.cuh"

struct Args {
  const Seed* seeds;  // may be null
  uint8* keep;
  int64 num_seeds;
  int64 seed;
  int64 threshold;
  int64 count;  // the elements of one mask
  int64 blocks_per_mask;
};

constexpr uint64 kGolden = 0x9E3779B97F4A7C15;

__forceinline__ uint64 split_mix(uint64 state) {
  state += kGolden;
  state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9;
  state = (state ^ state >> 27) * 0x94D049BB133111EB;
  return state ^ state >> 31;
}

extern "C" __global__ void __launch_bounds__(kThreads) draw_mask(const Args args) {
  pdl_wait();
  const uint32 mask = blockIdx.x / uint32(args.blocks_per_mask);
  const int64 block = blockIdx.x - mask * args.blocks_per_mask;
  uint64 key = args.seeds ? 0 : split_mix(args.seed);
  for (int i = 0; i < args.num_seeds; ++i) {
    key = split_mix(key + uint64(args.seeds[mask * args.num_seeds + i]));
  }
  uint8* keep = args.keep + mask * args.count;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const int64 at = (block * kItems + i) * kThreads + threadIdx.x;
    if (at < args.count) keep[at] = int64(split_mix(key + at * kGolden) >> 11) >= args.threshold;
  }
}
