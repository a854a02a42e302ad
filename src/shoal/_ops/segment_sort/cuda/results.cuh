// Writes the results of a top-k or of quantiles, given the elements that have the wanted ranks.
#pragma once

#include "args.cuh"
#include "search.cuh"
#include "sort_keys.cuh"

// An element of a slice.
struct Found {
  Value value;
  Index position;
};

// Writes place `rank` of a top-k. `at_rank(rank)` finds an element, if the slice has that many.
template <class AtRank>
__forceinline__ void write_top(const OrderArgs& args, const Index* order, const Slice& slice,
                               int64 rank, AtRank at_rank) {
  Found found{from_argument<Value>(args.fill), Index(args.num_rows)};
  if (rank < slice.length) {
    found = at_rank(rank);
    found.position = row_at(order, found.position);
  }
  const int64 to = (slice.segment * args.k + rank) * args.width + slice.column;
  reinterpret_cast<Value*>(args.values)[to] = found.value;  // `Result` is `Value` in a top-k.
  args.indices[to] = found.position;
}

enum class Rounding { none, midpoint, averaged, down, up, nearest, up_to_odd };

// The two ranks of a quantile among `count` values, as `quantiles.py` defines them.
struct QuantileRanks {
  Index lower, upper;
  float64 weight;

  __forceinline__ QuantileRanks(const OrderArgs& args, int number, Index count) {
    const float64 scale = count + bit_cast<float64>(args.count_shift);
    const float64 position = __dadd_rn(__dmul_rn(scale, bit_cast<float64>(args.q[number])),
                                       bit_cast<float64>(args.position_shift));
    lower = Index(position) - (Index(position) > position);
    weight = position - lower;
    const Rounding rounding = Rounding(args.rounding);
    const bool is_whole = weight == 0, is_odd = lower & 1;
    if (rounding == Rounding::midpoint) weight = is_whole ? 0 : 0.5;
    if (rounding == Rounding::averaged) weight = is_whole ? 0.5 : 0;
    lower += (rounding == Rounding::averaged || rounding == Rounding::up) && !is_whole;
    lower += rounding == Rounding::nearest && (weight > 0.5 || (weight == 0.5 && is_odd));
    lower += rounding == Rounding::up_to_odd && !(is_whole && is_odd);
    if (rounding >= Rounding::down || lower < 0 || lower >= count - 1) weight = 0;
    lower = max(Index(0), min(lower, count - 1));
    upper = lower + (weight > 0);
  }
};

template <class T>
__forceinline__ Result interpolate(T lower, T upper, float64 weight) {
  if constexpr (kIsSame<Result, T>) {
    if (!kIsFloat<T> || weight == 0 || keys_equal(lower, upper)) return lower;
  }
  const float64 low = widen(lower), high = widen(upper), span = high - low;
  float64 result = weight < 0.5 ? __dadd_rn(low, __dmul_rn(span, weight))
                                : __dadd_rn(high, -__dmul_rn(span, 1 - weight));
  if (weight == 0.5) result = (low + high) / 2;
  if (result - result != 0) result = __dadd_rn(__dmul_rn(1 - weight, low), __dmul_rn(weight, high));
  return narrow<Result>(result);
}

__forceinline__ int64 quantile_offset(const OrderArgs& args, const Slice& slice, int number) {
  return (number * args.num_segments + slice.segment) * args.width + slice.column;
}

__forceinline__ void write_quantile(const OrderArgs& args, const Index* order, const Slice& slice,
                                    int number, Found lower, Found upper, float64 weight) {
  const int64 to = quantile_offset(args, slice, number);
  args.values[to] = interpolate(lower.value, upper.value, weight);
  if (!args.indices) return;
  args.indices[to] = row_at(order, lower.position);
  args.upper_indices[to] = row_at(order, upper.position);
  args.weights[to] = weight;
}

// Writes a quantile of a slice that has no valid value, or whose NaN propagates.
__forceinline__ void write_no_quantile(const OrderArgs& args, const Slice& slice, int number) {
  const int64 to = quantile_offset(args, slice, number);
  args.values[to] =
      slice.length && !args.skip_nan ? invalid<Result>() : from_argument<Result>(args.fill);
  if (!args.indices) return;
  args.indices[to] = args.upper_indices[to] = args.num_rows;
  args.weights[to] = 0;
}

// Writes a quantile of a sorted slice, whose elements `at_rank(rank)` finds.
template <class AtRank>
__forceinline__ void write_sorted_quantile(const OrderArgs& args, const Index* order,
                                           const Slice& slice, int number, AtRank at_rank) {
  const auto is_valid = [&](Index back) { return !is_nan(at_rank(slice.length - 1 - back).value); };
  Index count = slice.length;
  if (count && !is_valid(0)) count = args.skip_nan ? count - gallop<Index>(1, count, is_valid) : 0;
  if (count == 0) return write_no_quantile(args, slice, number);
  const QuantileRanks ranks(args, number, count);
  const Found lower = at_rank(ranks.lower), upper = at_rank(ranks.upper);
  write_quantile(args, order, slice, number, lower, upper, ranks.weight);
}
