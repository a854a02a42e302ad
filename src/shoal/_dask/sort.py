"""Sorts along an axis that is in one chunk, and `topk` along any axis."""

import functools
from collections.abc import Sequence
from typing import Any

from shoal._core.arrays import Array, ValuesAndIndices
from shoal._core.dtypes import INT64, DType, parse_index_dtype
from shoal._core.errors import UnsupportedError
from shoal._core.sizes import as_axis, as_integer, check_rank
from shoal._dask.graph import Function, extract, map_chunks, tree_reduce
from shoal._dask.operands import Operand, array_module, as_operands, check_known, leading, spec_of
from shoal._ops.scatter.api import gather
from shoal._ops.sort.api import argsort
from shoal._ops.sort.op import check_k


def sort(function: Function, x: Array, axis: Any, index_dtype: Any, **rest: Any) -> Any:
    """Build `sort`, `argsort` or `kthvalue`. For the last, `rest` holds `k`."""
    dtype, axis, index = _parse(x, axis, index_dtype)
    if x.numblocks[axis] > 1:
        check_known(x, "x", [axis])
    if (pieces := sum(size != 0 for size in x.chunks[axis])) > 1:
        raise UnsupportedError(
            f"x is split into {pieces} chunks along axis {axis}; pass x.rechunk({{{axis}: -1}}), "
            "or use topk, which takes any chunks"
        )
    if "k" in rest:
        check_known(x, "x", [axis])
        check_k(as_integer(rest["k"], "k"), x.shape[axis], 1)
    others = [None if at == axis else at - (at > axis) for at in range(x.ndim)]
    task = functools.partial(function, axis=axis, index_dtype=index.name, **rest)
    parts = map_chunks(task, Operand("x", x, others))
    layout = (), [] if "k" in rest else [x.shape[axis]], axis
    indices = extract(parts, -1, index, *layout)
    if function is argsort:
        return indices
    return ValuesAndIndices(extract(parts, 0, dtype, *layout), indices)


def topk(
    function: Function, x: Array, k: Any, axis: Any, largest: bool, index_dtype: Any
) -> ValuesAndIndices:
    dtype, axis, index = _parse(x, axis, index_dtype)
    check_known(x, "x", [axis])
    check_k(k := as_integer(k, "k"), x.shape[axis], 0)
    select = functools.partial(function, axis=axis, largest=largest, index_dtype=index.name)
    parts = map_chunks(functools.partial(_topk, select, k, axis), leading("x", x), with_spans=True)
    parts = tree_reduce(parts, functools.partial(_merge_topk, select, k, axis), [axis])
    values, indices = (
        extract(parts, item, each, [axis], [k], axis) for item, each in enumerate((dtype, index))
    )
    return ValuesAndIndices(values, indices)


def _parse(x: Array, axis: Any, index_dtype: Any) -> tuple[DType, int, DType]:
    as_operands({"x": x})
    shape, dtype, _ = spec_of(x, "x")
    check_rank(shape, "x")
    axis = as_axis(axis, shape)
    return dtype, axis, parse_index_dtype(index_dtype, INT64, shape[axis] - 1)


def _topk(
    select: Function, k: int, axis: int, spans: Sequence[slice], x: Array
) -> tuple[Array, Array]:
    values, indices = select(x, min(k, x.shape[axis]))
    return values, indices + spans[axis].start if indices.size else indices


def _merge_topk(
    select: Function, k: int, axis: int, parts: Sequence[tuple[Array, Array]]
) -> tuple[Array, Array]:
    """Select again. Ties are in order of position, so the stable selection keeps the first."""
    xp = array_module(parts[0][0])
    values, indices = (xp.concatenate(each, axis) for each in zip(*parts, strict=True))
    values, chosen = select(values, min(k, values.shape[axis]))
    return values, gather(indices, axis, chosen)
