// The key by which a segment id is sorted.
#pragma once

#include "convert.cuh"

// Any id outside [0, limit) becomes `limit`.
__forceinline__ uint32 id_key(Value id, uint32 limit) {
  return Bits<Widened<Value>>(widen(id)) < limit ? uint32(id) : limit;
}
