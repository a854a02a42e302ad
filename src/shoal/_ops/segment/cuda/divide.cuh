// Divides each head of an array by its own divisor. The result is 0 where the divisor is 0.
#include "convert.cuh"

struct Args {
  const Value* values;
  const Value* divisors;
  Result* output;
  int64 num_elements;
  int64 head_dim;  // elements per divisor
};

extern "C" __global__ void __launch_bounds__(kThreads) divide_heads(const Args args) {
  const Index element = Index(blockIdx.x) * kThreads + threadIdx.x;
  if (element >= args.num_elements) return;
  const Value divisor = args.divisors[element / Index(args.head_dim)];
  args.output[element] = narrow<Result>(divisor == 0 ? 0 : args.values[element] / divisor);
}
