"""The fused load of `arguments.py`, as inline functions that read one vector of a row at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._core.dtypes import FLOAT64
from shoal._ops.segment.cpu.arguments import FusedLoad, Inputs
from shoal._runtime.cpu.lib.compiler import inline
from shoal._runtime.cpu.lib.floats import absolute, as_doubles, exp_neg
from shoal._runtime.cpu.lib.gathers import gather, lane_quotients, repeat_lanes
from shoal._runtime.cpu.lib.integers import in_range, minimum, select
from shoal._runtime.cpu.lib.lanes import converter, load
from shoal._runtime.cpu.lib.memory import prefetch, prefetch_part
from shoal._runtime.cpu.tuning import MAX_PREFETCH_ROWS, PREFETCH_BYTES


class Loader(NamedTuple):
    is_valid: Callable[[Inputs, Any], bool]  # whether a row's gather index is in range
    load_row: Callable[[Inputs, Any, Any, int, int], Any]  # The row must be valid.
    prefetch_row: Callable[[Inputs, int, int, int, int], None]
    lead: int  # how many rows ahead to prefetch


def loader(fused: FusedLoad, lanes: int) -> Loader:
    permuted, gathered = fused.permuted, fused.row_index is not None
    weighted, per_element = fused.weighting is not None, fused.weighting == "element"
    converted, as_working = fused.working is not None, converter(fused.working or FLOAT64)
    transformed, transform = fused.transform is not None, transformer(fused)
    lead = min(PREFETCH_BYTES // (lanes * fused.value.size), MAX_PREFETCH_ROWS)
    repeats = min(fused.weighting, lanes) if isinstance(fused.weighting, int) else 1
    per_row, distinct = fused.weighting == "row", lanes // repeats

    @inline
    def is_valid(inputs: Inputs, row: int) -> Any:
        return in_range(inputs.row_indices[row], 0, inputs.data_rows) if gathered else True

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
        values = load(inputs.data + (data_row * width + column), left, lanes)
        if transformed:
            at = segment * width + column
            shifts, stats = inputs.shifts + at, inputs.stats + at
            values = transform(values, load(shifts, left, lanes), load(stats, left, lanes))
        wide = as_working(values) if converted else values
        return wide * load_weights(inputs, row, column, width) if weighted else wide

    @inline
    def prefetch_row(inputs: Inputs, at: int, end: int, column: int, width: int) -> None:
        """Prefetch the row at position `at` of the sorted order, reading that only below `end`."""
        row = np.int64(inputs.order[at]) if permuted else at
        if permuted:
            if gathered:
                prefetch(inputs.row_indices + inputs.order[minimum(at + lead, end - 1)], 1)
            if weighted:
                prefetch(inputs.weights + row * inputs.heads, 1)
        values = inputs.data + (np.int64(inputs.row_indices[row]) if gathered else row) * width
        prefetch_part(values + column, width - column, lanes)
        if per_element:
            prefetch_part(inputs.weights + (row * width + column), width - column, lanes)

    return Loader(is_valid, load_row, prefetch_row, lead)


def transformer(fused: FusedLoad) -> Callable[[Any, Any, Any], Any]:
    """Return the transform of `(values, shifts, stats)`. LLVM removes the loads that it ignores."""
    logarithmic, scaled = fused.transform == "log_softmax", fused.transform == "softmax"
    corrected = fused.value is FLOAT64 and fused.transform != "deviation"
    squared = fused.transform == "square"
    rescaled = squared and corrected

    @inline
    def exponential(values: Any, shifts: Any, stats: Any) -> Any:
        exponents = select(values == shifts, 0.0, values - shifts)
        if logarithmic:
            return exponents - stats
        return exp_neg(exponents) * stats if scaled else exp_neg(exponents)

    @inline
    def moment(values: Any, shifts: Any, stats: Any) -> Any:
        deviations = as_doubles(values) - shifts
        if corrected:
            deviations = deviations - stats
        if rescaled:
            deviations = deviations * square_scale(stats)
        return deviations * deviations if squared else deviations

    return exponential if fused.is_exponential else moment


@inline
def square_scale(deviations: Any) -> Any:
    """Return a power of two that keeps the squares of float64s of about this size in range."""
    sizes = absolute(deviations)
    ones = select(sizes == sizes, 1.0, sizes)
    return select(sizes > 2.0**400, 2.0**-600, select(sizes < 2.0**-400, 2.0**600, ones))
