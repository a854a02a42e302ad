// Computes the edges of equal bins.
#pragma once

#include "types.cuh"

// Float edges, rounded as in `numpy.linspace`.
struct Linspace {
  int64 bins;
  float64 low, high, step;

  __forceinline__ float64 edge(int at) const {
    return at == bins ? high : __dadd_rn(__dmul_rn(at, step), low);
  }
};

// Integer edges, rounded up. The width of a bin is `step + rest / bins`.
struct IntegerLinspace {
  uint64 bins, low, step, rest;

  __forceinline__ uint64 edge(int at) const {
    return low + at * step + (at * rest + bins - 1) / bins;
  }
};
