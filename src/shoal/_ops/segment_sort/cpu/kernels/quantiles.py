"""CPU kernels that select quantiles, which `segment_sort/quantiles.py` defines.

Quickselect finds the one or two ranks of each quantile. It takes them in ascending order, so each
search covers only the pairs that the last one left above it. The ranks of a long segment are found
by all threads, before it gets here.

NaN sorts last and NaT first, so skipping them only changes the ranks. A slice whose NaN propagates
needs no selection.

The `table` holds the method's two shifts, and then a q and its place in the result for each
quantile, in ascending order of q. All but the places are float64.
"""

from collections.abc import Callable

import numpy as np

from shoal._core.dtypes import FLOAT64, INT64, DType, opmath_dtype
from shoal._ops.segment_sort.cpu.kernels.batches import row_at, start_of
from shoal._ops.segment_sort.cpu.kernels.sorting import pair_sorter
from shoal._ops.segment_sort.cpu.records import Batch, Layout, Outputs, Sorters
from shoal._ops.segment_sort.cpu.tuning import MAX_SHORT_SELECTIONS
from shoal._ops.segment_sort.quantiles import Rounding
from shoal._ops.sort.cpu.records import INDICES_ONLY, UNPACKED
from shoal._ops.sort.cpu.tuning import NETWORK_PAIRS
from shoal._runtime.cpu.lib.compiler import Source, forceinline, kernel, no_unroll
from shoal._runtime.cpu.lib.floats import floor
from shoal._runtime.cpu.lib.integers import bit_count, clamp, maximum, select
from shoal._runtime.cpu.lib.lanes import ballot, load
from shoal._runtime.cpu.lib.memory import address_of, as_bits, call
from shoal._runtime.cpu.lib.nans import is_missing
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.tuning import LANES

_NONE, _MIDPOINT, _AVERAGED, _DOWN, _UP, _NEAREST, _UP_TO_ODD = map(int, Rounding)


@forceinline
def _locate(outputs: Outputs, quantile: int, first: int, count: int) -> tuple[int, int, float]:
    """Return the lower and upper rank of a quantile, and the upper's weight.

    It is a quantile of the `count` values from the rank `first` on.
    """
    table, rounding = outputs.table, outputs.method
    position = (count + table[0]) * table[2 + 2 * quantile] + table[1]
    lower = int(floor(position))
    weight = position - lower
    if rounding == _MIDPOINT:
        weight = 0.5 * (weight > 0)
    elif rounding == _AVERAGED:
        lower, weight = lower + (weight > 0), 0.5 * (weight == 0)
    elif rounding != _NONE:
        is_odd = lower & 1 == 1
        if rounding == _NEAREST:
            lower += (weight > 0.5) | (weight == 0.5) & is_odd
        elif rounding != _DOWN:
            lower += (weight > 0) | (rounding == _UP_TO_ODD) & (not is_odd)
        weight = 0.0
    weight = select((lower < 0) | (lower >= count - 1), 0.0, weight)
    lower = first + clamp(lower, 0, count - 1)
    return lower, lower + (weight > 0), weight


@forceinline
def _interpolate(lower: float, upper: float, weight: float) -> float:
    if weight == 0.5:
        result = (lower + upper) / 2
    elif weight < 0.5:
        result = lower + (upper - lower) * weight
    else:
        result = upper - (upper - lower) * (1 - weight)
    return result if abs(result) < np.inf else (1 - weight) * lower + weight * upper


@forceinline
def _count_missing(x: Pointer, begin: int, end: int) -> int:
    found = 0
    for at in range(begin, end, LANES):
        found += bit_count(ballot(is_missing(load(x + at, end - at, LANES))))
    return found


def _writer(value: DType, dtype: DType) -> Callable[..., None]:
    """Return the function that writes one quantile of one slice of a batch.

    `found` holds the places of the lower and the upper element in their column of `x`, and the
    weight. It is all 0 if the slice has no valid value, or if its NaN propagates.
    """
    copies_bits, is_float = dtype is value, dtype.is_float

    @forceinline
    def write(
        layout: Layout,
        batch: Batch,
        outputs: Outputs,
        entry: tuple[int, int, int],
        is_empty: bool,
        has_nan: bool,
        found: tuple[int, int, float],
    ) -> None:
        (quantile, segment, column), (lower, upper, weight) = entry, found
        place = np.int64(as_bits(outputs.table)[3 + 2 * quantile])
        at = (place * layout.num_segments + segment) * layout.columns + batch.column + column
        x, result = batch.x + column * batch.span, outputs.result
        if is_float and has_nan:
            result[at] = np.nan
        elif is_empty:
            as_bits(result)[at] = outputs.fill
        elif weight > 0 and x[lower] != x[upper]:
            result[at] = _interpolate(np.float64(x[lower]), np.float64(x[upper]), weight)
        elif copies_bits:
            as_bits(result)[at] = as_bits(x)[lower]
        else:
            result[at] = x[lower]
        if address_of(outputs.indices):
            has_rows = not (is_empty | has_nan)
            missing = layout.num_rows
            outputs.indices[at] = row_at(layout, batch.start + lower) if has_rows else missing
            outputs.upper[at] = row_at(layout, batch.start + upper) if has_rows else missing
            outputs.weights[at] = weight

    return write


def _entry_point(value: DType, counter: DType, dtype: DType, index: DType) -> Callable[..., Source]:
    inputs = {"offsets": INT64, "order": counter, "x": value, "values": value, "pairs": INT64}
    outputs = {"result": dtype, "indices": index, "upper": index, "weights": opmath_dtype(dtype)}
    return kernel(**inputs, **outputs, table=FLOAT64)


def write_short(value: DType, counter: DType, dtype: DType, index: DType, keys_fit: bool) -> Source:
    """Select and write every quantile of a batch, whose shortest slices are already sorted."""
    write, is_float, may_be_nat = _writer(value, dtype), value.is_float, value is INT64
    packed = 0 if keys_fit else INDICES_ONLY  # Ties on the leading bits are packed again.

    @no_unroll
    @_entry_point(value, counter, dtype, index)
    def run(
        begin: int, end: int, layout: Layout, batch: Batch, sorters: Sorters, outputs: Outputs
    ) -> None:
        stop = 0
        for segment in range(batch.first, batch.last):
            start, stop = stop, start_of(layout, segment + 1) - batch.start
            count, sorter = stop - start, pair_sorter(sorters, stop - start)
            # The pairs of a sorted slice are places in `x`. Those that are selected here still hold
            # their keys, and count from the start of the slice.
            is_sorted = count <= NETWORK_PAIRS
            mask, origin = select(is_sorted, -1, (1 << sorter[3]) - 1), select(is_sorted, 0, start)
            for column in range(batch.width):
                at = column * batch.span + start
                x, pairs, done = batch.x + at, batch.pairs + at, count * is_sorted
                missing = least_last = 0
                if is_float and count:
                    if not is_sorted or is_missing(batch.values[at + count - 1]):
                        missing = _count_missing(x, 0, count)
                elif may_be_nat and outputs.skip_nan:
                    missing = _count_missing(x, 0, count)
                has_nan = (missing > 0) & (outputs.skip_nan == 0)
                least, valid = missing * may_be_nat, count - missing
                if (outputs.places > MAX_SHORT_SELECTIONS) & (not is_sorted):
                    least_last = _locate(outputs, outputs.places - 1, least, valid)[1] + 1
                for quantile in range(outputs.places):
                    lower, upper, weight = 0, 0, 0.0
                    if (valid > 0) & (not has_nan):
                        lower, upper, weight = _locate(outputs, quantile, least, valid)
                        if upper >= done:
                            first, last = maximum(lower, done), maximum(upper + 1, least_last)
                            rest = pairs + done, 0, 0, select(done == 0, UNPACKED, packed)
                            ranks = count - done, first - done, last - done
                            call(sorters.sort_elements, (sorter, x, rest, ranks))
                            done = last
                        lower = origin + (pairs[lower] & mask)
                        upper = origin + (pairs[upper] & mask)
                    entry, found = (quantile, segment, column), (lower, upper, weight)
                    write(layout, batch, outputs, entry, valid == 0, has_nan, found)

    return run


def count_missing(value: DType) -> Source:
    """Count the missing values in each of the parts [begin, end) of `length` elements."""

    @no_unroll
    @kernel(x=value, counts=INT64)
    def run(begin: int, end: int, x: Pointer, length: int, parts: int, counts: Pointer) -> None:
        for part in range(begin, end):
            counts[part] = _count_missing(x, part * length // parts, (part + 1) * length // parts)

    return run


def find_ranks() -> Source:
    """Write the range of the ranks that the quantiles [begin, end) need."""

    @kernel(table=FLOAT64, ranks=INT64)
    def run(begin: int, end: int, outputs: Outputs, least: int, valid: int, ranks: Pointer) -> None:
        ranks[0] = _locate(outputs, begin, least, valid)[0]
        ranks[1] = _locate(outputs, end - 1, least, valid)[1] + 1

    return run


def write_long(value: DType, counter: DType, dtype: DType, index: DType) -> Source:
    """Write the quantiles [begin, end) of one slice, whose `pairs` hold the ranks they need.

    Its `valid` values start at the rank `least`. None counts as valid if NaN propagates.
    """
    write = _writer(value, dtype)

    @no_unroll
    @_entry_point(value, counter, dtype, index)
    def run(
        begin: int, end: int, layout: Layout, batch: Batch, outputs: Outputs, least: int, valid: int
    ) -> None:
        has_nan = (valid == 0) & (outputs.skip_nan == 0)
        for quantile in range(begin, end):
            found = 0, 0, 0.0
            if valid:
                lower, upper, weight = _locate(outputs, quantile, least, valid)
                found = batch.pairs[lower], batch.pairs[upper], weight
            write(layout, batch, outputs, (quantile, batch.first, 0), valid == 0, has_nan, found)

    return run
