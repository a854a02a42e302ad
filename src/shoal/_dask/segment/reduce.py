"""Builds the graph of a reduction whose segments may cross the boundaries between chunks."""

import functools
import math
from typing import Any

from shoal._core.arrays import Array, ValuesAndIndices
from shoal._core.dtypes import FLOAT64, INT64, DType, parse_dtype, parse_index_dtype
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.options import as_bool
from shoal._dask.graph import Function, extract, map_chunks, tree_reduce
from shoal._dask.operands import Operand, empty_like, framework_for, is_dask, leading, spec_of
from shoal._dask.segment import tasks
from shoal._dask.segment.arguments import Segments, check_known_rows, infer_results, parse
from shoal._dask.segment.chunk import Problem, check_segments, checked_offsets
from shoal._dask.segment.states import REDUCTIONS
from shoal._interop import as_values
from shoal._ops.grouping.op import ids_name
from shoal._ops.missing import fill_bits, skips


def build(op: str, function: Function, **given: Any) -> Any:
    """Build the reduction `op`, which is a key of `REDUCTIONS`."""
    segments = parse(given)
    if segments.axes != (0,) and as_bool(given.get("sparse_grad", False), "sparse_grad"):
        raise InvalidProblemError("sparse_grad is True, which needs axis 0; leave out axis")
    results = infer_results(function, segments, given.get("weights"))
    with_indices = isinstance(results, tuple)
    result = parse_dtype((results[0] if with_indices else results).dtype, "the result")
    if with_indices:
        check_known_rows(segments)
    inputs = _inputs(segments, given.get("weights"), result)
    data, ids, _, weights = (operand.array for operand in inputs)
    rank = 1 if segments.ids.ndim == 1 else len(segments.axes)
    sizes = [0 if math.isnan(size) else size for size in segments.row_shape]
    index = parse_index_dtype(given.get("index_dtype"), INT64, with_indices * math.prod(sizes))
    skip_nan, order = given.get("skip_nan", False), segments.order
    problem = Problem(
        name=function.__name__,
        op=op,
        order=order,
        num_segments=segments.num_segments,
        row_shape=tuple(sizes) if rank > 1 else (math.prod(sizes),),
        data_dtype=data.dtype.name,
        weights_dtype=None if weights is None else weights.dtype.name,
        dtype=result.name,
        fill=fill_bits(given.get("fill_value"), skip_nan, result, REDUCTIONS[op].identity),
        index_dtype=index.name if with_indices else None,
        skip_nan=skips(skip_nan, spec_of(data, "data").dtype),
        correction=int(given.get("correction", 0)),
        deterministic=order != "unsorted"
        or framework_for(data).deterministic(given["deterministic"]),
    )
    if not is_dask(ids):
        check_segments(problem, ids.reshape(-1))
    parts = _graph(problem, *inputs)

    def output(item: int, dtype: DType) -> Array:
        sizes = [segments.num_segments]
        return segments.restore_segments(extract(parts, item, dtype, range(rank), sizes))

    return (
        ValuesAndIndices(output(0, result), output(1, index)) if with_indices else output(0, result)
    )


def _inputs(segments: Segments, given_weights: Any, result: DType) -> list[Operand]:
    """Return the data, ids, gather indices and weights, with the rows along the axes of the ids."""
    data, ids, rows, weights = segments.data, segments.ids, segments.rows, segments.weights
    rank = len(segments.axes)
    if rows is not None and is_dask(data):
        for axis, chunks in zip(segments.axes, data.chunks, strict=False):
            if sum(map(bool, chunks)) > 1:
                raise UnsupportedError(
                    f"data is split along axis {axis}, but rows may name any of its rows; pass "
                    f"data.rechunk({{{axis}: -1}}) if that fits in a worker, or gather the rows "
                    "with dask.array.take"
                )
    if weights is not None and not hasattr(given_weights, "dtype"):  # A list has no dtype.
        dtype = FLOAT64 if result.is_float else result
        cast = as_values(framework_for(weights), weights, given_weights, dtype, "weights")
        weights = weights.astype(cast.dtype)
    if rank > 1 and ids.ndim == 1:
        data = _merge_axes(data, rank)
        weights = weights if weights is None or rows is not None else _merge_axes(weights, rank)
    return [
        Operand("data", data, [0 if rows is None else None, *range(1, data.ndim)]),
        leading(ids_name(segments.order), ids, 0 if segments.order == "offsets" else None),
        leading("rows", rows),
        leading("weights", weights),
    ]


def _merge_axes(array: Array, count: int) -> Array:
    """Merge the first `count` axes. Dask's reshape alone fails on empty arrays and chunks."""
    shape = math.prod(array.shape[:count]), *array.shape[count:]
    if not array.size:
        return empty_like(array, shape, array.dtype)
    if is_dask(array):
        height = max(math.prod(array.chunksize[:count]) // math.prod(array.shape[1:count]), 1)
        array = array.rechunk({0: height} | dict.fromkeys(range(1, count), -1))
    return array.reshape(shape)


def _graph(problem: Problem, data: Operand, ids: Operand, *others: Operand) -> Array:
    if problem.order == "offsets":
        clamped = map_chunks(functools.partial(checked_offsets, problem), ids)
        ids = ids._replace(array=extract(clamped, 0, INT64, sizes=ids.array.shape))
    task = functools.partial(tasks.reduce_chunk, problem)
    parts = map_chunks(task, data, ids, *others, with_spans=True)
    axes = range(len(problem.row_shape))
    parts = tree_reduce(parts, functools.partial(tasks.merge, problem), axes)
    return map_chunks(functools.partial(tasks.finish, problem), leading("data", parts))
