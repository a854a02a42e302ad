// Building blocks for scatters by atomics, on accumulators of at least 32 bits.
//
// With `kCounts`, every update is 1, so the scatter counts the updates of each element.
#pragma once

#include "compensated.cuh"
#include "convert.cuh"
#include "slices.cuh"
#include "reducer.cuh"
#include "scaled.cuh"

// A thread or a block accumulates in `Local`. In shared memory, each takes `kPlanes` words.
using Wide = Widened<Value>;
using Local = Conditional<kOp == Op::prod && kIsFloat<Wide>, Scaled<Wide, int32>, Wide>;
constexpr bool kAdds = kOp == Op::sum || kOp == Op::mean;
constexpr int kPlanes = kAdds ? kSumPlanes<Local> : 1;

// Takes an atomic maximum or minimum. Positive floats are ordered as signed integers, and negative
// ones in reverse as unsigned integers. To propagate, a NaN gets the sign with which it wins.
template <class T>
__forceinline__ void atomic_extremum(T* address, T value) {
  constexpr bool kMax = kOp == Op::max;
  if constexpr (kIsFloat<T>) {
    using Signed = Conditional<sizeof(T) == 4, int32, int64>;
    Bits<T> bits = bit_cast<Bits<T>>(value);
    if (value != value) bits = kMax ? bits & ~kSignBit<T> : bits | kSignBit<T>;
    if (bits & kSignBit<T>) {
      Bits<T>* word = reinterpret_cast<Bits<T>*>(address);
      kMax ? atomicMin(word, bits) : atomicMax(word, bits);
    } else {
      atomic_extremum(reinterpret_cast<Signed*>(address), Signed(bits));
    }
  } else {
    kMax ? atomicMax(address, value) : atomicMin(address, value);
  }
}

// Combines a value with an accumulator. One in global memory is read first; the read may be stale,
// but is never older than the initial value. One in shared memory started as the identity.
template <bool kShared, class T>
__forceinline__ void atomic_combine(T* address, T value) {
  const auto guess = [&] { return kShared ? identity<T>() : *address; };
  if constexpr (kExtremum) {
    if (displaces(value, guess())) atomic_extremum(address, value);
  } else if constexpr (kOp == Op::prod) {
    update_atomically(address, guess(), [&](T current) { return combine(current, value); });
  } else {
    atomicAdd(address, value);
  }
}

// A block's private accumulators in shared memory. The words of each lie `plane` apart.
struct Accumulators {
  Local* data;
  int plane;

  __forceinline__ explicit Accumulators(int count)
      : data(reinterpret_cast<Local*>(dynamic_shared())), plane(count) {}
  // Returns the start of the shared memory that follows them.
  __forceinline__ void* end() const { return data + (kPlanes * plane + 1) / 2 * 2; }

  __forceinline__ void start(int at, Local value) const {
    data[at] = value;
    if constexpr (kPlanes > 1) data[at + plane] = 0;
  }
  __forceinline__ void combine(int at, Local value) const {
    if constexpr (kAdds) {
      add_to_shared(data + at, plane, value);
    } else {
      atomic_combine<true>(data + at, value);
    }
  }
  template <class To>
  __forceinline__ To total(int at) const {
    if constexpr (kAdds) return shared_sum<To>(data + at, plane);
    return To(data[at]);
  }
};

// Reduces each of the thread's runs of equal indices in registers, and calls
// `use(idx, total, count)` once for each run.
template <class Use>
__forceinline__ void for_each_run(const Slice& slice, Use use) {
  Index idx = -1, count = 0;
  Local total{};
  slice.for_each(
      [&](Index position) {
        return Update{slice.index_at(position), kCounts ? Value{} : slice.value(position)};
      },
      [&](Index, Update update) {
        const Local value = kCounts ? Wide(1) : widen(update.value);
        const bool continues = update.idx == idx && (kPlanes == 1 || count < kLongestRun);
        if (!continues && idx >= 0) use(idx, total, count);
        total = continues ? combine(total, value) : value;
        count = continues ? count + 1 : 1;
        idx = update.idx;
      });
  if (idx >= 0) use(idx, total, count);
}
