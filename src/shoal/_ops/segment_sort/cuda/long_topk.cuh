// Selects the first k of the slices that `short_segments.cuh` has listed, in one pass over them.
//
// A block selects the first k of a tile, and keeps them in input order. For a long slice those are
// candidates, and the candidates of neighboring tiles form a tile of the next level of a tree. The
// last block to finish its part of that tile goes on to select from it, so no block ever waits. The
// block that reaches the root sorts its k by counting.
#include "arrivals.cuh"
#include "results.cuh"
#include "tile_keys.cuh"

struct Args : OrderArgs {
  // These two hold k candidates for each node of each tree. A slice has two nodes for each tile.
  Key* candidate_keys;
  Index* candidate_indices;  // within the slice
};

// Selects from tile `node` of a slice, and climbs the tree for as long as it arrives last.
__forceinline__ void select_from(const Args& args, const Slice& slice, uint32 first_tile,
                                 uint32 node) {
  __shared__ Key chosen_keys[kThreads];
  __shared__ int chosen_slots[kThreads];
  const Index* order = order_of(args);
  const Value* x = columns_of(args, order) + origin_of(args, slice);
  const Direction<Value> direction(args.descending);
  const int thread = threadIdx.x, k = args.k;
  const uint32 fan_in = kTileKeys / k;
  const Index begin = Index(node) * kTileKeys;
  TileKeys tile;
  tile.load(x + begin, min(slice.length - begin, Index(kTileKeys)),
            [&](Value value) { return direction.key(value); });

  const Index* indices = nullptr;  // of the tile's slots, above the leaves
  int64 level = int64(first_tile) * 2 * k;
  Tile* counters = args.tiles + first_tile;
  Index index;
  Value value;
#pragma unroll 1
  for (uint32 nodes = (slice.length + kTileKeys - 1) / kTileKeys;;) {
    Threshold threshold{0, 0, Count(k), false};
#pragma unroll 1
    for (int pass = 0; pass < kPasses && !threshold.is_final; ++pass) {
      threshold.narrow(tile.count_digit(threshold, shift_of(pass)), shift_of(pass), false);
    }
    tile.collect(threshold, false, chosen_slots);
    if (thread < k) {
      index = indices ? indices[chosen_slots[thread]] : begin + chosen_slots[thread];
      value = x[min(index, slice.length - 1)];
    }
    if (nodes == 1) break;

    if (thread < k) {
      const Key key = index < slice.length ? direction.key(value) : kLastKey<Value>;
      args.candidate_keys[level + int64(node) * k + thread] = key;
      args.candidate_indices[level + int64(node) * k + thread] = index;
    }
    node /= fan_in;
    const uint32 children = min(fan_in, nodes - node * fan_in);
    if (!arrives_last(&counters[node].arrivals, children)) return;
    const int64 first = level + int64(node) * fan_in * k;
    tile.load(args.candidate_keys + first, children * k, [](Key key) { return key; });
    indices = args.candidate_indices + first;
    level += int64(nodes) * k;
    nodes = (nodes + fan_in - 1) / fan_in;
    counters += nodes;
  }

  if (thread < k) chosen_keys[thread] = direction.key(value);
  __syncthreads();
  if (thread >= k) return;
  const Found found{value, slice.start + index};
  write_top(args, order, slice, rank_by_counting(chosen_keys, k), [&](int) { return found; });
}

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm) select_top(const Args args) {
  pdl_wait();
  const uint32 tiles = args.list_sizes->tiles(), tasks = tiles + args.list_sizes->medium_slices;
#pragma unroll 1
  for (uint32 task = blockIdx.x; task < tasks; task += gridDim.x) {
    const bool is_long = task < tiles;
    const Slice slice = is_long ? args.tiles[task].slice : args.medium_slices[task - tiles];
    const uint32 first_tile = is_long ? args.tiles[task].first_tile : task;
    select_from(args, slice, first_tile, task - first_tile);
  }
}
