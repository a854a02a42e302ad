// The fused load of one thread's columns of a row. A row may be found through the permutation that
// sorted the ids, gathered from the data, and multiplied by its weights. A row whose gather index
// is out of range is not `valid`, and loads as the identity.
#pragma once

#include "axes.cuh"
#include "columns.cuh"
#include "convert.cuh"
#include "partial.cuh"
#include "vector.cuh"

using WideVector = Vector<Wide, kVector>;
constexpr bool kIndirect = kPermuted || kGathered;
// A narrow integer cannot hold the identity of an extremum that is taken in a wider type.
constexpr bool kStoresIdentity = !kSkipNan && (!kExtremum || kIsFloat<Wide>);

// Returns what an element contributes before it is weighted.
template <class T>
__forceinline__ Wide term_of(T element) {
  if constexpr (kCounts) return 1;
  if constexpr (kTestsNonzero) return widen(element) != 0;
  return widen_to<Wide>(element);
}

__forceinline__ Wide weighted(Value value, Weight weight) {
  using Factor = Conditional<kIsFloat<Wide>, Wide, Bits<Wide>>;
  return Factor(term_of(value)) * widen_to<Factor>(weight);
}

template <class Args>
struct RowLoader {
  using Sum = Partial<Wide>;
  using Values = Vector<Value, kVector>;
  using Weights = Vector<Weight, kNumWeights ? kNumWeights : 1>;  // one, or one per column
  struct Location {
    Index row;
    Conditional<kGathered && sizeof(RowIndex) == 8, int64, Index> data_row;
  };
  struct Loaded {
    Values values;
    Weights weights;
    Index row;
    bool valid;
  };

  const Args& args;
  const Value* data;
  const Weight* weights;

  __forceinline__ RowLoader(const Args& args, int64 column)
      : args(args), data(args.data + first_column(column)) {
    if constexpr (kNumWeights > 0) weights = args.weights + column / args.head_dim;
    if constexpr (kAccumulate) {
      int64 offsets[2];
      locate(args.axes, column, offsets);
      data = args.data + offsets[1];
    }
  }

  __forceinline__ bool is_aligned() const {
    return Values::is_aligned(data) && (kNumWeights < 2 || Weights::is_aligned(weights));
  }

  __forceinline__ Location find_row(Index row) const {
    if constexpr (kPermuted) row = args.order[row];
    return {row, kGathered ? decltype(Location::data_row)(args.row_indices[row]) : row};
  }

  template <bool kAligned>
  __forceinline__ Loaded load(Location location) const {
    using Unsigned = Bits<decltype(location.data_row)>;
    Loaded loaded{
        {}, {}, location.row, !kGathered || Unsigned(location.data_row) < Unsigned(args.data_rows)};
    if (!loaded.valid) {
      if constexpr (kSkipNan) loaded.values = Values::all(invalid<Value>());
      if constexpr (kStoresIdentity) {
        loaded.values = Values::all(narrow<Value>(identity<Wide>()));
        loaded.weights = Weights::all(narrow<Weight>(Wide(1)));
      }
      return loaded;
    }
    // Unsigned 32-bit factors multiply to 64 bits in one instruction.
    using Count = Conditional<kAccumulate, int64, Bits<Index>>;
    loaded.values =
        load_columns<kAligned>(data + int64(Count(location.data_row)) * Count(args.row_stride));
    if constexpr (kNumWeights > 0) {
      loaded.weights =
          Weights::template load<kAligned>(weights + location.row * int64(Index(args.heads)));
    }
    return loaded;
  }

  // Loads the rows `row(i)`, with all their loads in flight together.
  template <int kRows, class Row>
  __forceinline__ void load_batch(Loaded (&into)[kRows], Row row) const {
    Location locations[kRows];
#pragma unroll
    for (int i = 0; i < kRows; ++i) locations[i] = find_row(row(i));
    if (is_aligned()) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) into[i] = load<true>(locations[i]);
    } else {
#pragma unroll
      for (int i = 0; i < kRows; ++i) into[i] = load<false>(locations[i]);
    }
  }

  static __forceinline__ WideVector apply_weights(const Loaded& loaded) {
    WideVector result;
    for (int i = 0; i < kVector; ++i) {
      const Value value = loaded.values.at[i];
      const Weight weight = loaded.weights.at[kNumWeights > 1 ? i : 0];
      result.at[i] = kNumWeights ? weighted(value, weight) : term_of(value);
      if (!kStoresIdentity && !kSkipNan && !loaded.valid) result.at[i] = identity<Wide>();
    }
    return result;
  }

  static __forceinline__ Sum to_partial(const Loaded& loaded) {
    if constexpr (kScaled && kNumWeights) {  // An element times its weight may overflow.
      Vector<Weight, kVector> weights;
      for (int i = 0; i < kVector; ++i) weights.at[i] = loaded.weights.at[kNumWeights > 1 ? i : 0];
      Sum product = Sum::of(loaded.values, loaded.values, loaded.row, loaded.valid);
      product.append(Sum::of(weights, loaded.values, loaded.row, loaded.valid));
      return product;
    } else {
      return Sum::of(apply_weights(loaded), loaded.values, loaded.row, loaded.valid);
    }
  }
};
