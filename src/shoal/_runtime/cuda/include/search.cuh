// Searches that return the first position in [low, high) that passes a test, or `high` if none
// does. If the test is not monotonic, they still terminate and stay within that range.
#pragma once

#include "types.cuh"

template <class Index, class Test>
__forceinline__ Index bisect(Index low, Index high, Test passes) {
  while (low < high) {
    const Index middle = low + (high - low) / 2;
    if (passes(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

// Exponential search, which is faster than `bisect` when the answer is near `low`.
template <class Index, class Test>
__forceinline__ Index gallop(Index low, Index high, Test passes) {
  for (Index step = 1; step <= high - low; step *= 2) {
    if (passes(low + step - 1)) return bisect(low, low + step - 1, passes);
    low += step;
  }
  return bisect(low, high, passes);
}

// A 32-ary search by a whole warp, with a fifth as many dependent loads as `bisect`. It needs only
// two if the answer is within about 500 of `guess`.
template <class Index, class Test>
__forceinline__ Index warp_search(Index low, Index high, Index guess, Test passes) {
  Index first = max(low, min(guess - kWarp * kWarp / 2, high - kWarp * kWarp)), step = kWarp;
  while (low < high) {
    const Index probe = first + Index(threadIdx.x % kWarp + 1) * step - 1;
    const uint32 passed = __ballot_sync(kFullMask, probe >= high || passes(probe));
    const int failed = passed ? __ffs(passed) - 1 : kWarp;
    if (failed > 0) low = first + failed * step;
    if (passed) high = min(high, first + (failed + 1) * step - 1);
    first = low;
    step = (high - low + kWarp - 1) / kWarp;
  }
  return low;
}
