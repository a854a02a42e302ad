// Marks the skipped lookups of a table, and gives each the index of a kept one.
//
// The first kernel copies the kept lookups, and each block offers one of their indices as a sample.
// The second deals the samples out to the skipped lookups. One index for all of them would do, but
// PyTorch's `coalesce` adds the entries of an index one after another.
#include "intrinsics.cuh"
#include "types.cuh"

struct Args {
  const Id* ids;
  const Row* row_indices;
  int64* segments;
  int64* indices;
  int64* samples;  // one for each block, or -1 if it kept no lookup
  int64 count;
  int64 num_segments;
  int64 data_rows;
};

extern "C" __global__ void __launch_bounds__(kThreads) mark_lookups(const Args args) {
  pdl_wait();
  __shared__ int chosen;  // the last thread that kept a lookup
  if (threadIdx.x == 0) chosen = 0;
  __syncthreads();
  const int64 step = int64(gridDim.x) * kThreads;
  int64 sample = -1;
  for (int64 at = int64(blockIdx.x) * kThreads + threadIdx.x; at < args.count; at += step) {
    const int64 segment = args.ids[at], index = args.row_indices[at];
    const bool kept =
        segment >= 0 && segment < args.num_segments && index >= 0 && index < args.data_rows;
    args.segments[at] = kept ? segment : -1;
    args.indices[at] = kept ? index : 0;
    if (kept) sample = index;
  }
  if (sample >= 0) atomicMax(&chosen, int(threadIdx.x));
  __syncthreads();
  if (int(threadIdx.x) == chosen) args.samples[blockIdx.x] = sample;
}

extern "C" __global__ void __launch_bounds__(kThreads) borrow_indices(const Args args) {
  pdl_wait();
  __shared__ int64 samples[kThreads];
  const int blocks = gridDim.x;
  if (int(threadIdx.x) < blocks) samples[threadIdx.x] = args.samples[threadIdx.x];
  __syncthreads();

  // Each thread takes the first sample at or after its own place, and wraps around at the end.
  int64 sample = -1;
  for (int i = 0; i < blocks && sample < 0; ++i) sample = samples[(threadIdx.x + i) % blocks];
  if (sample < 0) return;
  const int64 step = int64(blocks) * kThreads;
  for (int64 at = int64(blockIdx.x) * kThreads + threadIdx.x; at < args.count; at += step) {
    if (args.segments[at] < 0) args.indices[at] = sample;
  }
}
