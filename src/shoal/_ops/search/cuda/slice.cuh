// The arguments of the search kernels, and the keys of a sorted slice and of its queries.
#pragma once

#include "buckets.cuh"
#include "convert.cuh"
#include "nearest.cuh"
#include "sort_keys.cuh"

using Key = KeyOf<Common>;

struct Args : BucketArgs {
  const Element* seq;
  const Query* queries;
  const Sorter* sorter;
  Position* output;
  Key* index;
  int64 length;  // the elements of one slice
  int64 count;   // the queries for one slice
  int64 slices;
  int64 parts;  // the blocks for each slice
  int64 part_length;
  int64 top_levels;
  int64 levels;
  int64 sizes[24];   // the keys of each level; the slice itself is level 0
  int64 starts[24];  // the offset in a slice's index of each level from 1, then its size
  // Only `partitioned.cuh` reads these.
  Key* spare_keys;    // room for the partitioned queries, if they are wider than the output
  uint16* places;     // the place of each query in its partitioned tile
  int64 bucket_bits;  // log2 of the elements in a bucket
};

template <class T>
__forceinline__ Key common_key(T value) {
  if constexpr (kIsSame<T, Common>) {
    return key_of(value);
  } else {
    return key_of(narrow<Common>(widen(value)));
  }
}

// Returns the key of a query. One that `Common` does not hold takes the key of the neighboring
// value that has the same bound. If there is none on that side, it is `beyond` every element.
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

// Returns whether an element lies before a query's bound.
__forceinline__ bool precedes(Key element, Key query) {
  return kRight ? element <= query : element < query;
}

struct Slice {
  const Element* elements;
  const Sorter* sorter;
  Index length;

  __forceinline__ Slice(const Args& args, int64 slice)
      : elements(args.seq + slice * args.length),
        sorter(args.sorter + kHasSorter * slice * args.length),
        length(args.length) {}

  __forceinline__ Key key(Index at) const {
    if constexpr (!kHasSorter) return common_key(elements[at]);
    const uint64 idx = sorter[at];
    require(idx < uint64(length), "an index in sorter is out of range");
    return common_key(elements[idx]);
  }
  __forceinline__ Index position(Index found, bool beyond) const {
    return !beyond ? found : kRight ? 0 : length;
  }
};
