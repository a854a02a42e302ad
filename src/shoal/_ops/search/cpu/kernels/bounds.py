"""The CPU kernels that find lower and upper bounds, for a vector of queries at a time.

`binary_search` is branchless and moves all queries in lockstep. All slices have one length, so
their searches take the same steps and a vector may span slices. `linear_search` serves one short
sequence, and counts the elements that precede each query. That takes more comparisons, but all
lanes read the same element.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._core.dtypes import DTYPES, INT64, DType, integer_range, opmath_dtype
from shoal._ops.search.rounding import comparison_dtype
from shoal._runtime.cpu.lib.compiler import Source, inline, kernel, no_unroll
from shoal._runtime.cpu.lib.floats import as_doubles
from shoal._runtime.cpu.lib.gathers import gather_all, lane_quotients
from shoal._runtime.cpu.lib.integers import minimum, select
from shoal._runtime.cpu.lib.lanes import any_true, converter, load, splat, store
from shoal._runtime.cpu.lib.pointers import Pointer

# Queries in lockstep in a binary search. More overlap more cache misses, but take more registers.
QUERIES = 64
# The same for a linear search, in bytes. More share the load of each element.
QUERY_BYTES = 128
# A span of at least 2^SKEW_BITS is split off center. Otherwise the elements that all queries read
# would lie a power of two apart, and evict one another. Fewer bits spread them but take more steps.
SKEW_BITS = 7


class _Args(NamedTuple):
    """The arguments of both kernels."""

    seq: Pointer
    queries: Pointer
    sorter: Pointer
    positions: Pointer
    length: int  # the length of a slice
    slice_queries: int
    num_queries: int


def binary_search(
    element: DType, query: DType, right: bool, position: DType, index: DType | None, counter: DType
) -> Source:
    """Search for the queries [first, last). Slices must not be empty.

    `index` is the dtype of any sorter. The kernel stops and returns 1 at an index out of range.
    """
    compared, rounds, read = _comparison(element, query, right)
    as_compared, as_counters, as_longs = map(converter, (compared, counter, INT64))
    indirect = index is not None

    @inline
    def precedes(left: Any, right: Any) -> Any:
        return (left < right) | (right != right) & (left == left)

    @no_unroll
    @kernel(seq=element, queries=query, sorter=index or INT64, positions=position)
    def search(first: int, last: int, args: _Args) -> int:
        seq, queries, sorter, positions, length, slice_queries, num_queries = args
        last_slice = splat(num_queries // slice_queries - 1, QUERIES)
        while first < last:
            values, ties = read(load(queries + first, last - first, QUERIES))
            starts = as_counters(splat(0, QUERIES))
            if slice_queries < num_queries:
                slices = lane_quotients(first, slice_queries, QUERIES)
                starts = as_counters(minimum(slices, last_slice)) * length
            # The result is one of the `span` positions that start at `found`.
            found, span = starts, length + 1
            while span > 1:
                step = (span >> 1) - (span >> SKEW_BITS)
                probes = found + (step - 1)
                if indirect:
                    order = as_longs(gather_all(sorter, probes))
                    if any_true((order < 0) | (order >= length)):
                        return 1
                    elements = as_compared(gather_all(seq, starts + order))
                else:
                    elements = as_compared(gather_all(seq, probes))
                if rounds:
                    passed = (elements < values) | (elements == values) & ties
                    found = select(passed, found + step, found)
                elif right:
                    found = select(precedes(values, elements), found, found + step)
                else:
                    found = select(precedes(elements, values), found + step, found)
                span -= step
            store(positions + first, last - first, found - starts)
            first += QUERIES
        return 0

    return search


def linear_search(element: DType, query: DType, right: bool, position: DType) -> Source:
    """Search for the queries [first, last) in a single slice that has no sorter."""
    compared, rounds, read = _comparison(element, query, right)
    as_compared, as_counters = converter(compared), converter(DTYPES[f"int{8 * compared.size}"])
    lanes = QUERY_BYTES // compared.size

    @no_unroll
    @kernel(seq=element, queries=query, positions=position)
    def search(first: int, last: int, args: _Args) -> int:
        seq, queries, _, positions, length, _, _ = args
        ones = as_counters(splat(1, lanes))
        zeros, past_nan = ones - ones, length  # the position of a query that is NaN
        if not right:
            for at in range(length):
                past_nan -= seq[at] != seq[at]
        while first < last:
            values, ties = read(load(queries + first, last - first, lanes))
            nans, found = values != values, zeros
            for at in range(length):
                bound = as_compared(splat(seq[at], lanes))
                if rounds:
                    found = found + select((values > bound) | (values == bound) & ties, ones, zeros)
                elif right:
                    found = found + select(values >= bound, ones, zeros)
                else:
                    found = found + select(values > bound, ones, zeros)
            store(positions + first, last - first, select(nans, past_nan, found))
            first += lanes
        return 0

    return search


def _nearest(given: DType, wanted: DType) -> Callable[[Any], Any]:
    """Return a function that rounds a vector to the 64-bit dtype `wanted`.

    It returns `(near, above, below)`. No value of `wanted` lies between a lane and `near`, and the
    flags tell on which side of `near` the lane is. NaN is above every integer.
    """
    as_wanted, as_longs = converter(wanted), converter(INT64)
    if wanted.is_float:
        back = _nearest(wanted, given)

        @inline
        def to_float(x: Any) -> Any:
            near = as_doubles(x)
            whole, past, _ = back(near)
            return near, x > whole, (x < whole) | past

        return to_float

    least, greatest = np.array(integer_range(wanted), wanted.name)
    signed = wanted is INT64

    @inline
    def from_float(lanes: Any) -> Any:
        x = as_doubles(lanes)
        over, under = (x >= greatest) | (x != x), x < least  # as a float, `greatest` is one more
        near = select(over, greatest, select(under, least, as_wanted(x)))
        return near, over | (x > near), x < near

    @inline
    def from_integer(x: Any) -> Any:
        beyond = as_longs(x) < 0
        near = select(beyond, greatest if signed else least, as_wanted(x))
        return near, beyond & signed, beyond & (not signed)

    return from_float if given.is_float else from_integer


def _comparison(element: DType, query: DType, right: bool) -> tuple[DType, bool, Any]:
    """Return the dtype to compare in, whether it rounds queries, and a function that converts them.

    That returns `(values, ties)`. If it rounds, `ties` marks lanes where an equal element counts.
    """
    common, rounds = comparison_dtype(element, query)
    as_compared = converter(compared := opmath_dtype(common))

    @inline
    def convert(x: Any) -> Any:
        return as_compared(x), x != x

    if not rounds:
        return compared, rounds, convert
    near = _nearest(query, compared)

    @inline
    def read(x: Any) -> Any:
        values, above, below = near(x)
        return values, below ^ True if right else above

    return compared, rounds, read
