"""Checks the arguments of a segment reduction, and builds its graph."""

import functools
import math
from typing import Any

from shoal._core.arrays import Array, Spec, ValuesAndIndices
from shoal._core.dtypes import INT64, DType, parse_index_dtype, scalar_bits
from shoal._core.errors import UnsupportedError
from shoal._core.options import as_bool, current_options
from shoal._core.sizes import as_size
from shoal._dask import operands, segment_tasks as tasks
from shoal._dask.graph import Function, extract, map_chunks, tree_reduce
from shoal._dask.operands import Operand, as_operands, check_known, is_dask, leading, spec_of
from shoal._ops.grouping.api import Groups
from shoal._ops.grouping.op import Order, check_ids, ids_name
from shoal._ops.grouping.operands import ids_or_offsets
from shoal._ops.segment.op import Op, Reduce, check_data, infer_reduce
from shoal._ops.segment.operands import parse_sparse_grad, promote, result_dtype, squeeze_weights


def reduce(
    op: Op,
    order: Order,
    function: Function,
    data: Array,
    segment_ids: Array,
    num_segments: Any,
    rows: Array,
    weights: Array,
    offsets: Array = None,
    deterministic: Any = None,
    fill_value: Any = None,
    return_indices: Any = False,
    index_dtype: Any = None,
    dtype: Any = None,
    sparse_grad: Any = False,
    axis: Any = 0,
    skip_nan: Any = False,
) -> Any:
    if as_bool(skip_nan, "skip_nan"):
        raise UnsupportedError("skip_nan is True, which takes no Dask arrays; compute() them first")
    if fill_value is not None and op not in ("max", "min"):
        raise UnsupportedError(f"fill_value was given, but a {op} of Dask arrays takes none")
    if axis != 0:
        raise UnsupportedError(f"axis is {axis}; move that axis of a Dask array to the front")
    parse_sparse_grad(sparse_grad, rows)  # A Dask array has no gradient, so this only checks it.
    ids = segment_ids
    if order == "sorted":
        order, ids = ids_or_offsets(segment_ids, offsets)
    name, with_indices = ids_name(order), as_bool(return_indices, "return_indices")
    given = weights
    data, ids, rows, weights = _operands(op, name, data, ids, rows, given)
    result, weights = _promote(op, data, weights, given, dtype)
    inputs = (
        Operand("data", data, [0 if rows is None else None, *range(1, data.ndim)]),
        leading(name, ids, order != "offsets"),
        leading("rows", rows),
        leading("weights", weights),
    )
    needs_size = with_indices or order == "offsets" or current_options().check_indices
    specs = _specs(inputs, needs_size)
    if num_segments is None and order == "offsets":
        num_segments = max(len(ids) - 1, 0)
    elif num_segments is None:
        num_segments = operands.infer_length(ids, name, "num_segments")
    num_segments = as_size(num_segments, "num_segments")
    infer_reduce(Reduce("sum", order, num_segments, 0), *specs)
    num_rows = (specs[2] or specs[0]).shape[0]
    index = parse_index_dtype(index_dtype, INT64, with_indices * num_rows)
    empty = int(op == "prod") if fill_value is None else fill_value
    problem = tasks.Problem(
        function.__name__,
        op,
        order,
        num_segments,
        num_rows,
        data.dtype.name,
        None if weights is None else weights.dtype.name,
        result.name,
        scalar_bits(empty, result, "fill_value"),
        index.name if with_indices else None,
        order != "unsorted" or operands.framework_for(data).deterministic(deterministic),
    )
    if not is_dask(ids):
        tasks.check_segments(problem, ids)

    parts = _graph(problem, *inputs)
    values = extract(parts, 0, result, [0], [num_segments])
    if not with_indices:
        return values
    return ValuesAndIndices(values, extract(parts, 1, index, [0], [num_segments]))


def _operands(op: str, name: str, data: Any, ids: Any, rows: Any, weights: Any) -> list[Array]:
    """Return the data, ids, gather indices and weights, after checking each on its own."""
    given = {"data": data, name: ids, "rows": rows, "weights": weights}
    for argument in (name, "rows"):
        if isinstance(given[argument], Groups):
            raise UnsupportedError(
                f"{argument} is a Groups, which cannot be cut into chunks; pass the ids "
                f"themselves, to unsorted_segment_{op} if the segments are not in order"
            )
    data, ids, rows, weights = as_operands(given, indices=(name, "rows"))
    check_data(spec_of(data, "data"), op)
    check_ids(spec_of(ids, name), name)
    if rows is not None:
        check_ids(spec_of(rows, "rows"), "rows")
        if is_dask(data) and sum(map(bool, data.chunks[0])) > 1:
            raise UnsupportedError(
                "data is split along axis 0, but rows may name any of its rows; pass "
                "data.rechunk({0: -1}) if that fits in a worker, or data[rows] in place of both"
            )
    return [data, ids, rows, weights]


def _promote(op: str, data: Array, weights: Array, given: Any, dtype: Any) -> tuple[DType, Array]:
    """Return the output dtype and the weights. A list is cast here, and an array in the tasks."""
    framework, own = operands.framework_for(data), spec_of(data, "data").dtype
    if weights is None:
        return result_dtype(framework, op, own, None, dtype), None
    typed = spec_of(weights, "weights").dtype
    result = result_dtype(framework, op, own, typed if weights is given else own, dtype)
    if weights is not given:
        like = operands.empty_like(data, (0,), own.name)
        _, weights, _ = promote(framework, like, weights, given, result)
    return result, squeeze_weights(weights, data.ndim)


def _specs(inputs: tuple[Operand, ...], needs_size: bool) -> list[Any]:
    """Return the specs. An unknown number of rows counts as 0, or is an error if `needs_size`."""
    present = [operand for operand in inputs if operand.array is not None]
    by_row = {name: array for name, array, axes in present if 0 in axes}
    for name, array, _ in present:
        check_known(array, name, range(name in by_row and not needs_size, array.ndim))
    specs = {name: spec_of(array, name) for name, array, _ in present}
    if any(math.isnan(array.shape[0]) for array in by_row.values()):
        specs |= {name: Spec((0, *specs[name].shape[1:]), specs[name].dtype) for name in by_row}
    return [specs.get(operand.name) for operand in inputs]


def _graph(problem: tasks.Problem, data: Operand, ids: Operand, *others: Operand) -> Array:
    if problem.order == "offsets":
        clamped = map_chunks(functools.partial(tasks.checked_offsets, problem), ids)
        ids = ids._replace(array=extract(clamped, 0, INT64, sizes=ids.array.shape))
    task = functools.partial(tasks.reduce_chunk, problem)
    parts = map_chunks(task, data, ids, *others, with_spans=True)
    parts = tree_reduce(parts, functools.partial(tasks.merge, problem), [0])
    return map_chunks(functools.partial(tasks.finish, problem), leading("data", parts))
