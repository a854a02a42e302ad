// A thread's columns of the rows that are reduced, which may be made on the fly: found through a
// permutation, copied from a source row of the data, and multiplied by a weight. A row whose
// source is outside the data is not `kept`, and its term is the identity.
#pragma once

#include "axes.cuh"
#include "convert.cuh"
#include "partial.cuh"
#include "vector.cuh"

using Term = Vector<Wide, kVector>;
constexpr bool kIndirect = kPermuted || kSourced;
// A narrow integer cannot hold the identity of an extremum that is taken in a wider type.
constexpr bool kStoresIdentity = !kExtremum || kIsFloat<Value>;

__forceinline__ Wide weighted(Value value, Weight weight) {
  using Factor = Conditional<kIsFloat<Wide>, Wide, Bits<Wide>>;
  return widen_to<Factor>(value) * widen_to<Factor>(weight);
}

template <class Args>
struct Terms {
  using Sum = Partial<Wide>;
  using Values = Vector<Value, kVector>;
  using Weights = Vector<Weight, kWeights ? kWeights : 1>;  // one, or one for each column
  struct Found {
    Index row;
    Conditional<kSourced && sizeof(Source) == 8, int64, Index> source;
  };
  struct Loaded {
    Values values;
    Weights weights;
    Index row;
    bool kept;
  };

  const Args& args;
  const Value* data;
  const Weight* weights;

  __forceinline__ Terms(const Args& args, int64 column) : args(args), data(args.data + column) {
    if constexpr (kWeights > 0) weights = args.weights + column / args.head;
    if constexpr (kOnto) {
      int64 offsets[2];
      locate(args.axes, column, offsets);
      data = args.data + offsets[1];
    }
  }

  __forceinline__ bool is_aligned() const {
    return Values::is_aligned(data) && (kWeights < 2 || Weights::is_aligned(weights));
  }

  __forceinline__ Found find(Index row) const {
    if constexpr (kPermuted) row = args.order[row];
    return {row, kSourced ? decltype(Found::source)(args.sources[row]) : row};
  }

  template <bool kAligned>
  __forceinline__ Loaded load(Found found) const {
    using Unsigned = Bits<decltype(found.source)>;
    Loaded loaded{
        {}, {}, found.row, !kSourced || Unsigned(found.source) < Unsigned(args.data_rows)};
    if (!loaded.kept) {
      if constexpr (kStoresIdentity) {
        loaded.values = Values::all(narrow<Value>(identity<Wide>()));
        loaded.weights = Weights::all(narrow<Weight>(Wide(1)));
      }
      return loaded;
    }
    using Count =
        Conditional<kOnto, int64, Bits<Index>>;  // unsigned ones multiply in one instruction
    loaded.values =
        Values::template load<kAligned>(data + int64(Count(found.source)) * Count(args.row_step));
    if constexpr (kWeights > 0) {
      loaded.weights =
          Weights::template load<kAligned>(weights + found.row * int64(Index(args.heads)));
    }
    return loaded;
  }

  // The rows `row(i)`, with all their loads in flight together.
  template <int kRows, class Row>
  __forceinline__ void load_batch(Loaded (&into)[kRows], Row row) const {
    Found found[kRows];
#pragma unroll
    for (int i = 0; i < kRows; ++i) found[i] = find(row(i));
    if (is_aligned()) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) into[i] = load<true>(found[i]);
    } else {
#pragma unroll
      for (int i = 0; i < kRows; ++i) into[i] = load<false>(found[i]);
    }
  }

  static __forceinline__ Term term(const Loaded& loaded) {
    Term term;
    for (int i = 0; i < kVector; ++i) {
      const Value value = loaded.values.at[i];
      const Weight weight = loaded.weights.at[kWeights > 1 ? i : 0];
      term.at[i] = kWeights ? weighted(value, weight) : widen_to<Wide>(value);
      if (!kStoresIdentity && !loaded.kept) term.at[i] = identity<Wide>();
    }
    return term;
  }

  static __forceinline__ Sum lift(const Loaded& loaded) {
    if constexpr (kScaled && kWeights) {  // an element times its weight may be out of range
      Vector<Weight, kVector> weights;
      for (int i = 0; i < kVector; ++i) weights.at[i] = loaded.weights.at[kWeights > 1 ? i : 0];
      Sum product = Sum::of(loaded.values, loaded.row);
      product.append(Sum::of(weights, loaded.row));
      return product;
    } else {
      return Sum::of(term(loaded), loaded.row, loaded.kept);
    }
  }
};
