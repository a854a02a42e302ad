// The operands of one edge and head, and its score.
#pragma once

#include "heads.cuh"

constexpr Wide kLargest = sizeof(Wide) == 4 ? 0x1.fffffep127 : 0x1.fffffffffffffp1023;

struct Source {
  KeySlice key;
  ValueSlice value;
};

struct EdgeTerms {
  Bias bias;
  uint8 is_kept;
};

// What the forward and the backward pass share.
struct Scorer {
  const Args& args;
  const Team& team;
  const KeyChannels keys;  // Every lane holds the one channel of an additive key.
  const ValueChannels values;
  const Wide scale, slope, keep_scale;
  KeyChannels::Slice<Wide> vector;

  __forceinline__ Scorer(const Args& args, const Team& team)
      : args(args),
        team(team),
        keys(args.heads, kAdditive ? 1 : args.key_dim, team.head, kAdditive ? 0 : team.lane),
        values(args.heads, args.value_dim, team.head, team.lane),
        scale(from_argument<Wide>(args.scale)),
        slope(from_argument<Wide>(args.slope)),
        keep_scale(from_argument<Wide>(args.keep_scale)) {
    if constexpr (kHasVector) vector = keys.load<false>(args.vector, 0);
  }

  __forceinline__ bool is_aligned() const {
    return keys.is_aligned(args.query) && keys.is_aligned(args.key) &&
           values.is_aligned(args.value) && values.is_aligned(args.cotangent);
  }

  // The index of the team's head in an array `[row, head]`.
  __forceinline__ Index head_of(Index row) const { return row * Index(args.heads) + team.head; }

  template <bool kAligned>
  __forceinline__ Source load_source(Index node) const {
    Source source{keys.load<kAligned>(args.key, node)};
    if constexpr (kSharesValues) {
      memcpy(&source.value, &source.key, sizeof(KeySlice));
    } else {
      source.value = values.load<kAligned>(args.value, node);
    }
    return source;
  }

  __forceinline__ EdgeTerms load_terms(Index edge) const {
    const Index at = head_of(edge);
    return {kHasBias ? args.bias[at] : Bias{}, kHasKeep ? args.keep[at] : uint8(1)};
  }

  // Every pass must get the same bits, since one rounding of a large score is a large factor in its
  // weight. So the multiplications and additions are fused by hand. The whole warp calls this.
  __forceinline__ Wide score(const KeySlice& query, const KeySlice& key, Bias bias) const {
    Wide result;
    if constexpr (kAdditive || kHasVector) {
      Wide rectified[kKeyCount];
#pragma unroll
      for (int i = 0; i < kKeyCount; ++i) {
        const Wide sum = query[i] + key[i];
        rectified[i] = sum > 0 ? sum : sum * slope;
      }
      result = kAdditive ? rectified[0] : dot<kKeyCount>(vector, rectified);
    } else {
      result = dot<kKeyCount>(query, key);
    }
    result = multiply_add(result, scale, widen_to<Wide>(bias));
    return result > kLargest ? kLargest : result;  // Infinite scores share the weight equally.
  }
};
