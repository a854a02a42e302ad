// The edges of equal bins, with the roundings of `numpy.linspace`.
#pragma once

#include "types.cuh"

struct Linspace {
  int64 bins;
  float64 low, high, step;

  __forceinline__ float64 edge(int at) const {
    return at == bins ? high : __dadd_rn(__dmul_rn(at, step), low);
  }
};
