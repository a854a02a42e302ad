// One thread's `kItems` rows of a scan or of a recurrence. The two classes have one interface.
//
// `fetch` and `arrange` load the rows, and `partial(i)` is the effect of one. `start` takes the
// partial results before them: of earlier tiles, and of this tile. Then `step` computes the result
// of each row in turn, `clear` replaces one by 0, and `store` writes them.
#pragma once

#include "chunk.cuh"
#include "partials.cuh"

template <class In, class Out>
class CumulativeScanner {
  static constexpr bool kScaled = kOp == Op::prod && kIsFloat<Out>;
  static constexpr bool kSplitsCarry = kOp == Op::sum && kIsSame<Widened<Out>, float32>;
  using Real = Conditional<kIsFloat<Out> || kExtremum, Widened<Out>, Bits<Widened<Out>>>;

 public:
  using Partial = Conditional<kScaled, Scaled<Real, int32>, Real>;
  using Carry =
      Conditional<kScaled, Scaled<float64, int64>, Conditional<kSplitsCarry, float64, Real>>;

  __forceinline__ CumulativeScanner(const Args& args) : args(args) {}

  __forceinline__ Partial identity() const {
    if constexpr (kExtremum) return widen(from_argument<Out>(args.identity));
    return Real(kOp == Op::prod);
  }

  __forceinline__ void fetch(const Chunk& chunk) { chunk.fetch(args.data, values); }
  __forceinline__ void arrange(const Chunk& chunk) { chunk.arrange(values); }

  __forceinline__ Partial partial(int i) const {
    const Real value = widen_to<Real>(values[i]);
    return kSkipNan && !kExtremum && value != value ? Real(kOp == Op::prod) : value;
  }

  __forceinline__ void start(Carry carry, Partial within) {
    if constexpr (kSplitsCarry) {
      // Small terms would vanish if they were added to a large carry one by one.
      base = carry;
      const float32 rest = carry - base;
      running = absolute(rest) < infinity<float32>() ? rest + within : within;
    } else {
      running = join(converted<Partial>(carry), within);
    }
  }

  __forceinline__ void step(int i, bool is_head) {
    if (is_head) running = identity(), base = 0;
    const Partial before = running;
    running = join(before, partial(i));
    Real result = Real(args.exclusive ? before : running);
    if constexpr (kSplitsCarry) result += base;
    results[i] = narrow<Out>(result);
    if constexpr (kScaled) {
      mantissas[i] = before.mantissa, exponents[i] = before.exponent;
    } else if constexpr (kExtremum) {
      records |= uint32((is_head && !kSkipNan) || is_record(partial(i), before)) << i;
    }
  }

  __forceinline__ void clear(int i) { results[i] = Out{}; }

  __forceinline__ void store(const Chunk& chunk) {
    chunk.store(args.output, results);
    if constexpr (kScaled) {
      if (!args.mantissas) return;
      chunk.store(args.mantissas, mantissas);
      chunk.store(args.exponents, exponents);
    } else if constexpr (kExtremum && kIsFloat<Out>) {
      if (!args.records) return;
      uint8 flags[kItems];
#pragma unroll
      for (int i = 0; i < kItems; ++i) flags[i] = records >> i & 1;
      chunk.store(args.records, flags);
    }
  }

 private:
  const Args& args;
  In values[kItems];
  Out results[kItems];
  Real mantissas[kItems], base;
  int32 exponents[kItems];
  uint32 records = 0;
  Partial running;
};

// `kOp` is "sum" for a recurrence that multiplies only by 0 and 1, and so needs no exponents. That
// one reads `records`, or with `kSkipNan` the `factors` that mark the missing rows.
template <class T>
class RecurrenceScanner {
  static constexpr bool kScaled = kOp == Op::prod && kIsFloat<T>;
  using Real = Widened<T>;
  using Number = Conditional<kScaled, Scaled<Real, int32>, Real>;

 public:
  using Partial = Affine<Number>;
  using Carry = Affine<Conditional<kScaled, Scaled<float64, int64>, float64>>;

  __forceinline__ RecurrenceScanner(const Args& args) : args(args) {}

  __forceinline__ Partial identity() const { return {Real(1), Real(0)}; }

  __forceinline__ void fetch(const Chunk& chunk) {
    for_each_input([&](const auto* array, auto& items) { chunk.fetch(array, items); });
  }
  __forceinline__ void arrange(const Chunk& chunk) {
    for_each_input([&](const auto*, auto& items) { chunk.arrange(items); });
  }

  // The transpose runs backward. If it is inclusive, a row's factor applies to its own value too.
  __forceinline__ Partial partial(int i) const {
    Real own = 1;
    if (!is_skipped(i)) own = kScaled ? widen(factors[i]) : Real(kSkipNan || !records[i]);
    const Number factor = own;
    const Number weight = !args.transposed ? scale(i) : args.exclusive ? Number(Real(1)) : factor;
    return {factor, times(weight, value(i))};
  }

  __forceinline__ void start(Carry carry, Partial within) {
    running = within(converted<Number>(carry.term));
  }

  __forceinline__ void step(int i, bool is_head) {
    const Number before = is_head ? Number(Real(0)) : running;
    running = partial(i)(before);
    Number result = args.exclusive ? before : running;
    if (args.transposed) result = times(scale(i), args.exclusive ? before : plus(before, value(i)));
    values[i] = narrow<T>(Real(result));
  }

  __forceinline__ void clear(int i) { values[i] = T{}; }
  __forceinline__ void store(const Chunk& chunk) { chunk.store(args.output, values); }

 private:
  const Args& args;
  T values[kItems], factors[kItems];
  uint8 records[kItems];
  Real mantissas[kItems];
  int32 exponents[kItems];
  Number running;

  template <class Visit>
  __forceinline__ void for_each_input(Visit visit) {
    visit(args.data, values);
    if constexpr (kScaled || kSkipNan) {
      visit(args.factors, factors);
      if (!kScaled || !args.mantissas) return;
      visit(args.mantissas, mantissas);
      visit(args.exponents, exponents);
    } else {
      visit(args.records, records);
    }
  }

  __forceinline__ Number value(int i) const { return widen(values[i]); }
  __forceinline__ bool is_skipped(int i) const {
    return kSkipNan && widen(factors[i]) != widen(factors[i]);
  }
  __forceinline__ Number scale(int i) const {
    if (is_skipped(i)) return Real(0);
    if constexpr (kScaled) {
      return args.mantissas ? Number{mantissas[i], exponents[i]} : Number(Real(1));
    } else {
      return kSkipNan ? 1 : records[i];
    }
  }
};

using Scanner =
    Conditional<kIsRecurrence, RecurrenceScanner<Value>, CumulativeScanner<Value, Output>>;
