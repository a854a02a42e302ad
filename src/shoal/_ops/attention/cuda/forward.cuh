// The forward pass of attention: one walk over each target's edges, with an online softmax.
//
// A partial result holds the greatest score so far, and two sums that are weighted by
// `exp(score - greatest)`: of 1, and of the values. A greater score rescales both.
#include "spans.cuh"

struct Forward : Scorer {
  using Scorer::Scorer;
  using Own = KeySlice;
  using Far = Source;
  static constexpr bool kHasTotal = false;

  struct alignas(16) Partial {
    Wide sums[kValueCount], greatest, weight;

    // `greatest` stays finite, so that a score of -inf gets the weight 0 and not NaN.
    static __forceinline__ Partial none() { return {{}, -kLargest, 0}; }

    // Adds terms whose greatest score is `score`. One of the two factors is always 1.
    template <class Values>
    __forceinline__ void add(Wide score, Wide its_weight, const Values& values, bool is_kept) {
      const bool rises = score > greatest;
      const Wide lesser = fast_exponential(-absolute(score - greatest));
      const Wide old = rises ? lesser : 1, fresh = rises ? 1 : lesser, kept = is_kept ? fresh : 0;
      greatest = rises ? score : greatest;
      weight = weight * old + its_weight * fresh;
#pragma unroll
      for (int i = 0; i < kValueCount; ++i) sums[i] = sums[i] * old + values[i] * kept;
    }

    __forceinline__ void merge(const Partial& other) {
      add(other.greatest, other.weight, other.sums, true);
    }
  };

  template <bool kAligned>
  __forceinline__ Own load_own(Index target) const {
    return keys.load<kAligned>(args.query, target);
  }

  template <bool kAligned>
  __forceinline__ Far load_far(Index source) const {
    return load_source<kAligned>(source);
  }

  __forceinline__ void add(Partial& partial, const Own& query, const Source& source,
                           const EdgeTerms& terms, const StagedEdge& edge) const {
    const Wide found = score(query, source.key, terms.bias);
    if (edge.neighbor() >= 0) partial.add(found, 1, source.value, terms.is_kept);
  }

  __forceinline__ void write(Index target, const Partial& partial) const {
    const Wide reciprocal = partial.weight == 0 ? 0 : 1 / partial.weight;
    values.store(args.output, target, partial.sums,
                 kHasKeep ? reciprocal * keep_scale : reciprocal);
    if (args.statistics && team.lane == 0) {
      Vector<Wide, 2>{partial.greatest, reciprocal}.store_aligned(args.statistics +
                                                                  2 * int64(head_of(target)));
    }
  }

  static __forceinline__ void clear(const Args& args, Index target) {
    clear_row(args.output, target, args.heads * args.value_dim);
    if (args.statistics) clear_row(args.statistics, target, 2 * args.heads);
  }
};

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    reduce_edges(const Args args) {
  pdl_wait();
  reduce_edges_of<Forward>(args);
}

extern "C" __global__ void __launch_bounds__(kThreads) merge_carries(const Args args) {
  pdl_wait();
  pdl_launch_dependents();
  merge_carries_of<Forward>(args);
}
