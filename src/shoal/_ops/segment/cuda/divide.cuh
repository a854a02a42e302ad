// Divides a table by a number for each of its heads. A divisor of 0 gives 0.
#include "convert.cuh"

struct Args {
  const Value* table;
  const Value* divisors;
  Result* output;
  int64 cells;
  int64 head;  // its columns
};

extern "C" __global__ void __launch_bounds__(kThreads) divide_heads(const Args args) {
  const Index cell = Index(blockIdx.x) * kThreads + threadIdx.x;
  if (cell >= args.cells) return;
  const Value divisor = args.divisors[cell / Index(args.head)];
  args.output[cell] = narrow<Result>(divisor == 0 ? 0 : args.table[cell] / divisor);
}
