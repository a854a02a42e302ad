"""The tasks of a segment reduction: reduce each chunk, merge the partial results, and finish.

Except in `unsorted_segment_*`, a partial result spans only the segments that its rows belong to. So
the work on sorted rows does not grow with the number of chunks times the number of segments.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import DTYPES, FLOAT64, INT64, DType, scalar_bits
from shoal._core.errors import prefix_errors
from shoal._core.options import current_options
from shoal._dask.operands import array_module, as_float64, check_id_range, framework_for
from shoal._interop import as_values
from shoal._ops.grouping.op import Order, check_ids, decreasing_offsets, ids_name
from shoal._ops.reading import first_true
from shoal._ops.search.api import searchsorted
from shoal._ops.segment.op import DIVIDE, REDUCE, Divide, Op, Reduce, working_dtype
from shoal._ops.segment.operands import promote
from shoal._ops.segment.reduce import total_weights

# Any mantissa overflows or underflows at this exponent. CuPy's ldexp truncates one to 32 bits.
_EXPONENT_LIMIT = 4096


class Problem(NamedTuple):
    """The arguments of every task.

    Dtypes are held by name, because a `DType` that is sent to a worker would lose its identity.
    """

    name: str  # The public function, for error messages.
    op: Op
    order: Order
    num_segments: int
    num_rows: int
    data_dtype: str  # As the Dask array declares it.
    weights_dtype: str | None
    dtype: str  # The output's.
    fill: int  # The bits of an empty segment's value.
    index_dtype: str | None  # None unless indices are returned.
    deterministic: bool

    @property
    def is_extremum(self) -> bool:
        return self.op in ("max", "min")

    @property
    def result(self) -> DType:
        return DTYPES[self.dtype]


class Partial(NamedTuple):
    """A partial result for the segments from `start` on. Float sums and products are float64.

    A mean or an extremum has `counts`: the number of rows in each segment, or for a weighted mean
    the sum of their weights. `positions` are row numbers in the whole array. A product of floats
    is `values * 2**exponents`.
    """

    start: int
    values: Array
    counts: Array
    positions: Array
    exponents: Array


def reduce_chunk(
    problem: Problem, spans: Sequence[slice], data: Array, ids: Array, rows: Array, weights: Array
) -> Partial:
    with prefix_errors(problem.name):
        data = _as_declared(data, problem.data_dtype, "data")
        weights = _as_declared(weights, problem.weights_dtype, "weights")
        _check_indices(problem, spans[0].start, ids, rows, len(data))
        return _reduce(problem, spans[0], data, ids, rows, weights)


def _reduce(
    problem: Problem, span: slice, data: Array, ids: Array, rows: Array, weights: Array
) -> Partial:
    framework, deterministic = framework_for(data), problem.deterministic
    data, weights, computed = promote(framework, data, weights, weights, problem.result)
    reached, ids = _segment_range(problem, ids, span)
    inputs = data, ids, rows, weights
    dtype = _partial_dtype(problem, computed, framework.specs(inputs)[3])
    scaled = problem.op == "prod" and dtype.is_float
    params = Reduce(
        "sum" if problem.op == "mean" else problem.op,
        problem.order,
        len(reached),
        scalar_bits(int(problem.op == "prod"), dtype, "data"),
        INT64 if scaled or problem.index_dtype else None,
        dtype,
    )
    values, *indices = framework.apply(REDUCE, params, inputs, deterministic)
    counts = None
    if problem.op == "mean" and weights is not None:
        counts = total_weights(framework, params, inputs, deterministic)
    elif problem.op == "mean" or problem.is_extremum:
        ones = framework.ones(Spec((len(data),), DTYPES["bool"]), framework.device(data))
        params = params._replace(op="sum", index_dtype=None, dtype=INT64)
        inputs = ones, ids, rows, None
        (counts,) = framework.apply(REDUCE, params, inputs, deterministic)
    positions = indices[0] + span.start if problem.index_dtype else None
    return Partial(reached.start, values, counts, positions, indices[0] if scaled else None)


def _as_declared(chunk: Array, dtype: str | None, name: str) -> Array:
    """Cast a chunk to the dtype that its array declares, which Dask does not enforce."""
    if dtype is None:
        return None
    return as_values(framework_for(chunk), chunk, chunk, DTYPES[dtype], f"a chunk of {name}")


def _check_indices(problem: Problem, start: int, ids: Array, rows: Array, length: int) -> None:
    """Check the ids and gather indices from row `start` on. The data has `length` rows."""
    for name, chunk in (("a chunk of segment_ids", ids), ("a chunk of rows", rows)):
        if chunk is not None:
            check_ids(framework_for(chunk).spec(chunk, name), name)
    if problem.order != "offsets":
        check_segments(problem, ids, start)
    if rows is not None and current_options().check_indices:
        check_id_range(rows, start, "rows", length - 1)


def _partial_dtype(problem: Problem, computed: DType, weights: Spec | None) -> DType:
    """Keep extrema in the dtype in which the kernels compare rows, so that the same rows tie."""
    if not computed.is_float:
        return computed
    if problem.is_extremum:
        return working_dtype(computed, weights.dtype if weights else None)
    return FLOAT64


def check_segments(problem: Problem, ids: Array, start: int = 0) -> None:
    """Raise if offsets decrease, or under `check_indices` if any value is out of range."""
    by_offsets = problem.order == "offsets"
    if current_options().check_indices:
        limit = problem.num_rows if by_offsets else problem.num_segments - 1
        check_id_range(ids, start, ids_name(problem.order), limit)
    if by_offsets:
        clamped = _clamped(problem, ids)
        if (at := first_true(framework_for(ids), clamped[1:] < clamped[:-1])) is not None:
            raise decreasing_offsets(at + 1, ids[at + 1].item(), ids[at].item())


def _clamped(problem: Problem, offsets: Array) -> Array:
    xp, end = array_module(offsets), np.int64(problem.num_rows)
    return xp.where(offsets > end, end, xp.maximum(offsets.astype("int64"), 0))


def checked_offsets(problem: Problem, offsets: Array) -> Array:
    """Check the offsets, and return them clamped and as int64."""
    with prefix_errors(problem.name):
        check_segments(problem, offsets)
    return _clamped(problem, offsets)


def _segment_range(problem: Problem, ids: Array, span: slice) -> tuple[range, Array]:
    """Return the segments that the rows in `span` reach, and ids or offsets relative to them."""
    if problem.order == "unsorted":
        return range(problem.num_segments), ids
    if problem.order == "offsets":
        begun, ended = searchsorted(ids, [span.start + 1, span.stop]).tolist()
        start = max(begun - 1, 0)
        offsets = array_module(ids).clip(ids[start : max(ended, start) + 1], span.start, span.stop)
        return range(start, start + len(offsets) - 1), offsets - span.start
    # If the cast or the subtraction wraps an id, it was out of range and still is.
    ids = ids.astype("int64", copy=False)
    reached = _extent(ids)
    if reached.start < 0 or reached.stop > problem.num_segments:
        reached = _extent(ids[(ids >= 0) & (ids < problem.num_segments)])
    return reached, ids - reached.start


def _extent(ids: Array) -> range:
    return range(int(ids.min()), int(ids.max()) + 1) if len(ids) else range(0)


def merge(problem: Problem, parts: Sequence[Partial]) -> Partial:
    """Merge partial results, which are in the order of their rows and may span any segments."""
    reached = [part for part in parts if len(part.values)] or parts[:1]
    start = min(part.start for part in reached)
    length = max(part.start + len(part.values) for part in reached) - start
    xp = array_module(reached[0].values)
    arrays: list[Array] = [
        None if each is None else xp.zeros((length, *each.shape[1:]), each.dtype)
        for each in reached[0][1:]
    ]
    values, counts, positions, exponents = arrays
    if problem.op == "prod":
        values.fill(1)
    for part in reached:
        span = slice(part.start - start, part.start - start + len(part.values))
        if problem.is_extremum:
            wins = _beats(problem, part.values, values[span]) | _by_row(counts[span] == 0, values)
            wins &= _by_row(part.counts > 0, values)
            values[span] = xp.where(wins, part.values, values[span])
            if positions is not None:
                positions[span] = xp.where(wins, part.positions, positions[span])
        elif problem.op == "prod":
            values[span] *= part.values
        else:
            values[span] += part.values
        if counts is not None:
            counts[span] += part.counts
        if exponents is not None:
            exponents[span] += part.exponents
    if exponents is not None:
        values, shifts = xp.frexp(values)
        exponents += shifts
    return Partial(start, values, counts, positions, exponents)


def _beats(problem: Problem, later: Array, earlier: Array) -> Array:
    """Return where `later` wins. NaN beats every number, and the earlier value wins a tie."""
    if problem.result.is_float:  # CuPy would flush float32 subnormals to zero.
        later, earlier = as_float64(later), as_float64(earlier)
    return ~(later <= earlier if problem.op == "max" else later >= earlier) & (earlier == earlier)


def _by_row(column: Array, values: Array) -> Array:
    return column.reshape(len(column), *[1] * (values.ndim - 1))


def finish(problem: Problem, merged: Partial) -> tuple[Array, Array]:
    """Return the values of all the segments, and any positions."""
    xp, positions = array_module(merged.values), None

    def pad(part: Array, empty: np.generic) -> Array:
        result = xp.full((problem.num_segments, *part.shape[1:]), empty, empty.dtype)
        part = part.astype(empty.dtype, copy=False)
        if problem.is_extremum:
            part = xp.where(_by_row(merged.counts > 0, part), part, empty)
        result[merged.start : merged.start + len(part)] = part
        return result

    if problem.index_dtype:
        positions = pad(merged.positions, np.dtype(problem.index_dtype).type(problem.num_rows))
    fill = np.array([problem.fill]).view(problem.dtype)[0]
    return pad(_rounded(problem, merged), fill), positions


def _rounded(problem: Problem, merged: Partial) -> Array:
    """Return the values, rounded to the output dtype.

    The kernel that divides a mean also does the rounding, because CuPy's cast flushes subnormals.
    """
    values = merged.values
    xp, framework = array_module(values), framework_for(values)
    if merged.exponents is not None:
        exponents = xp.clip(merged.exponents, -_EXPONENT_LIMIT, _EXPONENT_LIMIT)
        values = xp.ldexp(values, exponents.astype("int32"))
    if problem.op == "mean":
        inputs = values, as_float64(merged.counts)
    elif values.dtype.name != problem.dtype:
        inputs = values, xp.ones(len(values), values.dtype)
    else:
        return values
    return framework.apply(DIVIDE, Divide(problem.result), inputs, True)[0]
