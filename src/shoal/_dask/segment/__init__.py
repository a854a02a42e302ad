"""The arguments of a segment reduction, and its graph."""

import functools
import math
from collections.abc import Callable
from typing import Any, cast

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import INT64, DType, parse_index_dtype, scalar_bits
from shoal._core.errors import UnsupportedError
from shoal._core.options import as_bool, current_options
from shoal._core.sizes import as_size
from shoal._dask.chunks import framework_for
from shoal._dask.graph import array_of, each_block, fold
from shoal._dask.operands import (
    Operand,
    adopt,
    check_known,
    empty_like,
    is_chunked,
    leading,
    sample_of,
    size_from,
    spec_of,
)
from shoal._dask.segment import membership, merging, tables
from shoal._dask.segment.problem import Problem
from shoal._ops.grouping.api import Groups
from shoal._ops.grouping.op import Order, check_ids, ids_name
from shoal._ops.grouping.operands import ids_or_offsets
from shoal._ops.results import ValuesAndIndices
from shoal._ops.segment.op import Op, Reduce, check_data, infer_reduce
from shoal._ops.segment.operands import promote, result_dtype, squeeze_weights


def reduce(
    function: Callable[..., Any],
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
) -> Any:
    prefix, _, op = function.__name__.partition("segment_")
    order: Order
    order, ids = ("unsorted", segment_ids) if prefix else ids_or_offsets(segment_ids, offsets)
    name, placed = ids_name(order), as_bool(return_indices, "return_indices")
    given = weights
    data, ids, rows, weights = _operands(op, name, data, ids, rows, given)
    result, weights = _typed(op, data, weights, given, dtype)
    operands = (
        Operand("data", data, [0 if rows is None else None, *range(1, data.ndim)]),
        leading(name, ids, order != "offsets"),
        leading("rows", rows),
        leading("weights", weights),
    )
    numbered = placed or order == "offsets" or current_options().check_indices
    specs = _specs(operands, numbered)
    if num_segments is None:
        by_offsets = order == "offsets"
        num_segments = max(len(ids) - 1, 0) if by_offsets else size_from(ids, name, "num_segments")
    segments = as_size(num_segments, "num_segments")
    infer_reduce(Reduce("sum", order, segments, 0), *specs)
    count = (specs[2] or specs[0]).shape[0]
    index = parse_index_dtype(index_dtype, INT64, placed * count)
    empty = fill_value if op in ("max", "min") else int(op == "prod")
    problem = Problem(
        cast(Op, op),
        order,
        segments,
        count,
        data.dtype.name,
        None if weights is None else weights.dtype.name,
        result.name,
        scalar_bits(empty, result, "fill_value"),
        index.name if placed else None,
        order != "unsorted" or framework_for(sample_of(data)).deterministic(deterministic),
    )
    if not is_chunked(ids):
        membership.check(problem, ids)

    parts = _graph(problem, *operands)
    values = array_of(parts, 0, result, [0], [segments])
    if not placed:
        return values
    return ValuesAndIndices(values, array_of(parts, 1, index, [0], [segments]))


def _operands(op: str, name: str, data: Any, ids: Any, rows: Any, weights: Any) -> list[Array]:
    """The data, ids, rows and weights, each checked by itself."""
    given = {"data": data, name: ids, "rows": rows, "weights": weights}
    for argument in (name, "rows"):
        if isinstance(given[argument], Groups):
            raise UnsupportedError(
                f"{argument} is a Groups, which cannot be cut into chunks; pass the ids "
                f"themselves, to unsorted_segment_{op} if the segments are not in order"
            )
    data, ids, rows, weights = adopt(given, indices=(name, "rows"))
    check_data(spec_of(data, "data"), op)
    check_ids(spec_of(ids, name), name)
    if rows is not None:
        check_ids(spec_of(rows, "rows"), "rows")
        if is_chunked(data) and sum(map(bool, data.chunks[0])) > 1:
            raise UnsupportedError(
                "data is split along axis 0, but rows may name any of its rows; pass "
                "data.rechunk({0: -1}) if that fits in a worker, or data[rows] in place of both"
            )
    return [data, ids, rows, weights]


def _typed(op: str, data: Array, weights: Array, given: Any, requested: Any) -> tuple[DType, Array]:
    """The type of the result, and the weights. A list gets its type here, and tasks cast arrays."""
    framework, own = framework_for(sample_of(data)), spec_of(data, "data").dtype
    if weights is None:
        return result_dtype(framework, op, own, None, requested), None
    typed = spec_of(weights, "weights").dtype
    result = result_dtype(framework, op, own, typed if weights is given else own, requested)
    if weights is not given:
        _, weights, _ = promote(framework, empty_like(data, (0,), own.name), weights, given, result)
    return result, squeeze_weights(weights, data.ndim)


def _specs(operands: tuple[Operand, ...], numbered: bool) -> list[Any]:
    """The number of rows may be unknown unless they are `numbered`. It then counts as 0."""
    present = [operand for operand in operands if operand.array is not None]
    by_row = {name: array for name, array, axes in present if 0 in axes}
    for name, array, _ in present:
        check_known(array, name, range(name in by_row and not numbered, array.ndim))
    specs = {name: spec_of(array, name) for name, array, _ in present}
    if any(math.isnan(array.shape[0]) for array in by_row.values()):
        specs |= {name: Spec((0, *specs[name].shape[1:]), specs[name].dtype) for name in by_row}
    return [specs.get(operand.name) for operand in operands]


def _graph(problem: Problem, data: Operand, ids: Operand, *others: Operand) -> Array:
    if problem.order == "offsets":
        clamped = each_block(functools.partial(membership.boundaries, problem), ids)
        ids = ids._replace(array=array_of(clamped, 0, INT64, sizes=ids.array.shape))
    task = functools.partial(tables.segments, problem)
    parts = each_block(task, data, ids, *others, located=True)
    parts = fold(parts, functools.partial(merging.merge, problem), [0])
    return each_block(functools.partial(merging.finish, problem), leading("data", parts))
