// Finds the lower or upper bound of each query in its slice of a sorted sequence.
//
// Few queries each run a binary search in global memory. Many descend a tree that each block builds
// in shared memory, in Eytzinger layout. If a slice does not fit there, a static B+-tree index lies
// between the two. Each of its levels holds the last key of every `kFanout` keys of the level
// below, so a step down reads one sector, which is mostly in the cache.
#include "search.cuh"
#include "slice.cuh"
#include "tree.cuh"
#include "vector.cuh"

// Calls `use(i)` for each of the thread's items, if `left` queries remain from its first on.
template <class Use>
__forceinline__ void for_each_item(int left, Use use) {
  if (left > (kItems - 1) * kThreads) {
#pragma unroll
    for (int i = 0; i < kItems; ++i) use(i);
  } else {
#pragma unroll
    for (int i = 0; i < kItems - 1; ++i) {
      if (i * kThreads < left) use(i);
    }
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) binary_search(const Args args) {
  pdl_wait();
  const int64 at = int64(blockIdx.x) * kThreads + threadIdx.x;
  if (at >= args.slices * args.count) return;
  const Slice slice(args, args.slices > 1 ? at / args.count : 0);
  bool beyond;
  const Key query = query_key(args.queries[at], beyond);
  const auto follows = [&](Index element) { return !precedes(slice.key(element), query); };
  args.output[at] = slice.position(bisect<Index>(0, slice.length, follows), beyond);
}

// Writes all levels of the index. Each is padded to whole nodes with the slice's last key.
extern "C" __global__ void __launch_bounds__(kThreads) build_index(const Args args) {
  pdl_wait();
  if (kIndexed && is_partitioned(args)) return;
  const uint32 parts = args.parts, number = blockIdx.x / parts;
  const int64 at = int64(blockIdx.x % parts) * kThreads + threadIdx.x;
  const int64 size = args.starts[args.levels + 1];
  if (at >= size) return;
  int64 level = 1, span = kFanout;
  while (at >= args.starts[level + 1]) ++level, span *= kFanout;
  const int64 last = min((at - args.starts[level] + 1) * span, args.length) - 1;
  args.index[number * size + at] = Slice(args, number).key(last);
}

// Steps from each node in `at` to its first element that does not precede the query.
template <class T, class ToKey>
__forceinline__ void step_down(const T* level, Index size, const Key (&queries)[kItems],
                               Index (&at)[kItems], ToKey to_key) {
  Vector<T, kFanout> nodes[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) nodes[i] = nodes[i].template load<true>(level + at[i] * kFanout);
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    at[i] *= kFanout;
    for (int j = 0; j < kFanout - 1; ++j) at[i] += precedes(to_key(nodes[i].at[j]), queries[i]);
    at[i] = min(at[i], size - 1);  // padding may precede it too
  }
}

__forceinline__ void step_into_slice(const Slice& slice, const Key (&queries)[kItems],
                                     Index (&at)[kItems]) {
  bool whole = !kHasSorter && Vector<Element, kFanout>::is_aligned(slice.elements);
  for (const Index node : at) whole &= node < slice.length / kFanout;
  if (whole) return step_down(slice.elements, slice.length, queries, at, common_key<Element>);
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const Index first = at[i] * kFanout, last = min(first + kFanout, slice.length) - 1;
    at[i] = bisect<Index>(first, last,
                          [&](Index element) { return !precedes(slice.key(element), queries[i]); });
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    tree_search(const Args args) {
  pdl_wait();
  if (kIndexed && is_partitioned(args)) return;
  const uint32 parts = args.parts, number = blockIdx.x / parts;
  const Slice slice(args, number);
  const int64 begin = blockIdx.x % parts * args.part_length, origin = number * args.count + begin;
  const int size = min(args.part_length, args.count - begin);
  const Query* queries = args.queries + origin;
  Position* output = args.output + origin;
  Query ahead[kItems] = {};
  const auto load = [&](int first) {
    for_each_item(size - first, [&](int i) { ahead[i] = (queries + first)[i * kThreads]; });
  };
  load(threadIdx.x);

  // Build the tree from the top level, without its last key, which is also the slice's last.
  const int levels = kIndexed ? args.levels : 0;
  const Key* index = args.index + kIndexed * number * args.starts[levels + 1];
  const Tree<Key> tree{reinterpret_cast<Key*>(dynamic_shared()), int(args.top_levels)};
  tree.build(args.sizes[levels] - 1, ~Key(0),
             [&](int at) { return kIndexed ? index[args.starts[levels] + at] : slice.key(at); });
  const Key last = slice.key(slice.length - 1);
  __syncthreads();

#pragma unroll 1
  for (int first = threadIdx.x; first < size; first += kItems * kThreads) {
    // Convert this batch of queries, and start to load the next.
    Key keys[kItems];
    bool beyond[kItems];
    for (int i = 0; i < kItems; ++i) keys[i] = query_key(ahead[i], beyond[i]);
    load(first + kItems * kThreads);
    // Descend the tree, then the index, and then the slice itself.
    uint32 nodes[kItems];
    tree.count(keys, nodes, precedes);
    Index at[kItems];
    for (int i = 0; i < kItems; ++i) at[i] = min(Index(nodes[i]), Index(args.sizes[levels] - 1));
    if constexpr (kIndexed) {
#pragma unroll 1
      for (int level = levels - 1; level > 0; --level) {
        step_down(index + args.starts[level], args.sizes[level], keys, at, [](Key k) { return k; });
      }
      step_into_slice(slice, keys, at);
    }
    for (int i = 0; i < kItems; ++i) at[i] = precedes(last, keys[i]) ? slice.length : at[i];
    for_each_item(size - first, [&](int i) {
      (output + first)[i * kThreads] = slice.position(at[i], beyond[i]);
    });
  }
}
