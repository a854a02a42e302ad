// `take_along_axis` on axis 0, or an interpolation between two such elements, and their adjoints.
//
// `taken` counts as `[repeats, count]`. One thread handles the repeats of an entry in order, so
// their sum is deterministic. Each thread has `kItems` entries, whose loads are in flight together.
#include "convert.cuh"

struct Args {
  const Value* source;
  const GivenIndex* indices;
  const GivenIndex* upper;  // only with `kInterpolates`, like the weights
  const Weight* weights;
  Value* target;
  Weight* sums;  // zeros in the shape of `target`, so that its sums are rounded once; may be null
  int64 count;
  int64 repeats;
  int64 num_rows;
  int64 width;
  int64 fill;
};

// Returns the offset in the data of the element that an index names, or -1 if it is out of range.
__forceinline__ int64 offset_of(const Args& args, const GivenIndex* indices, int64 at) {
  const uint64 row = indices[at],
               column = args.width == 1 ? 0 : Bits<Index>(at) % Index(args.width);
  return row < uint64(args.num_rows) ? row * args.width + column : -1;
}

// Calls `visit(offset, factor)` for each term of an interpolation.
template <class Visit>
__forceinline__ void for_each_term(const Args& args, int64 at, Visit visit) {
  const Weight weight = args.weights[at];
  const int64 lower = offset_of(args, args.indices, at), upper = offset_of(args, args.upper, at);
  if (lower >= 0 && weight != 1) visit(lower, 1 - weight);
  if (upper >= 0 && weight != 0) visit(upper, weight);
}

extern "C" __global__ void __launch_bounds__(kThreads) move_elements(const Args args) {
  pdl_wait();
  const int64 first = int64(blockIdx.x) * kThreads * kItems + threadIdx.x;
  if constexpr (kInterpolates) {
    static_assert(kItems == 1 || !kInterpolates);
    if (first >= args.count) return;
    for (int64 at = first; at < args.count * args.repeats; at += args.count) {
      Weight sum = 0;
      for_each_term(args, at, [&](int64 offset, Weight factor) {
        if (kIsPut) {
          const Weight before = args.sums ? args.sums[offset] : widen(args.target[offset]);
          sum = before + factor * widen(args.source[at]);
          args.target[offset] = narrow<Value>(sum);
          if (args.sums) args.sums[offset] = sum;
        } else {
          sum += factor * widen(args.source[offset]);
        }
      });
      if (!kIsPut) args.target[at] = narrow<Value>(sum);
    }
  } else {
    int64 offsets[kItems];
    Value values[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const int64 at = min(first + i * kThreads, args.count - 1);
      offsets[i] = offset_of(args, args.indices, at);
      const int64 from = kIsPut ? at : offsets[i];
      values[i] = from < 0 ? from_argument<Value>(args.fill) : args.source[from];
    }
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const int64 at = first + i * kThreads, to = kIsPut ? offsets[i] : at;
      if (at < args.count && to >= 0) args.target[to] = values[i];
    }
  }
}
