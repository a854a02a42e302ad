// Searches for the first position in [low, high) that passes a test, or `high` if none does. If
// the test is not monotonic they still end, and test no position outside that range.
#pragma once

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

// Faster than `bisect` when the answer is near `low`.
template <class Index, class Test>
__forceinline__ Index gallop(Index low, Index high, Test passes) {
  for (Index step = 1; step <= high - low; step *= 2) {
    if (passes(low + step - 1)) return bisect(low, low + step - 1, passes);
    low += step;
  }
  return bisect(low, high, passes);
}
