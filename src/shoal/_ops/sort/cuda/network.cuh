// Sorts a tile of short slices with the network of `warp_sort.cuh`, and writes a range of their
// ranks. `kSelected` is 0, or more than the last of those ranks.
#include "slice_args.cuh"
#include "stage.cuh"
#include "warp_sort.cuh"

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm) network_sort(const Args args) {
  pdl_wait();
  const int length = args.length, bits = args.index_bits, lanes = (1u << bits) / kItems;
  const int tile_slices = kThreads * kItems >> bits, own_slice = threadIdx.x * kItems >> bits;
  const int64 first_slice = int64(blockIdx.x) * tile_slices, origin = first_slice * length;
  const int slices = min(args.num_slices - first_slice, int64(tile_slices));
  uint8* free = dynamic_shared();
  const Value* tile =
      stage(free, args.x, args.num_slices * length, origin, origin + slices * length);
  cp_async_wait_all();
  __syncthreads();

  const int lane = threadIdx.x & (lanes - 1), start = min(own_slice, slices - 1) * length;
  const Direction<Value> direction(args.descending);
  WarpSlice<kItems> slice{tile + start, direction, length, bits, lanes, lane};
  slice.sort<kSelected>(args.end);

  // Results pass through shared memory, so that the stores to global memory coalesce.
  uint32* results = reinterpret_cast<uint32*>(free);
  const uint32 kept = args.end - args.first, rank = lane * kItems - int(args.first);
#pragma unroll
  for (int i = 0; i < (kSelected ? kSelected : kItems); ++i) {
    if (rank + i < kept) results[skew(own_slice * kept + rank + i)] = start << 16 | slice.index(i);
  }
  __syncthreads();
  Value* values = args.values + first_slice * kept;
  OutIndex* indices = args.indices + first_slice * kept;
#pragma unroll 4
  for (int at = threadIdx.x; at < slices * int(kept); at += kThreads) {
    const uint32 result = results[skew(at)], index = result & 0xFFFF;
    const uint32 source = (result >> 16) + index;
    if (args.values) values[at] = tile[source];
    if (args.indices) indices[at] = args.payloads ? args.payloads[origin + source] : index;
  }
}
