// Writes the flat bin of each sample, or -1 if it is dropped, and its `Terms` as float64.
#include "binning.cuh"

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks) label(const Args args) {
  pdl_wait();
  Part part(args);
  __syncthreads();
  part.for_each([&](int sample, uint32 bin, const Weight(&weight)[kComponents]) {
    const int64 first = (part.slice + part.slice_of(sample)) * args.label_stride;
    args.labels[part.origin + sample] = bin == kDropped ? -1 : first + bin;
    const Terms<float64> terms(weight);
    for (int c = 0; c < kWeighted * kChannels; ++c)
      args.copies[(part.origin + sample) * kChannels + c] = terms.of[c];
  });
}
