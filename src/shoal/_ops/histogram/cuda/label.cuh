// Writes the cell of each sample, or -1, and its weight as a float64.
#include "binning.cuh"

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks) label(const Args args) {
  Part part(args);
  __syncthreads();
  part.visit([&](int sample, uint32 cell, float64 weight) {
    const int64 first = (part.row + part.row_of(sample)) * args.row_labels;
    args.labels[part.origin + sample] = cell == kDropped ? -1 : first + cell;
    if (kWeighted) args.copies[part.origin + sample] = weight;
  });
}
