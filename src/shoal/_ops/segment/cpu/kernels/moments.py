"""CPU kernels for the mean or the variance of unsorted rows of one element, in one pass.

A segment's state is one *entry* of float64s, so a row touches one cache line:

- For a mean, it is the count and the sum.
- For a variance, it is the count, which is an integer, a shift, and the sums of the deviations from
  that shift and of their squares. Chan's formula merges the parts.

The shift starts as the first value, and moves to the mean whenever the count is a power of 4. So
it is the mean of at least a quarter of the values, and the squares sum to at most 5 times those
around the true mean. Cancellation then costs under 3 bits, and a row needs no division.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._core.dtypes import FLOAT64, INT64, DType
from shoal._ops.segment.cpu.arguments import PART_GAP, FusedLoad, Sizes
from shoal._ops.segment.cpu.kernels.loader import presence_test
from shoal._runtime.cpu.lib.compiler import Source, inline, kernel, no_unroll
from shoal._runtime.cpu.lib.floats import absolute, sqrt
from shoal._runtime.cpu.lib.gathers import compress_in_range
from shoal._runtime.cpu.lib.integers import clamp, in_range, keep_branch, minimum, select
from shoal._runtime.cpu.lib.lanes import ballot, lane_ids, load, splat, store
from shoal._runtime.cpu.lib.memory import (
    as_bits,
    fill_range,
    prefetch,
    stack_array,
)
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.tuning import BATCH_ROWS, LANES, MAX_PREFETCH_ROWS

# Values between these magnitudes have differences whose squares neither overflow nor underflow.
MIN_MAGNITUDE, MAX_MAGNITUDE = 2.0**-400, 2.0**400
POWERS_OF_4 = 0x5555555555555554  # the bits of 4, 16, 64 and so on


def add_rows(fused: FusedLoad, entry_size: int, uncached: bool, listed: bool) -> Source:
    """Compute the entries from `first * span` to `last * span` of the table `[part, segment]`.

    Those are whole parts, unless the rows of those segments are first `listed`. Return 1 at once if
    a square might leave the range of float64, and otherwise 0.
    """
    add, checks = _adder(fused, entry_size), entry_size > 2 and fused.value is FLOAT64
    new_batch = stack_array(INT64, BATCH_ROWS)

    @no_unroll
    @kernel(data=fused.value, ids=fused.id, table=FLOAT64)
    def run(
        first: int, last: int, data: Pointer, ids: Pointer, table: Pointer, span: int, sizes: Sizes
    ) -> int:
        num_rows, num_segments, _, _, parts, part_rows = sizes
        batch = new_batch()
        for part in range(parts):
            base = part * num_segments
            low = clamp(first * span - base, 0, num_segments)
            high = clamp(last * span - base, 0, num_segments)
            entries, top = table + (base + part * PART_GAP) * entry_size, part * part_rows
            fill_range(entries, low * entry_size, high * entry_size, 0.0)
            bottom = minimum(top + part_rows, num_rows) if low < high else top
            for begin in range(top, bottom, BATCH_ROWS):
                end = minimum(begin + BATCH_ROWS, bottom)
                if listed:
                    size = compress_in_range(batch, ids, begin, end, low, high)
                    for item in range(-MAX_PREFETCH_ROWS if size else 0, size):
                        ahead = batch[minimum(item + MAX_PREFETCH_ROWS, size - 1)]
                        prefetch(entries + np.int64(ids[ahead]) * entry_size, 1)
                        if item >= 0:
                            row = batch[item]
                            add(entries + np.int64(ids[row]) * entry_size, data[row])
                else:
                    for row in range(begin, end):
                        if uncached:
                            later = ids[minimum(row + MAX_PREFETCH_ROWS, num_rows - 1)]
                            prefetch(entries + np.int64(later) * entry_size, 1)
                        if in_range(ids[row], 0, num_segments):
                            add(entries + np.int64(ids[row]) * entry_size, data[row])
                if checks and _has_extreme(data, begin, end):
                    return 1
        return 0

    return run


def _adder(fused: FusedLoad, entry_size: int) -> Callable[[Pointer, Any], None]:
    """Return the step that adds an element to an entry. A missing one adds zeros."""
    skips, is_present, mean = fused.skipping is not None, presence_test(fused), entry_size == 2

    @inline
    def add_pair(sums: Pointer, first: float, second: float, element: Any) -> None:
        pair = select(lane_ids(2) == 0, first, splat(second, 2))
        if skips:
            pair = select(is_present(splat(element, 2)), pair, splat(0.0, 2))
        store(sums, 2, load(sums, 2, 2) + pair)

    @inline
    def add(entry: Pointer, element: Any) -> None:
        value = np.float64(element)
        if mean:
            add_pair(entry, 1.0, value, element)
        else:
            count = np.int64(as_bits(entry)[0])
            if count & (count - 1 | ~POWERS_OF_4) == 0:
                keep_branch()
                _recenter(entry, count, value)
            deviation = value - entry[1]
            as_bits(entry)[0] = count + (is_present(element) if skips else 1)
            add_pair(entry + 2, deviation, deviation * deviation, element)

    return add


@inline
def _recenter(entry: Pointer, count: Any, value: float) -> None:
    shift = entry[1] + entry[2] / count if count else value
    if count:
        step = shift - entry[1]
        rest = entry[2] - count * step
        entry[2], entry[3] = rest, entry[3] - step * (entry[2] + rest)
    entry[1] = shift


@inline
def _has_extreme(data: Pointer, begin: int, end: int) -> Any:
    found = 0
    for at in range(begin, end, LANES):
        size = absolute(load(data + at, end - at, LANES))
        found |= ballot((size > MAX_MAGNITUDE) | ((size < MIN_MAGNITUDE) & (size > 0.0)))
    return found


def finish_moments(op: str, result: DType) -> Source:
    """Merge the parts of the segments [first, last) in order, and write their results."""
    mean, root = op == "mean", op == "std"

    @no_unroll
    @kernel(table=FLOAT64, output=result)
    def finish(
        first: int, last: int, table: Pointer, output: Pointer, correction: int, sizes: Sizes
    ) -> None:
        stride = sizes.num_segments + PART_GAP
        for segment in range(first, last):
            count, shift, center, total = 0.0, 0.0, 0.0, 0.0
            for part in range(sizes.num_chunks):
                entry = table + (part * stride + segment) * (2 if mean else 4)
                size = entry[0] if mean else np.float64(as_bits(entry)[0])
                if mean:
                    total += entry[1]
                elif size > 0.0:
                    own = entry[2] / size  # the part's mean, less its shift
                    total += entry[3] - own * entry[2]
                    if count == 0.0:
                        shift, center = entry[1], own
                    else:
                        gap = (entry[1] - shift) + (own - center)
                        step = gap * (size / (count + size))
                        center, total = center + step, total + gap * step * count
                count += size
            if count > correction:
                quotient = total / (count - correction)
                output[segment] = sqrt(quotient) if root else quotient
            else:
                as_bits(output)[segment] = sizes.fill

    return finish
