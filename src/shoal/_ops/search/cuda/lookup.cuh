// Finds each query's position in its row's table.
//
// Few queries bisect the table. Many go down a tree whose top a block keeps in shared memory. If
// the table does not fit, levels of an index lie between: each holds the last key of every `kFan`
// entries of the level below, so that a step down reads one sector, which is mostly in the cache.
#include "convert.cuh"
#include "nearest.cuh"
#include "sort_keys.cuh"
#include "search.cuh"
#include "tree.cuh"
#include "vector.cuh"

using Key = KeyOf<Common>;

struct Args {
  const Entry* table;
  const Query* queries;
  const Sorter* sorter;
  Position* output;
  Key* index;
  int64 length;  // of a row's table
  int64 count;   // of a row's queries
  int64 rows;
  int64 parts;  // the blocks for each row
  int64 part_length;
  int64 top_levels;
  int64 levels;
  int64 sizes[24];   // of each level, the table being level 0
  int64 starts[24];  // in a row's index, of each level from 1; after the last, its size
};

template <class T>
__forceinline__ Key common_key(T value) {
  if constexpr (kIsSame<T, Common>) {
    return key_of(value);
  } else {
    return key_of(narrow<Common>(widen(value)));
  }
}

// A query that `Common` does not hold takes the key of the neighbour that has its position. If it
// has none on that side, it is `beyond` every entry.
__forceinline__ Key query_key(Query query, bool& beyond) {
  beyond = false;
  if constexpr (kRounds) {
    const Nearest<Common> near = nearest<Common>(query);
    const Key key = key_of(near.value);
    beyond = kRight ? near.below && key == 0 : near.above && key == ~Key(0);
    return kRight ? key - near.below : key + near.above;
  } else {
    return common_key(query);
  }
}

// Whether a query's position counts an entry.
__forceinline__ bool precedes(Key entry, Key query) {
  return kRight ? entry <= query : entry < query;
}

// Calls `visit(i)` for the thread's items among the `left` queries from its first on.
template <class Visit>
__forceinline__ void each_item(int left, Visit visit) {
  if (left > (kItems - 1) * kThreads) {
#pragma unroll
    for (int i = 0; i < kItems; ++i) visit(i);
  } else {
#pragma unroll
    for (int i = 0; i < kItems - 1; ++i) {
      if (i * kThreads < left) visit(i);
    }
  }
}

struct Row {
  const Entry* entries;
  const Sorter* sorter;
  Index length;

  __forceinline__ Row(const Args& args, int64 row)
      : entries(args.table + row * args.length),
        sorter(args.sorter + kSorted * row * args.length),
        length(args.length) {}

  __forceinline__ Key key(Index at) const {
    if constexpr (!kSorted) return common_key(entries[at]);
    const uint64 place = sorter[at];
    require(place < uint64(length), "an index in sorter is out of range");
    return common_key(entries[place]);
  }
  __forceinline__ Index position(Index found, bool beyond) const {
    return !beyond ? found : kRight ? 0 : length;
  }
};

extern "C" __global__ void __launch_bounds__(kThreads) bisect_queries(const Args args) {
  const int64 at = int64(blockIdx.x) * kThreads + threadIdx.x;
  if (at >= args.rows * args.count) return;
  const Row row(args, args.rows > 1 ? at / args.count : 0);
  bool beyond;
  const Key query = query_key(args.queries[at], beyond);
  const auto follows = [&](Index entry) { return !precedes(row.key(entry), query); };
  args.output[at] = row.position(bisect<Index>(0, row.length, follows), beyond);
}

// A level is padded to whole nodes with the table's last key.
extern "C" __global__ void __launch_bounds__(kThreads) build_index(const Args args) {
  const uint32 parts = args.parts, number = blockIdx.x / parts;
  const int64 at = int64(blockIdx.x % parts) * kThreads + threadIdx.x;
  const int64 size = args.starts[args.levels + 1];
  if (at >= size) return;
  int64 level = 1, span = kFan;
  while (at >= args.starts[level + 1]) ++level, span *= kFan;
  const int64 last = min((at - args.starts[level] + 1) * span, args.length) - 1;
  args.index[number * size + at] = Row(args, number).key(last);
}

// Steps from each node in `at` to its first entry that does not precede the query.
template <class T, class ToKey>
__forceinline__ void step_down(const T* level, Index size, const Key (&queries)[kItems],
                               Index (&at)[kItems], ToKey to_key) {
  Vector<T, kFan> nodes[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) nodes[i] = nodes[i].template load<true>(level + at[i] * kFan);
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    at[i] *= kFan;
    for (int j = 0; j < kFan - 1; ++j) at[i] += precedes(to_key(nodes[i].at[j]), queries[i]);
    at[i] = min(at[i], size - 1);  // padding may precede it too
  }
}

__forceinline__ void step_into_table(const Row& row, const Key (&queries)[kItems],
                                     Index (&at)[kItems]) {
  bool whole = !kSorted && Vector<Entry, kFan>::is_aligned(row.entries);
  for (const Index node : at) whole &= node < row.length / kFan;
  if (whole) return step_down(row.entries, row.length, queries, at, common_key<Entry>);
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const Index first = at[i] * kFan, last = min(first + kFan, row.length) - 1;
    at[i] = bisect<Index>(first, last,
                          [&](Index entry) { return !precedes(row.key(entry), queries[i]); });
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks) descend(const Args args) {
  const uint32 parts = args.parts, number = blockIdx.x / parts;
  const Row row(args, number);
  const int64 begin = blockIdx.x % parts * args.part_length, origin = number * args.count + begin;
  const int size = min(args.part_length, args.count - begin);
  const Query* queries = args.queries + origin;
  Position* output = args.output + origin;
  Query ahead[kItems] = {};
  const auto load = [&](int first) {
    each_item(size - first, [&](int i) { ahead[i] = (queries + first)[i * kThreads]; });
  };
  load(threadIdx.x);

  // The tree leaves out the top level's last key, which is the table's.
  const int levels = kIndexed ? args.levels : 0;
  const Key* index = args.index + kIndexed * number * args.starts[levels + 1];
  const Tree<Key> tree{reinterpret_cast<Key*>(dynamic_shared()), int(args.top_levels)};
  tree.build(args.sizes[levels] - 1, ~Key(0),
             [&](int at) { return kIndexed ? index[args.starts[levels] + at] : row.key(at); });
  const Key last = row.key(row.length - 1);
  __syncthreads();

#pragma unroll 1
  for (int first = threadIdx.x; first < size; first += kItems * kThreads) {
    Key keys[kItems];
    bool beyond[kItems];
    for (int i = 0; i < kItems; ++i) keys[i] = query_key(ahead[i], beyond[i]);
    load(first + kItems * kThreads);
    uint32 nodes[kItems];
    tree.count(keys, nodes, precedes);
    Index at[kItems];
    for (int i = 0; i < kItems; ++i) at[i] = min(Index(nodes[i]), Index(args.sizes[levels] - 1));
    if constexpr (kIndexed) {
#pragma unroll 1
      for (int level = levels - 1; level > 0; --level) {
        step_down(index + args.starts[level], args.sizes[level], keys, at, [](Key k) { return k; });
      }
      step_into_table(row, keys, at);
    }
    for (int i = 0; i < kItems; ++i) at[i] = precedes(last, keys[i]) ? row.length : at[i];
    each_item(size - first,
              [&](int i) { (output + first)[i * kThreads] = row.position(at[i], beyond[i]); });
  }
}
