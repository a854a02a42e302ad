// Draws a dropout mask with the generator that `DropoutMask` defines.
#include "types.cuh"

struct Args {
  const Seed* seeds;  // may be null
  uint8* keep;
  int64 num_seeds;
  int64 seed;
  int64 threshold;
  int64 count;
};

constexpr uint64 kGolden = 0x9E3779B97F4A7C15;

__forceinline__ uint64 split_mix(uint64 state) {
  state += kGolden;
  state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9;
  state = (state ^ state >> 27) * 0x94D049BB133111EB;
  return state ^ state >> 31;
}

extern "C" __global__ void __launch_bounds__(kThreads) draw_mask(const Args args) {
  uint64 key = args.seeds ? 0 : split_mix(args.seed);
  for (int i = 0; i < args.num_seeds; ++i) key = split_mix(key + uint64(args.seeds[i]));
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const int64 at = (int64(blockIdx.x) * kItems + i) * kThreads + threadIdx.x;
    if (at < args.count)
      args.keep[at] = int64(split_mix(key + at * kGolden) >> 11) >= args.threshold;
  }
}
