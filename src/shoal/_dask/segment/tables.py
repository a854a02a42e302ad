"""Reduces the rows of one chunk to a table of partial results.

Except for `unsorted_segment_*`, a table spans only the segments that its rows reach. So the work on
sorted rows does not grow with the number of chunks times the number of segments.
"""

from collections.abc import Sequence
from typing import NamedTuple

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import DTYPES, FLOAT64, INT64, DType, scalar_bits
from shoal._core.errors import prefix_errors
from shoal._core.options import current_options
from shoal._dask.chunks import check_within, framework_for
from shoal._dask.segment import membership
from shoal._dask.segment.problem import Problem
from shoal._interop import as_values
from shoal._ops.grouping.op import check_ids
from shoal._ops.segment.op import REDUCE, Reduce, working_dtype
from shoal._ops.segment.operands import promote
from shoal._ops.segment.reduce import total_weights


class Table(NamedTuple):
    """The segments from `start` on. Sums and products of floats are float64.

    A mean or an extreme has `counts`: the number of rows of each segment, or for a weighted mean
    the sum of their weights. `positions` number the rows of the whole array. A product of floats
    is `values` times two to the power of `exponents`.
    """

    start: int
    values: Array
    counts: Array
    positions: Array
    exponents: Array


def segments(
    problem: Problem, place: Sequence[slice], data: Array, ids: Array, rows: Array, weights: Array
) -> Table:
    with prefix_errors(problem.name):
        data = _as_declared(data, problem.data, "data")
        weights = _as_declared(weights, problem.weights, "weights")
        _check_indices(problem, place[0].start, ids, rows, len(data))
        return _table(problem, place[0], data, ids, rows, weights)


def _table(
    problem: Problem, span: slice, data: Array, ids: Array, rows: Array, weights: Array
) -> Table:
    framework, deterministic = framework_for(data), problem.deterministic
    data, weights, computed = promote(framework, data, weights, weights, problem.result)
    reached, ids = membership.window(problem, ids, span)
    inputs = data, ids, rows, weights
    specs = framework.specs(inputs)
    dtype = _table_dtype(problem, computed, specs[3])
    scaled = problem.op == "prod" and dtype.is_float
    params = Reduce(
        "sum" if problem.op == "mean" else problem.op,
        problem.order,
        len(reached),
        scalar_bits(int(problem.op == "prod"), dtype, "data"),
        INT64 if scaled or problem.positions else None,
        dtype,
    )
    values, *indices = framework.apply(REDUCE, params, inputs, deterministic)
    counts = None
    if problem.op == "mean" and weights is not None:
        counts = total_weights(framework, params, inputs, deterministic)
    elif problem.op == "mean" or problem.selects:
        ones = framework.ones(Spec((len(data),), DTYPES["bool"]), framework.device(data))
        params = params._replace(op="sum", index_dtype=None, dtype=INT64)
        inputs = ones, ids, rows, None
        (counts,) = framework.apply(REDUCE, params, inputs, deterministic)
    positions = indices[0] + span.start if problem.positions else None
    return Table(reached.start, values, counts, positions, indices[0] if scaled else None)


def _as_declared(chunk: Array, dtype: str | None, name: str) -> Array:
    """Dask does not hold a chunk to the type that its array declares, which the result rests on."""
    if dtype is None:
        return None
    return as_values(framework_for(chunk), chunk, chunk, DTYPES[dtype], f"a chunk of {name}")


def _check_indices(problem: Problem, start: int, ids: Array, rows: Array, sources: int) -> None:
    """Check the chunks of indices that begin at row `start`. `rows` index `sources` rows."""
    for name, chunk in (("a chunk of segment_ids", ids), ("a chunk of rows", rows)):
        if chunk is not None:
            check_ids(framework_for(chunk).spec(chunk, name), name)
    if problem.order != "offsets":
        membership.check(problem, ids, start)
    if rows is not None and current_options().check_indices:
        check_within(rows, start, "rows", sources - 1)


def _table_dtype(problem: Problem, computed: DType, weights: Spec | None) -> DType:
    """Extremes stay in the type in which the kernels compare rows, so that the same ones tie."""
    if not computed.is_float:
        return computed
    return (
        working_dtype(computed, weights.dtype if weights else None) if problem.selects else FLOAT64
    )
