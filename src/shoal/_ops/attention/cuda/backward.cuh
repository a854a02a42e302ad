// The backward pass of attention, which recomputes each weight from its target's statistics.
//
// Let `p` be an edge's softmax, and `g = sum(cotangent * value)` the gradient of its weight. The
// gradient of its score is `p * (g - mean)`. The mean of `g` under the softmax needs no walk over
// the edges, because it equals `sum(cotangent * output)`. `summarize_targets` computes it.
//
// One walk by target then sums the gradients of the queries, the bias and the attention vector. One
// walk by source (`kBySource`) sums those of the keys and the values. Neither needs atomics.
#include "spans.cuh"

struct Target {
  KeySlice query;
  ValueSlice cotangent;
  Summary summary;
};

struct Backward : Scorer {
  using Scorer::Scorer;
  using Own = Conditional<kBySource, Source, Target>;
  using Far = Conditional<kBySource, Target, Source>;
  static constexpr bool kHasTotal = kHasVector && !kBySource;
  static constexpr bool kWritesValues = kBySource && !kSharesValues;

  // The gradient of a query or a key, followed by any gradient of a value.
  struct alignas(16) Partial {
    Wide sums[kKeyCount + (kWritesValues ? kValueCount : 0)];

    static __forceinline__ Partial none() { return {}; }

    __forceinline__ void merge(const Partial& other) {
#pragma unroll
      for (int i = 0; i < int(sizeof(sums) / sizeof(Wide)); ++i) sums[i] += other.sums[i];
    }
  };

  Partial total{};  // the gradient of the attention vector

  template <bool kAligned, class End>
  __forceinline__ End load(Index node) const {
    if constexpr (kIsSame<End, Source>) {
      return load_source<kAligned>(node);
    } else {
      return {keys.load<kAligned>(args.query, node), values.load<kAligned>(args.cotangent, node),
              args.summaries[head_of(node)]};
    }
  }

  template <bool kAligned>
  __forceinline__ Own load_own(Index node) const {
    return load<kAligned, Own>(node);
  }

  template <bool kAligned>
  __forceinline__ Far load_far(Index node) const {
    return load<kAligned, Far>(node);
  }

  __forceinline__ void add(Partial& partial, const Source& source, const Target& target,
                           const EdgeTerms& terms, const StagedEdge& edge) {
    add(partial, target, source, terms, edge);
  }

  __forceinline__ void add(Partial& partial, const Target& target, const Source& source,
                           const EdgeTerms& terms, const StagedEdge& edge) {
    const Summary& summary = target.summary;
    const Wide found = score(target.query, source.key, terms.bias);
    const Wide softmax = fast_exponential(found - summary.greatest) * summary.reciprocal;
    const Wide kept = !kHasKeep ? 1 : terms.is_kept ? keep_scale : 0;
    const Wide weight_gradient = kept * dot<kValueCount>(target.cotangent, source.value);
    const Wide score_gradient = softmax * (weight_gradient - summary.mean_gradient);
    const bool is_skipped = edge.neighbor() < 0;
    if (kHasBias && !kBySource && args.bias_gradient && team.writes && team.lane == 0 &&
        edge.edge() >= 0) {
      args.bias_gradient[head_of(edge.edge())] = narrow<Bias>(is_skipped ? 0 : score_gradient);
    }
    if (is_skipped) return;

    const Wide gradient = score_gradient * scale, sloped = gradient * slope;
#pragma unroll
    for (int i = 0; i < kKeyCount; ++i) {
      if constexpr (kAdditive || kHasVector) {
        const Wide sum = target.query[i] + source.key[i], rectified = sum > 0 ? gradient : sloped;
        partial.sums[i] += kAdditive ? rectified : rectified * vector[i];
        if (kHasTotal) total.sums[i] += rectified * sum;
      } else {
        partial.sums[i] += gradient * (kBySource ? target.query[i] : source.key[i]);
      }
    }
    if constexpr (kBySource) {
#pragma unroll
      for (int i = 0; i < kValueCount; ++i) {
        partial.sums[(kWritesValues ? kKeyCount : 0) + i] += softmax * kept * target.cotangent[i];
      }
    }
  }

  static __forceinline__ Value* own_gradient(const Args& args) {
    return kBySource ? args.key_gradient : args.query_gradient;
  }

  __forceinline__ void write(Index node, const Partial& partial) const {
    if (!kAdditive || team.lane == 0) keys.store(own_gradient(args), node, partial.sums);
    if (kWritesValues) values.store(args.value_gradient, node, partial.sums + kKeyCount);
  }

  __forceinline__ void write_total(const Partial& sum) const {
    keys.store(args.vector_gradient, 0, sum.sums);
  }

  static __forceinline__ void clear(const Args& args, Index node) {
    clear_row(own_gradient(args), node, args.heads * args.key_dim);
    if (kWritesValues) clear_row(args.value_gradient, node, args.heads * args.value_dim);
  }
};

// Each team takes one head of one target.
extern "C" __global__ void __launch_bounds__(kThreads) summarize_targets(const Args args) {
  pdl_wait();
  const Index count = args.num_segments * args.heads, lane = threadIdx.x % kLanes;
  const Index own = Index(blockIdx.x) * (kThreads / kLanes) + threadIdx.x / kLanes;
  const Index head = min(own, count - 1);
  const ValueChannels values(1, args.value_dim, 0, lane);
  const auto load = [&](const Value* array) {
    return values.is_aligned(array) ? values.load<true>(array, head)
                                    : values.load<false>(array, head);
  };
  const Wide* statistics = args.statistics + 2 * int64(head);
  const Wide greatest = statistics[0], reciprocal = statistics[1];
  const Wide mean = dot<kValueCount>(load(args.cotangent), load(args.output));
  if (own == head && lane == 0) {
    const Vector<Wide, 4> summary{greatest, reciprocal, mean};
    summary.store_aligned(&args.summaries[head].greatest);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    reduce_edges(const Args args) {
  pdl_wait();
  reduce_edges_of<Backward>(args);
}

extern "C" __global__ void __launch_bounds__(kThreads) merge_carries(const Args args) {
  pdl_wait();
  pdl_launch_dependents();
  merge_carries_of<Backward>(args);
}
