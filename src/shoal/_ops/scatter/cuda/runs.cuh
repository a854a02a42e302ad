// Combines the updates of a line with accumulators of at least 32 bits, by atomics.
//
// With `kCounts`, every update is 1.
#pragma once

#include "compensated.cuh"
#include "convert.cuh"
#include "lines.cuh"
#include "reducer.cuh"
#include "scaled.cuh"

// What a thread or a block combines updates in, and the words of it that a block has for a place.
using Wide = Widened<Value>;
using Local = Conditional<kOp == Op::prod && kIsFloat<Wide>, Scaled<Wide, int32>, Wide>;
constexpr bool kAdds = kOp == Op::sum || kOp == Op::mean;
constexpr int kPlanes = kAdds ? kSumPlanes<Local> : 1;

// Floats without a sign are ordered as signed integers, and those with one in reverse as unsigned
// ones. A NaN gets the sign with which it wins.
template <class T>
__forceinline__ void displace_atomically(T* cell, T value) {
  constexpr bool kMax = kOp == Op::max;
  if constexpr (kIsFloat<T>) {
    using Signed = Conditional<sizeof(T) == 4, int32, int64>;
    Bits<T> bits = bit_cast<Bits<T>>(value);
    if (value != value) bits = kMax ? bits & ~kSignBit<T> : bits | kSignBit<T>;
    if (bits & kSignBit<T>) {
      Bits<T>* word = reinterpret_cast<Bits<T>*>(cell);
      kMax ? atomicMin(word, bits) : atomicMax(word, bits);
    } else {
      displace_atomically(reinterpret_cast<Signed*>(cell), Signed(bits));
    }
  } else {
    kMax ? atomicMax(cell, value) : atomicMin(cell, value);
  }
}

// A cell in global memory is read first. That may be stale, but is never older than what the cell
// started with. One in shared memory started with the identity.
template <bool kShared, class T>
__forceinline__ void combine_atomically(T* cell, T value) {
  const auto guess = [&] { return kShared ? identity<T>() : *cell; };
  if constexpr (kExtremum) {
    if (displaces(value, guess())) displace_atomically(cell, value);
  } else if constexpr (kOp == Op::prod) {
    update_atomically(cell, guess(), [&](T held) { return combine(held, value); });
  } else {
    atomicAdd(cell, value);
  }
}

// A block's accumulators in shared memory. The planes of one lie `plane` words apart.
struct Accumulators {
  Local* own;
  int plane;

  __forceinline__ explicit Accumulators(int count)
      : own(reinterpret_cast<Local*>(dynamic_shared())), plane(count) {}
  // Where further shared memory starts.
  __forceinline__ void* end() const { return own + (kPlanes * plane + 1) / 2 * 2; }

  __forceinline__ void start(int at, Local value) const {
    own[at] = value;
    if constexpr (kPlanes > 1) own[at + plane] = 0;
  }
  __forceinline__ void combine(int at, Local value) const {
    if constexpr (kAdds) {
      add_to_shared(own + at, plane, value);
    } else {
      combine_atomically<true>(own + at, value);
    }
  }
  template <class To>
  __forceinline__ To total(int at) const {
    if constexpr (kAdds) return shared_sum<To>(own + at, plane);
    return To(own[at]);
  }
};

// Calls `use(place, total, count)` for each of the thread's runs of updates to one place.
template <class Use>
__forceinline__ void visit_runs(const Args& args, const Line& line, Use use) {
  struct Update {
    Index place;
    Value value;
  };
  Index place = -1, count = 0;
  Local total{};
  line.visit(
      [&](Index position) {
        return Update{line.place(position),
                      kCounts ? Value{} : args.listed[line.at(kListed, position)]};
      },
      [&](Index, Update update) {
        const Local value = kCounts ? Wide(1) : widen(update.value);
        const bool continues = update.place == place && (kPlanes == 1 || count < kLongestRun);
        if (!continues && place >= 0) use(place, total, count);
        total = continues ? combine(total, value) : value;
        count = continues ? count + 1 : 1;
        place = update.place;
      });
  if (place >= 0) use(place, total, count);
}
