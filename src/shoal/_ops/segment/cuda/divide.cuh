// Divides each head of an array by its own divisor. A divisor of 0 gives `fill`.
#include "convert.cuh"

struct Args {
  const Value* values;
  const Value* divisors;
  Result* output;
  int64 num_elements;
  int64 head_dim;  // elements per divisor
  int64 fill;
};

extern "C" __global__ void __launch_bounds__(kThreads) divide_heads(const Args args) {
  pdl_wait();
  const Index element = Index(blockIdx.x) * kThreads + threadIdx.x;
  if (element >= args.num_elements) return;
  const Value divisor = args.divisors[element / Index(args.head_dim)];
  args.output[element] = divisor == 0 ? from_argument<Result>(args.fill)
                                      : narrow<Result>(args.values[element] / divisor);
}
