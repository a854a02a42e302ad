"""The CPU kernel that sorts 32-bit integers without their positions, by an LSD radix sort."""

from typing import Any

import numpy as np

from shoal._core.dtypes import INT32, DType
from shoal._runtime.cpu.lib.compiler import Source, inline, kernel, no_unroll
from shoal._runtime.cpu.lib.memory import fill_range, stack_array
from shoal._runtime.cpu.lib.pointers import Pointer

# Three digits cover a key, and their counters fit the L1 cache.
_BITS = 11
_BINS = 1 << _BITS


def sort_values(value: DType) -> Source:
    """Sort `count` elements of `x` into `result`, by way of `spare`."""
    new_counters, low = stack_array(INT32, 3 * _BINS), -(1 << 31) if value is INT32 else 0

    @inline
    def bin_of(offset: Any, digit: int) -> Any:
        return digit * _BINS + (offset >> digit * _BITS & _BINS - 1)

    @no_unroll
    @kernel(x=value, result=value, spare=value)
    def run(x: Pointer, result: Pointer, spare: Pointer, count: int) -> None:
        counters = new_counters()
        fill_range(counters, 0, 3 * _BINS, 0)
        for at in range(count):
            offset = np.int64(x[at]) - low
            counters[bin_of(offset, 0)] += 1
            counters[bin_of(offset, 1)] += 1
            counters[bin_of(offset, 2)] += 1
        source = x
        for digit in range(3):
            target, rank = spare if digit == 1 else result, 0
            for at in range(digit * _BINS, (digit + 1) * _BINS):
                rank, counters[at] = rank + counters[at], rank
            for at in range(count):
                element = source[at]
                own = counters + bin_of(np.int64(element) - low, digit)
                rank = own[0]
                target[rank], own[0] = element, rank + 1
            source = target

    return run
