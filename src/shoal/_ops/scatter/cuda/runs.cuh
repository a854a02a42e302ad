// Combines the updates of a line with accumulators of at least 32 bits, by atomics.
//
// With `kCounts`, every update is 1.
#pragma once

#include "convert.cuh"
#include "lines.cuh"
#include "reducer.cuh"

// Floats without a sign are ordered as signed integers, and those with one in reverse as unsigned
// ones. A NaN gets the sign with which it wins.
template <class T>
__forceinline__ void displace_atomically(T* cell, T value) {
  constexpr bool kMax = kOp == Op::max;
  if constexpr (kIsFloat<T>) {
    using Signed = Either<sizeof(T) == 4, int32, int64>;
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
    for (Bits<T> seen = bit_cast<Bits<T>>(guess()), expected = ~seen; seen != expected;) {
      const auto next = bit_cast<Bits<T>>(combine(bit_cast<T>(expected = seen), value));
      if (next != seen) seen = atomicCAS(reinterpret_cast<Bits<T>*>(cell), expected, next);
    }
  } else {
    atomicAdd(cell, value);
  }
}

// Calls `use(place, total, count)` for each of the thread's runs of updates to one place.
template <class Use>
__forceinline__ void visit_runs(const Args& args, const Line& line, Use use) {
  struct Update {
    Index place;
    Value value;
  };
  Index place = -1, count = 0;
  Entry total = 0;
  line.visit(
      [&](Index position) {
        return Update{line.place(position),
                      kCounts ? Value{} : args.listed[line.at(kListed, position)]};
      },
      [&](Index, Update update) {
        const Entry value = kCounts ? 1 : widen(update.value);
        if (update.place != place && place >= 0) use(place, total, count);
        total = update.place == place ? combine(total, value) : value;
        count = update.place == place ? count + 1 : 1;
        place = update.place;
      });
  if (place >= 0) use(place, total, count);
}
