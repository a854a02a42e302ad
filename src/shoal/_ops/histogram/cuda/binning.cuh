// Finds the cells of samples, as exact comparisons would.
//
// Equal bins are found by arithmetic in `Real`, whose error Python has bounded. Only a value that
// comes out within that margin of an edge is compared with the edge itself. Other edges, and equal
// ones that are too close for that, are searched: in a tree if there is room for one, where they
// are rounded up to `Real`, which changes no comparison with a value of that type.
//
// From 2^53 on, float64 rounds integers. If the values or the edges are of such a type, the bin of
// a value out there is only a guess, which is verified against the edges as they are.
#pragma once

#include "convert.cuh"
#include "linspace.cuh"
#include "nearest.cuh"
#include "scan.cuh"
#include "search.cuh"
#include "tree.cuh"

struct Args {
  const Value* samples[32];
  const void* edges[32];  // null for equal bins
  const Weight* weights;
  Total* output;
  int64* peak;
  Label* labels;
  float64* copies;  // of the weights
  int64 rows;
  int64 length;  // of a row
  int64 cells;   // of a row
  int64 block_rows;
  int64 parts;  // the blocks that share a row
  int64 part_length;
  int64 tree_bytes;
  int64 slots;
  int64 replicas;    // of each slot
  int64 first_cell;  // of those that a pass counts
  int64 pass_cells;
  int64 row_labels;  // how far the labels of a row are from those of the one before
  int64 dimensions[320];
};

// Its `Real`s are in the low bytes of their words.
struct Axis : Linspace {
  int64 origin, scale, offset, margin;  // a value's place is (x - origin) * scale + offset
  int64 tree_start, tree_levels;
};

using Whole = Conditional<kIntegers, Widened<Value>, int32>;
constexpr int kAxisWords = sizeof(Axis) / 8;
static_assert(sizeof(Args::dimensions) == sizeof(Args::samples) * kAxisWords);
constexpr uint32 kDropped = ~0u;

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

  // The first and the last edge lie on either side of its nodes.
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

  // A value that is dropped gets `bins` or more.
  template <int kCount>
  __forceinline__ void find(const Value (&values)[kCount], uint32 (&found)[kCount]) const {
    Real x[kCount];
    for (int i = 0; i < kCount; ++i) x[i] = widen(values[i]);
    if constexpr (kSearches && kTrees)
      tree().count(x, found, [](Real e, Real x) { return e <= x; });
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if constexpr (kIntegers) {
        found[i] = clamp<int32>(Whole(widen(values[i])), -1, bins);
      } else if constexpr (!kSearches) {
        found[i] = computed(x[i]);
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

  __forceinline__ uint32 verified(Value value, uint32 guess) const {
    const Nearest<Edge> x = nearest<Edge>(value);
    const auto above = [&](int at) { return !x.is_at_least(edges[at]); };
    if (guess < bins && !above(guess) && above(guess + 1)) return guess;
    return !above(0) && x.is_at_most(edges[bins]) ? bisect<int>(1, bins, above) - 1 : kDropped;
  }

  __forceinline__ uint32 computed(Real x) const {
    const auto real = [](int64 word) { return from_argument<Real>(word); };
    const Real place = (x - real(origin)) * real(scale) + real(offset);
    const int nearest = nearest_int(place);
    const Real past = place - nearest;
    if (absolute(past) > real(margin)) return uint32(nearest) - (past < 0);
    if (!(x >= low && x <= high)) return kDropped;
    return nearest - (nearest == bins || x < Linspace::edge(nearest));
  }
};

// Calls `visit(Bins<0>(args))`, and so on.
template <int kAt = 0, class Visit>
__forceinline__ void each_dimension(const Args& args, Visit visit) {
  visit(Bins<kAt>(args), kAt);
  if constexpr (kAt + 1 < kDimensions) each_dimension<kAt + 1>(args, visit);
}

// A block's samples: a part of one row, or several whole rows.
struct Part {
  const Args& args;
  int64 row, origin;  // its first row and sample
  int size;
  int peak = -1;

  // The whole block calls this, and then a barrier.
  __forceinline__ explicit Part(const Args& args) : args(args) {
    const uint32 parts = args.parts;
    const int64 begin = blockIdx.x % parts * args.part_length;
    row = blockIdx.x / parts * args.block_rows;
    origin = row * args.length + begin;
    size = min(args.block_rows, args.rows - row) * min(args.part_length, args.length - begin);
    each_dimension(args, [](const auto& bins, int) { bins.build(); });
  }

  // The cells of the samples `at(i)`, each within its row.
  template <int kCount, class At>
  __forceinline__ void find(uint32 (&cells)[kCount], At at) {
    Value values[kDimensions][kCount];
#pragma unroll
    for (int d = 0; d < kDimensions; ++d) {
      const Value* column =
          kPacked ? args.samples[0] + origin * kDimensions + d : args.samples[d] + origin;
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        values[d][i] = (column + at(i) * int64(kPacked ? kDimensions : 1))[0];
    }
    each_dimension(args, [&](const auto& bins, int d) {
      uint32 found[kCount];
      bins.find(values[d], found);
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const bool dropped = found[i] >= uint32(bins.bins) || (d > 0 && cells[i] == kDropped);
        cells[i] = dropped ? kDropped : d > 0 ? cells[i] * uint32(bins.bins) + found[i] : found[i];
      }
    });
    if constexpr (kPeak) {
      for (const Value value : values[0])
        peak = max(peak, clamp<int32>(Whole(widen(value)), -1, 0x7FFFFFFF));
    }
  }

  __forceinline__ uint32 row_of(int sample) const {
    return kSeveralRows ? sample / uint32(args.length) : 0;
  }

  // Calls `use(sample, cell, weight)` for the thread's samples.
  template <class Use>
  __forceinline__ void visit(Use use) {
    int first = threadIdx.x;
#pragma unroll 1
    for (; first + (kItems - 1) * kThreads < size; first += kItems * kThreads)
      take<kItems>(first, use);
#pragma unroll 1
    for (; first < size; first += kThreads) take<1>(first, use);
    if constexpr (kPeak) {
      peak = warp_reduce(peak, [](int a, int b) { return max(a, b); });
      if (threadIdx.x % kWarp == 0 && peak > args.peak[row])
        atomicMax(args.peak + row, int64(peak));
    }
  }

  template <int kCount, class Use>
  __forceinline__ void take(int first, Use use) {
    Weight weights[kCount] = {};
    for (int i = 0; i < kWeighted * kCount; ++i)
      weights[i] = (args.weights + origin + first)[i * kThreads];
    uint32 cells[kCount];
    find(cells, [&](int i) { return int64(first) + i * kThreads; });
#pragma unroll
    for (int i = 0; i < kCount; ++i) use(first + i * kThreads, cells[i], widen(weights[i]));
  }
};
