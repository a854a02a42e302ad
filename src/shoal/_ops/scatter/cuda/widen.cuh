// Element-wise passes over the target before and after `atomic.cuh`. It is passed as `args.values`.
//
// A narrow dtype, or a float32 sum, is accumulated in a contiguous copy of the wider type
// `Element`. `args.aux` holds a mean's counts, which have the type `Id`.
#include "convert.cuh"
#include "slices.cuh"

extern "C" __global__ void __launch_bounds__(kThreads) widen_target(const Args args) {
  const Slice slice(args);
  slice.for_each([&](Index position) { return slice.value(position); },
                 [&](Index position, Value value) {
                   static_cast<Element*>(args.contiguous)[slice.at(kContiguous, position)] =
                       widen(value);
                 });
}

// Divides a mean and narrows the result. Unchanged elements are not written, and keep their bits.
extern "C" __global__ void __launch_bounds__(kThreads) finish_target(const Args args) {
  struct Loaded {
    Value old;
    Element total;
    Id count;
  };
  const Slice slice(args);
  slice.for_each(
      [&](Index position) {
        const int64 at = slice.at(kContiguous, position);
        const Value old = slice.value(position);
        const Element total =
            kIsSame<Element, Value> ? widen(old) : static_cast<Element*>(args.contiguous)[at];
        return Loaded{old, total, kOp == Op::mean ? static_cast<Id*>(args.aux)[at] : 0};
      },
      [&](Index position, Loaded loaded) {
        if (loaded.count) loaded.total /= Element(loaded.count + args.include_self);
        if (bit_cast<Bits<Element>>(loaded.total) ==
            bit_cast<Bits<Element>>(widen_to<Element>(loaded.old)))
          return;
        slice.value(position) = narrow<Value>(loaded.total);
      });
}
