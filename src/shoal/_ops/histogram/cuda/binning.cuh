// Finds the flat bin of each sample, with the result that exact comparisons would have.
//
// Equal bins are found by arithmetic in `Real`, whose error Python has bounded. Only a value that
// comes out within that margin of an edge is compared with the edge itself. Explicit edges, and
// equal ones that are too close together, need a binary search. If there is room, that runs on a
// copy in shared memory in Eytzinger layout. The copy is rounded up to `Real`, which changes no
// comparison with a value of that type.
//
// From 2^53 on, float64 rounds integers. If the values or the edges are 64-bit integers, the bin of
// such a large value is only a guess, which is then verified against the original edges.
#pragma once

#include "buckets.cuh"
#include "convert.cuh"
#include "linspace.cuh"
#include "nearest.cuh"
#include "scan.cuh"
#include "search.cuh"
#include "tree.cuh"

struct Args : BucketArgs {
  const Value* samples[32];
  const void* edges[32];  // null for equal bins
  const Weight* weights;
  Total* output;
  int64* maxima;
  Label* labels;
  float64* copies;  // the `Terms` of each sample
  uint16* partitioned_slots;
  int64 slices;
  int64 length;      // the samples of one slice
  int64 total_bins;  // the bins of one histogram
  int64 block_slices;
  int64 parts;  // the blocks that share a slice
  int64 part_length;
  int64 tree_bytes;
  int64 slots;
  int64 replicas;   // the copies of each slot
  int64 first_bin;  // the range of bins that this pass counts
  int64 pass_bins;
  int64 label_stride;     // the offset between the labels of consecutive slices
  int64 dimensions[320];  // an `Axis` for each dimension
};

// The parameters of one dimension. Each `Real` is in the low bytes of its word.
struct Axis : Linspace {
  int64 origin, scale, offset, margin;  // the fractional bin is (x - origin) * scale + offset
  int64 tree_start, tree_levels;
};

using Integer = Conditional<kIntegers, Widened<Value>, int32>;
constexpr int kAxisWords = sizeof(Axis) / 8;
static_assert(sizeof(Args::dimensions) == sizeof(Args::samples) * kAxisWords);
constexpr uint32 kDropped = ~0u;
constexpr int kChannels = kComponents + kSquares;

// What a sample adds to each sum of its bin: the components of its weight, and its squared
// magnitude.
template <class T>
struct Terms {
  T of[kChannels] = {};

  __forceinline__ explicit Terms(const Weight (&weight)[kComponents]) {
    for (int c = 0; c < kComponents; ++c) {
      of[c] = widen(weight[c]);
      if constexpr (kSquares) of[kComponents] += of[c] * of[c];
    }
  }
};

// The last value that had to be compared with an edge. Such a value, often 0, tends to repeat.
struct NearEdge {
  Real value;
  uint32 bin;
};

// Finds bins in dimension `kAt`. Settings such as `kSearched` have a bit for each dimension.
template <int kAt>
struct Bins : Axis {
  static constexpr bool kSearches = kSearched >> kAt & 1;
  using Edge = Conditional<(kSignedEdges >> kAt & 1), int64,
                           Conditional<(kUnsignedEdges >> kAt & 1), uint64, float64>>;
  const Edge* edges;

  __forceinline__ explicit Bins(const Args& args)
      : edges(static_cast<const Edge*>(args.edges[kAt])) {
    memcpy(static_cast<Axis*>(this), args.dimensions + kAt * kAxisWords, sizeof(Axis));
  }
  __forceinline__ float64 edge(int at) const { return edges ? edges[at] : Linspace::edge(at); }

  // The tree holds the inner edges. The first and the last edge lie just before and after it.
  __forceinline__ Tree<Real> tree() const {
    return {reinterpret_cast<Real*>(dynamic_shared()) + tree_start, int(tree_levels)};
  }
  __forceinline__ void build() const {
    if constexpr (kSearches && kTrees) {
      const auto rounded_up = [](float64 x) {
        return sizeof(Real) == 8 ? Real(x) : __double2float_ru(x);
      };
      tree().build(bins - 1, invalid<Real>(), [&](int at) { return rounded_up(edge(at + 1)); });
      if (threadIdx.x > 0) return;
      tree().nodes[0] = rounded_up(edge(0));
      tree().nodes[1 << tree_levels] = -rounded_up(-edge(bins));
    }
  }

  // Finds the bin of each value. A dropped value gets `bins` or more.
  template <int kCount>
  __forceinline__ void find(const Value (&values)[kCount], uint32 (&found)[kCount]) const {
    Real x[kCount];
    for (int i = 0; i < kCount; ++i) x[i] = widen(values[i]);
    if constexpr (kSearches && kTrees)
      tree().count(x, found, [](Real e, Real x) { return e <= x; });
    NearEdge last{invalid<Real>(), kDropped};
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if constexpr (kIntegers) {
        found[i] = clamp<int32>(Integer(widen(values[i])), -1, bins);
      } else if constexpr (!kSearches) {
        found[i] = computed(x[i], last);
      } else if constexpr (kTrees) {
        if (!(x[i] >= tree().nodes[0] && x[i] <= tree().nodes[1 << tree_levels]))
          found[i] = kDropped;
      } else {
        const auto above = [&](int at) { return edge(at) > x[i]; };
        found[i] =
            x[i] >= edge(0) && x[i] <= edge(bins) ? bisect<int>(1, bins, above) - 1 : kDropped;
      }
      if constexpr (kVerified >> kAt & 1) {
        if (absolute(x[i]) >= Real(1ull << 53)) found[i] = verified(values[i], found[i]);
      }
    }
  }

  // Numbers the bins from the underflow bin, and gives a dropped value its flow bin.
  __forceinline__ uint32 with_flow(Value value, uint32 found) const {
    if (found < uint32(bins)) return found + 1;
    const float64 x = widen(value);
    if constexpr (kVerified >> kAt & 1) {
      return x == x && !nearest<Edge>(value).is_at_least(edges[0]) ? 0 : bins + 1;
    } else {
      return x < edge(0) ? 0 : bins + 1;
    }
  }

  __forceinline__ uint32 verified(Value value, uint32 guess) const {
    const Nearest<Edge> x = nearest<Edge>(value);
    const auto above = [&](int at) { return !x.is_at_least(edges[at]); };
    if (guess < bins && !above(guess) && above(guess + 1)) return guess;
    return !above(0) && x.is_at_most(edges[bins]) ? bisect<int>(1, bins, above) - 1 : kDropped;
  }

  __forceinline__ uint32 computed(Real x, NearEdge& last) const {
    const auto real = [](int64 word) { return from_argument<Real>(word); };
    const Real fractional = (x - real(origin)) * real(scale) + real(offset);
    const int nearest = nearest_int(fractional);
    const Real past = fractional - nearest;
    if (absolute(past) > real(margin)) return uint32(nearest) - (past < 0);
    if (x == last.value) return last.bin;
    const bool inside = x >= low && x <= high;
    last = {x, inside ? nearest - (nearest == bins || x < Linspace::edge(nearest)) : kDropped};
    return last.bin;
  }
};

// Calls `use(Bins<d>(args), d)` for each dimension d.
template <int kAt = 0, class Use>
__forceinline__ void for_each_dimension(const Args& args, Use use) {
  use(Bins<kAt>(args), kAt);
  if constexpr (kAt + 1 < kDimensions) for_each_dimension<kAt + 1>(args, use);
}

// A block's samples: a part of one slice, or several whole slices.
struct Part {
  const Args& args;
  int64 slice, origin;  // its first slice and sample
  int size;
  int maximum = -1;

  // Builds the search trees. The whole block must call this, and then a barrier.
  __forceinline__ explicit Part(const Args& args) : args(args) {
    const uint32 parts = args.parts;
    const int64 begin = blockIdx.x % parts * args.part_length;
    slice = blockIdx.x / parts * args.block_slices;
    origin = slice * args.length + begin;
    size = min(args.block_slices, args.slices - slice) * min(args.part_length, args.length - begin);
    for_each_dimension(args, [](const auto& bins, int) { bins.build(); });
  }

  // Finds the flat bins of the samples `at(i)`, each within its own histogram.
  template <int kCount, class At>
  __forceinline__ void find(uint32 (&flat)[kCount], At at) {
    Value values[kDimensions][kCount];
#pragma unroll
    for (int d = 0; d < kDimensions; ++d) {
      const Value* column =
          kPacked ? args.samples[0] + origin * kDimensions + d : args.samples[d] + origin;
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        values[d][i] = (column + at(i) * int64(kPacked ? kDimensions : 1))[0];
    }
    for_each_dimension(args, [&](const auto& bins, int d) {
      uint32 found[kCount];
      bins.find(values[d], found);
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if constexpr (kFlow) {
          const uint32 outer = d > 0 ? flat[i] * uint32(bins.bins + 2) : 0;
          flat[i] = outer + bins.with_flow(values[d][i], found[i]);
        } else {
          const bool dropped = found[i] >= uint32(bins.bins) || (d > 0 && flat[i] == kDropped);
          flat[i] = dropped ? kDropped : d > 0 ? flat[i] * uint32(bins.bins) + found[i] : found[i];
        }
      }
    });
    if constexpr (kWithMax) {
      for (const Value value : values[0])
        maximum = max(maximum, clamp<int32>(Integer(widen(value)), -1, 0x7FFFFFFF));
    }
  }

  __forceinline__ uint32 slice_of(int sample) const {
    return kSeveralSlices ? sample / uint32(args.length) : 0;
  }

  // Calls `use(sample, bin, weight)` for the thread's samples.
  template <class Use>
  __forceinline__ void for_each(Use use) {
    int first = threadIdx.x;
#pragma unroll 1
    for (; first + (kItems - 1) * kThreads < size; first += kItems * kThreads)
      take<kItems>(first, use);
#pragma unroll 1
    for (; first < size; first += kThreads) take<1>(first, use);
    if constexpr (kWithMax) {
      maximum = warp_reduce(maximum, [](int a, int b) { return max(a, b); });
      if (threadIdx.x % kWarp == 0 && maximum > args.maxima[slice])
        atomicMax(args.maxima + slice, int64(maximum));
    }
  }

  template <int kCount, class Use>
  __forceinline__ void take(int first, Use use) {
    Weight weights[kCount][kComponents] = {};
    for (int i = 0; i < kWeighted * kCount; ++i) {
      for (int c = 0; c < kComponents; ++c)
        weights[i][c] =
            (args.weights + (origin + first) * kComponents)[i * kThreads * kComponents + c];
    }
    uint32 flat[kCount];
    find(flat, [&](int i) { return int64(first) + i * kThreads; });
#pragma unroll
    for (int i = 0; i < kCount; ++i) use(first + i * kThreads, flat[i], weights[i]);
  }
};
