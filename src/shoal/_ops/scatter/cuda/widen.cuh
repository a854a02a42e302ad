// Element-wise passes over the target before and after `atomic.cuh`. It is passed as `args.values`.
//
// A narrow dtype, or a float32 sum, is accumulated in a contiguous copy of the wider type
// `Element`. `args.aux` holds a mean's counts, which have the type `Id`. The result goes to
// `args.target`, which has the same strides as the target and may be the target itself.
#include "convert.cuh"
#include "intrinsics.cuh"
#include "slices.cuh"

extern "C" __global__ void __launch_bounds__(kThreads) widen_target(const Args args) {
  pdl_wait();
  const Slice slice(args);
  slice.for_each([&](Index position) { return slice.value(position); },
                 [&](Index position, Value value) {
                   const int64 at = slice.at(kContiguous, position);
                   static_cast<Element*>(args.contiguous)[at] = widen(value);
                   if (kOp == Op::mean) static_cast<Id*>(args.aux)[at] = 0;
                 });
}

// Divides a mean and narrows the result. Unchanged elements keep their bits.
extern "C" __global__ void __launch_bounds__(kThreads) finish_target(const Args args) {
  pdl_wait();
  struct Loaded {
    Value old;
    Element total;
    Id count;
  };
  const Slice slice(args);
  Value* output = reinterpret_cast<Value*>(args.target);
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
        const bool changed = bit_cast<Bits<Element>>(loaded.total) !=
                             bit_cast<Bits<Element>>(widen_to<Element>(loaded.old));
        if (!changed && output == args.values) return;
        output[slice.at(kValues, position)] = changed ? narrow<Value>(loaded.total) : loaded.old;
      });
}
