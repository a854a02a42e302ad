"""The fused load of `arguments.py`, as inline functions that read one vector of a row at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._core.dtypes import FLOAT64, INT64
from shoal._ops.segment.cpu.arguments import SHRINK, SQUARE_LIMIT, FusedLoad, Inputs
from shoal._runtime.cpu.elements import missing_mark
from shoal._runtime.cpu.lib.compiler import inline
from shoal._runtime.cpu.lib.floats import absolute, as_doubles, exp_neg
from shoal._runtime.cpu.lib.gathers import gather, lane_quotients, repeat_lanes
from shoal._runtime.cpu.lib.integers import in_range, likely, minimum, select
from shoal._runtime.cpu.lib.lanes import converter, lane_ids, load, splat
from shoal._runtime.cpu.lib.memory import address_of, prefetch, prefetch_part
from shoal._runtime.cpu.lib.reducer import reducer
from shoal._runtime.cpu.tuning import CACHE_LINE_BYTES, MAX_PREFETCH_ROWS, PREFETCH_BYTES

# Gathered data up to this size is near enough that a row needs only its first line prefetched.
MAX_NEAR_BYTES = 1 << 21


class Loader(NamedTuple):
    is_valid: Callable[[Inputs, Any], bool]  # whether a row's gather index is in range
    # The row must be valid. It returns the values, and the row's number or else their marks.
    load_row: Callable[[Inputs, Any, Any, int, int], tuple[Any, Any]]
    prefetch_row: Callable[[Inputs, int, int, int, int], None]
    # The same in fewer instructions, for a loop that reads a vector of one row after another.
    prefetch_vector: Callable[[Inputs, int, int, int, int], None]
    lead: int  # how many rows ahead to prefetch


def loader(fused: FusedLoad, lanes: int) -> Loader:
    permuted, gathered = fused.permuted, fused.row_index is not None
    weighted, per_element = fused.weighting is not None, fused.weighting == "element"
    converted, as_working = fused.working is not None, converter(fused.working or FLOAT64)
    ones, flags = fused.transform == "one", fused.transform == "nonzero"
    transformed, transform = not (fused.transform is None or ones or flags), transformer(fused)
    skips, leave_out = fused.skipping is not None, skipper(fused, lanes)
    lead = min(PREFETCH_BYTES // (lanes * fused.value.size), MAX_PREFETCH_ROWS)
    repeats = min(fused.weighting, lanes) if isinstance(fused.weighting, int) else 1
    per_row, distinct = fused.weighting == "row", lanes // repeats
    size, line_mask = fused.value.size, min(lanes * fused.value.size, CACHE_LINE_BYTES) - 1
    span, spanned, near_elements = fused.span or lanes, fused.span > 0, MAX_NEAR_BYTES // size
    zero = reducer("sum", fused.value).identity

    @inline
    def is_valid(inputs: Inputs, row: int) -> Any:
        return likely(in_range(inputs.row_indices[row], 0, inputs.data_rows)) if gathered else True

    @inline
    def load_weights(inputs: Inputs, row: int, column: int, width: int) -> Any:
        if per_row:
            return inputs.weights[row]
        if per_element:
            return load(inputs.weights + (row * width + column), width - column, lanes)
        heads = lane_quotients(column // repeats, width // inputs.heads // repeats, distinct)
        weights = gather(inputs.weights + row * inputs.heads, heads, inputs.heads)
        return repeat_lanes(weights, repeats)

    @inline
    def load_row(inputs: Inputs, row: int, segment: int, column: int, width: int) -> Any:
        data_row, left = np.int64(inputs.row_indices[row]) if gathered else row, width - column
        start = data_row * width + column
        if spanned and likely(start <= inputs.data_rows * width - lanes):
            elements = load(inputs.data + start, lanes, lanes)
        else:
            elements = load(inputs.data + start, left, lanes)
        if spanned:  # LLVM drops the loads of the other lanes.
            elements = select(lane_ids(lanes) < span, elements, splat(zero, lanes))
        if transformed:
            at = segment * width + column
            shifts, stats = inputs.shifts + at, inputs.stats + at
            values = transform(elements, load(shifts, left, lanes), load(stats, left, lanes))
        elif ones:
            values = splat(1, lanes)
        elif flags:
            values = select(elements != 0, 1, splat(np.uint8(0), lanes))
        else:
            values = elements
        wide = as_working(values) if converted else values
        terms = wide * load_weights(inputs, row, column, width) if weighted else wide
        if skips:
            return leave_out(elements, terms, row)
        return terms, row

    @inline
    def look_ahead(inputs: Inputs, at: int, end: int, column: int, width: int) -> Any:
        """Locate the row at position `at` of the sorted order, and prefetch its other operands."""
        row = np.int64(inputs.order[at]) if permuted else at
        if permuted:
            if gathered:
                prefetch(inputs.row_indices + inputs.order[minimum(at + lead, end - 1)], 1)
            if weighted:
                prefetch(inputs.weights + row * inputs.heads, 1)
        if per_element:
            prefetch_part(inputs.weights + (row * width + column), width - column, lanes)
        return (
            inputs.data + column + (np.int64(inputs.row_indices[row]) if gathered else row) * width
        )

    @inline
    def prefetch_row(inputs: Inputs, at: int, end: int, column: int, width: int) -> None:
        prefetch_part(look_ahead(inputs, at, end, column, width), width - column, lanes)

    @inline
    def prefetch_vector(inputs: Inputs, at: int, end: int, column: int, width: int) -> None:
        values = look_ahead(inputs, at, end, column, width)
        if likely(inputs.data_rows * width <= near_elements):
            prefetch(values, 1)
        else:
            prefetch(values, span)
            if spanned | ((address_of(inputs.data) | width * size) & line_mask != 0):
                prefetch(values + ((span if spanned else minimum(width, lanes)) - 1), 1)

    return Loader(is_valid, load_row, prefetch_row, prefetch_vector, lead)


def presence_test(fused: FusedLoad) -> Callable[[Any], Any]:
    """Return the test for the lanes whose elements are not missing."""
    floats, not_a_time = fused.value.is_float, np.int64(np.iinfo(np.int64).min)

    @inline
    def is_present(elements: Any) -> Any:
        return elements == elements if floats else elements != not_a_time

    return is_present


def skipper(fused: FusedLoad, lanes: int) -> Callable[[Any, Any, Any], Any]:
    """Return the step that replaces the `terms` of missing `elements`, and marks them."""
    op, marked, is_present = fused.skipping or "sum", fused.mark is not None, presence_test(fused)
    identity = reducer(op, fused.working or FLOAT64).identity
    missing = np.dtype((fused.mark or INT64).name).type(missing_mark(op, fused.mark or INT64))
    counts = not missing

    @inline
    def leave_out(elements: Any, terms: Any, row: int) -> Any:
        present = is_present(elements)
        marks = select(present, 1 if counts else row, splat(missing, lanes)) if marked else row
        return select(present, terms, splat(identity, lanes)), marks

    return leave_out


def transformer(fused: FusedLoad) -> Callable[[Any, Any, Any], Any]:
    """Return the transform of `(values, shifts, stats)`. LLVM removes the loads that it ignores."""
    logarithmic, scaled = fused.transform == "log_softmax", fused.transform == "softmax"
    corrected = fused.real is FLOAT64 and fused.transform != "deviation"
    floats = fused.value.is_float
    squared, shrunk = fused.transform == "square", fused.transform == "shrunk"
    rescaled = squared and corrected

    @inline
    def exponential(elements: Any, shifts: Any, stats: Any) -> Any:
        values = elements if floats else as_doubles(elements)
        exponents = select(values == shifts, 0.0, values - shifts)
        if logarithmic:
            return exponents - stats
        return exp_neg(exponents) * stats if scaled else exp_neg(exponents)

    @inline
    def moment(values: Any, shifts: Any, stats: Any) -> Any:
        if shrunk:
            return as_doubles(values) * SHRINK - shifts * SHRINK
        deviations = as_doubles(values) - shifts
        if rescaled:
            scales = square_scale(stats)
            deviations = deviations * scales - stats * scales
        elif corrected:
            deviations = deviations - stats
        return deviations * deviations if squared else deviations

    return exponential if fused.is_exponential else moment


@inline
def square_scale(deviations: Any) -> Any:
    """Return a power of two that keeps the squares of float64s of about this size in range."""
    sizes = absolute(deviations)
    ones = select(sizes == sizes, 1.0, sizes)
    return select(sizes > SQUARE_LIMIT, 2.0**-600, select(sizes < 1 / SQUARE_LIMIT, 2.0**600, ones))
