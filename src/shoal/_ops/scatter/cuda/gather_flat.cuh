// Gathers with one thread for each few elements of a matrix, in the order of the output.
//
// `slices.cuh` spends most of its time on locating a slice if that is short. Here an element costs
// one 32-bit division, and no thread is idle.
#include "intrinsics.cuh"

enum Operand { kIndex, kValues, kTarget, kOperands };

struct Args {
  const Id* index;
  Value* values;
  const Value* target;
  int64 row_steps[3];  // each operand's strides; the target's is 0 along the indexed axis
  int64 column_steps[3];
  int64 count;  // the number of elements, which is less than 2^31
  int64 columns;
  int64 dim_size;  // the length of the target's indexed axis
  int64 dim_step;
};

extern "C" __global__ void __launch_bounds__(kThreads) gather_flat(const Args args) {
  pdl_wait();
  const uint32 first = blockIdx.x * (kThreads * kItems) + threadIdx.x;
  const uint32 count = args.count, columns = args.columns;
  uint32 row[kItems], column[kItems];
  const auto at = [&](Operand operand, int i) {
    return row[i] * args.row_steps[operand] + column[i] * args.column_steps[operand];
  };
  Id ids[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const uint32 element = min(first + i * kThreads, count - 1);
    row[i] = element / columns, column[i] = element % columns;
    ids[i] = args.index[at(kIndex, i)];
  }
  Value values[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const bool inside = uint64(ids[i]) < uint64(args.dim_size);
    values[i] = inside ? args.target[at(kTarget, i) + int64(ids[i]) * args.dim_step] : Value{};
  }
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (first + i * kThreads < count) args.values[at(kValues, i)] = values[i];
  }
}
