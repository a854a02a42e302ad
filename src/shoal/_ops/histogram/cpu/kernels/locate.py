"""The CPU kernel that finds the flat bin of each sample.

It takes a block of samples through one dimension at a time. A linear guess yields a window of bins,
and a branchless binary search of the edges picks one. Nearly equal bins need a single comparison.

Equal bins need none, as long as no sample is close to an edge. So a block first takes the bins from
a fixed-point guess, and is searched only from the first vector that is too close to call.
"""

from typing import Any

from shoal._core.dtypes import FLOAT64, INT32, INT64, UINT64, DType
from shoal._ops.histogram.cpu.edges import (
    BINS,
    EDGES,
    FRACTION_BITS,
    LOW,
    OVER,
    REACH,
    RECORD_WORDS,
    UNDER,
    WINDOW,
)
from shoal._ops.search.rounding import is_64bit_integer, lossless_dtype
from shoal._runtime.cpu.lib.compiler import Source, forceinline, kernel, no_unroll
from shoal._runtime.cpu.lib.floats import as_doubles
from shoal._runtime.cpu.lib.gathers import gather_all
from shoal._runtime.cpu.lib.integers import minimum, select
from shoal._runtime.cpu.lib.lanes import any_true, converter, lane_ids, load, splat, store
from shoal._runtime.cpu.lib.memory import address_of, pointer_to, prefetch
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.tuning import LANES

# Samples that are binned at a time. More take L1 cache, and fewer restart the loops more often.
BLOCK = 512


def find_bins(value: DType, packed: bool, flow: bool) -> Source:
    """Write the flat bins of the samples [first, last), or -1. Output 0 is for sample `origin`."""
    values_at, reals_at, as_ints = pointer_to(value), pointer_to(FLOAT64), converter(INT32)
    is_long, bound = is_64bit_integer(value), lossless_dtype(value)
    bounds_at, as_bounds, as_unsigned = pointer_to(bound), converter(bound), converter(UINT64)

    @forceinline
    def read(values: Pointer, left: int, stride: int, dimension: int) -> Any:
        """Load a vector of one dimension's samples, of which `left` remain."""
        prefetch(values + (BLOCK * stride + dimension * packed * LANES), LANES)
        if packed:
            lanes = minimum(as_ints(lane_ids(LANES)), as_ints(splat(left - 1, LANES)))
            return as_bounds(gather_all(values, lanes * stride))
        return as_bounds(load(values, left, LANES))

    @forceinline
    def write(out: Pointer, left: int, found: Any, bins: int, dimension: int) -> None:
        """Combine bins, which are -1 if dropped, with those of the earlier dimensions."""
        if dimension:
            outer = load(out, left, LANES)
            if flow:
                found = outer * (bins + 2) + found
            else:
                found = (outer * bins + found) | ((outer | found) >> 31)
        store(out, left, found)

    @no_unroll
    @kernel(flat_bins=INT32, records=INT64)
    def find(
        first: int, last: int, flat_bins: Pointer, origin: int, records: Pointer, rank: int
    ) -> None:
        stride, zeros = rank if packed else 1, as_ints(splat(0, LANES))
        while first < last:
            end = minimum(first + BLOCK, last)
            for dimension in range(rank):
                record = records + dimension * RECORD_WORDS
                reals = reals_at(address_of(record + LOW))
                values, edges = values_at(record[0]), bounds_at(record[EDGES])
                bins, reach, window = record[BINS], record[REACH], record[WINDOW]
                low, high, step, scale, shift = reals[0], reals[1], reals[2], reals[3], reals[4]
                under, over = record[UNDER], record[OVER]
                at, bits = first, record[FRACTION_BITS]
                if bits > 1:
                    unit = 1 << bits
                    least = as_doubles(zeros - (unit >> 1))
                    most, fine = least + (bins + 1) * unit, scale * unit
                    while at < end:
                        left = end - at
                        x = as_doubles(read(values + at * stride, left, stride, dimension))
                        guess = (x - low) * fine
                        guess = select(guess < most, guess, most)  # NaN goes here too
                        fixed = as_ints(select(guess > least, guess, least))
                        if any_true(((fixed + 1) & (unit - 2)) == 0):
                            break
                        found = fixed >> bits
                        found = found + 1 if flow else select(found < bins, found, zeros - 1)
                        write(flat_bins + (at - origin), left, found, bins, dimension)
                        at += LANES
                top = as_doubles(zeros + (reach - window))
                while at < end:
                    left = end - at
                    exact = read(values + at * stride, left, stride, dimension)
                    # Test the range, and guess the first bin of the window.
                    if is_long and address_of(edges):
                        x = as_doubles(as_unsigned(exact - edges[0]))
                        inside = (exact >= edges[0]) & (exact <= edges[reach])
                        below = exact < edges[0]
                    else:
                        x = as_doubles(exact)
                        inside = (x >= low) & (x <= high)
                        below = x < low
                    guess = (x - low) * scale + shift
                    guess = select(guess > 0, guess, as_doubles(zeros))
                    found = as_ints(select(guess < top, guess, top))
                    # Search the window, in the stored edges or in computed ones.
                    if address_of(edges):
                        span = window
                        while span > 1:
                            probes = found + (span >> 1)
                            found = select(gather_all(edges, probes) <= exact, probes, found)
                            span -= span >> 1
                    else:
                        probes = found + (window - 1)
                        found = select(as_doubles(probes) * step + low <= x, probes, found)
                    if flow:
                        found = select(inside, found + 1, select(below, under, zeros + over))
                    else:
                        found = select(inside, found, zeros - 1)
                    write(flat_bins + (at - origin), left, found, bins, dimension)
                    at += LANES
            first = end

    return find
