// A step of Onesweep that sorts the bucketed slices by one digit of each key's bucket.
// `bucket_counts.cuh` describes the whole sort.
#include "tile_loop.cuh"

struct Args : LoopArgs {
  const BucketMap* maps;  // [slice]
  int64 bucket_shift;
  int64 bucket_digit_bits;
};

struct BucketDigits : TaskTaker {
  static constexpr bool kHasDigits = true;
  const BucketMap& map;
  uint32 shift, mask;
  Grid grid;

  __forceinline__ void await_digits() {
    cp_async_wait_all();
    __syncthreads();
    grid = map.grid;
  }
  __forceinline__ uint32 digit(Element element) const {
    return map.position(grid.locate(element, args.descending)) >> shift & mask;
  }
};

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm) bucket_pass(const Args args) {
  pdl_wait();
  // The sorted tile overwrites the map, as it does the ranker.
  BucketMap& map = *reinterpret_cast<BucketMap*>(dynamic_shared() + sizeof(Ranker));
  const uint32 bits = args.bucket_digit_bits, shift = args.bucket_shift + args.step * bits;
  sort_tiles(args, kBucketed, [&](uint32 slice, const TaskTaker& taker) {
    stage_map(&map, args.maps + slice);
    return BucketDigits{taker, map, shift, (1u << bits) - 1};
  });
}
