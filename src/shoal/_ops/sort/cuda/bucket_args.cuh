// The arguments of the kernels in `bucket_counts.cuh` and `bucket_sort.cuh`.
#pragma once

#include "bucket_map.cuh"

struct SliceState {
  uint32 sampled, counted;  // the numbers of blocks that have finished
  uint32 has_map;
};

struct Args {
  const Value* x;
  const Payload* payloads;      // carried instead of the indices, unless it is null
  const uint64* device_length;  // the true length of a single slice; may be null
  const Value* spare_values;
  const Payload* spare_payloads;
  Value* values;
  OutIndex* indices;
  // The rest start as zeros. The first three are Onesweep's.
  Bits<Index>* histogram;
  uint32* active_passes;
  uint32* all_active;
  BucketMap* maps;     // [slice]
  SliceState* states;  // [slice]
  uint32* starts;      // [slice, bucket]: first the counts
  int64 num_slices;
  int64 length;
  int64 descending;
  int64 writes_values;
  int64 capacity;  // of a tile of `sort_buckets`
  int64 buckets;
  int64 bucket_shift;
  int64 bucket_digit_bits;
  int64 parts;  // blocks per slice or, in `sort_buckets`, groups of buckets
  int64 group;  // buckets per group; fewer than the lanes of a warp
};
