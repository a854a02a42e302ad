// The arguments of the attention kernels, and how their threads cover the heads.
//
// A team of `kLanes` adjacent threads holds one head in its registers. A group has one team for
// each head of a chunk, and reduces one span of the sorted edges. A block takes adjacent spans.
#pragma once

#include "convert.cuh"
#include "vector.cuh"

using Wide = Widened<Value>;

// What the backward pass needs of one head of one target, in one load.
struct alignas(16) Summary {
  Wide greatest, reciprocal;  // the forward pass's statistics
  Wide mean_gradient;         // the mean of the weights' gradients under the softmax
};

struct Args {
  const Value* query;
  const Value* key;
  const Value* value;
  const Bias* bias;
  const Wide* vector;
  const uint8* keep;
  Value* output;
  Wide* statistics;  // may be null in the forward pass
  const Value* cotangent;
  Summary* summaries;
  Value* query_gradient;
  Value* key_gradient;
  Value* value_gradient;
  Bias* bias_gradient;  // may be null
  Wide* vector_gradient;
  // A pass sorts the edges by one end, which is their segment. The other end is their neighbor.
  // For each of these three, null stands for 0, 1, 2 and so on.
  const Id* segments;         // in ascending order
  const Id* order;            // the edge at each position of `segments`
  const Neighbor* neighbors;  // of each edge
  // The partial results that pass from one launch to the next.
  const Word128* carries_in;
  Word128* carries_out;
  int64 num_edges;
  int64 num_segments;
  int64 num_neighbors;
  int64 heads;
  int64 key_dim;
  int64 value_dim;
  int64 scale;  // These three are the bits of a `Wide`.
  int64 slope;
  int64 keep_scale;
  int64 chunk_heads;
  int64 groups;       // per block
  int64 tiles;        // blocks per chunk
  int64 tile_blocks;  // Any further blocks fill the empty segments.
  int64 span_edges;
  int64 staged_edges;  // of each span at once
};

struct Team {
  int lane, group;
  Index head, first_span, span;  // `first_span` is the block's
  bool writes;  // A spare team repeats another's work, so that its warp can shuffle together.

  __forceinline__ explicit Team(const Args& args) : lane(threadIdx.x % kLanes) {
    const int team = threadIdx.x / kLanes, chunk_heads = args.chunk_heads, groups = args.groups;
    const uint32 tiles = args.tiles;
    const Index own_head = Index(blockIdx.x / tiles) * chunk_heads + team % chunk_heads;
    group = min(team / chunk_heads, groups - 1);
    head = min(own_head, Index(args.heads - 1));
    first_span = Index(blockIdx.x % tiles) * groups;
    span = first_span + group;
    writes = team < groups * chunk_heads && own_head == head;
  }
};

__forceinline__ Wide team_sum(Wide x) {
#pragma unroll
  for (int distance = 1; distance < kLanes; distance *= 2) {
    x += __shfl_xor_sync(kFullMask, x, distance);
  }
  return x;
}

// One lane's channels of a head, in an array `[node, head, channel]`. It has `kVectors` vectors of
// `kWidth` channels, interleaved with the other lanes'. Channels past the end read as 0.
template <int kWidth, int kVectors>
struct Channels {
  static constexpr int kCount = kWidth * kVectors;

  template <class T>
  struct Slice {
    Vector<T, kWidth> vectors[kVectors];
    __forceinline__ Wide operator[](int i) const {
      return widen(vectors[i / kWidth].at[i % kWidth]);
    }
  };

  // These count vectors, so that an address takes two instructions.
  Index stride, first;
  int remaining;  // from `first` to the end of the head

  __forceinline__ Channels(Index heads, int dim, Index head, int lane)
      : stride(heads * (dim / kWidth)),
        first(head * (dim / kWidth) + lane),
        remaining(dim / kWidth - lane) {}

  __forceinline__ bool has(int vector) const { return !kPadded || vector * kLanes < remaining; }

  template <class T>
  __forceinline__ T* locate(T* array, Index node, int vector) const {
    return array + (int64(node * stride + first) + vector * kLanes) * kWidth;
  }

  static __forceinline__ bool is_aligned(const Value* array) {
    return Vector<Value, kWidth>::is_aligned(array);
  }

  template <bool kAligned, class T>
  __forceinline__ Slice<T> load(const T* array, Index node) const {
    using Loaded = Vector<T, kWidth>;
    Slice<T> slice{};
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      if (has(i)) slice.vectors[i] = Loaded::template load<kAligned>(locate(array, node, i));
    }
    return slice;
  }

  // An output is a new array, so it is aligned.
  template <class T>
  __forceinline__ void store(T* array, Index node, const Wide* values, Wide factor = 1) const {
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      Vector<T, kWidth> vector;
#pragma unroll
      for (int j = 0; j < kWidth; ++j) vector.at[j] = narrow<T>(values[i * kWidth + j] * factor);
      if (has(i)) vector.store_aligned(locate(array, node, i));
    }
  }
};

using KeyChannels = Channels<kKeyWidth, kKeyVectors>;
using ValueChannels = Channels<kValueWidth, kValueVectors>;
using KeySlice = KeyChannels::Slice<Value>;
using ValueSlice = ValueChannels::Slice<Value>;
constexpr int kKeyCount = KeyChannels::kCount, kValueCount = ValueChannels::kCount;

// The dot product of two heads. The whole warp must call this together.
template <int kCount, class First, class Second>
__forceinline__ Wide dot(const First& first, const Second& second) {
  Wide sum = 0;
#pragma unroll
  for (int i = 0; i < kCount; ++i) sum = multiply_add(first[i], second[i], sum);
  return team_sum(sum);
}
