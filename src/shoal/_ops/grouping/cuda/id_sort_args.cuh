// The arguments of id_sort.cuh, and the state that its blocks share.
#pragma once

#include "types.cuh"

// A 64-bit payload is an index, and saturates at 32 bits.
using Carried = Conditional<sizeof(Payload) == 8, uint32, Payload>;

// Blocks poll `listed`, so it has its own sector.
struct Progress {
  alignas(32) uint32 taken;   // tickets handed out
  alignas(32) uint64 listed;  // the buckets that have listed any chunks of theirs, above the chunks
};

// A part of a bucket that is too large for one block.
struct alignas(16) Chunk {
  int bucket, number, count;  // It has this number among the bucket's `count` chunks.
  int next;                   // the chunk that the same block had put off before this one, or -1
};

struct Args {
  const Value* x;
  const Payload* payloads;
  int32* clamped;  // the ids in input order, clamped to [-1, limit]; may be null
  int32* values;
  Carried* indices;
  const uint64* is_unsorted;  // If this points to 0, nothing is written.
  uint32* entries;            // an id's digit, above the distance from the entry to its row
  Carried* carried;           // the payload of each entry
  uint32* pieces;             // [bucket, tile]: a length, above a start in the tile
  uint32* decreases;          // [tile]: whether its ids are out of order
  uint32* trees;              // [chunk, digit + 1]: the storage of each bucket's `ChunkCounts`
  Chunk* chunks;
  Progress* progress;
  int64 length;
  int64 limit;
  int64 tile_length;
  int64 tiles;
  int64 buckets;
  int64 digit_bits;
  int64 chunk_length;
  int64 tree_words;
};

__forceinline__ Carried narrow_payload(Payload payload) { return min(payload, Payload(~0u)); }
