// The arguments of the sorts in `network.cuh` and `block.cuh`.
#pragma once

struct Args {
  const Value* x;
  const Payload* payloads;  // written instead of the indices, unless it is null
  Value* values;            // may be null
  OutIndex* indices;        // may be null
  int64 num_slices;
  int64 length;
  int64 descending;
  // Only the network reads these.
  int64 index_bits;  // slices are padded to this power of two
  int64 first;       // the ranks [first, end) of each slice are written
  int64 end;
};
