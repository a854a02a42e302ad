"""shoal's segment functions, along any axis and with other groups in each line.

The axes along which the groups vary are flattened into rows, and the rest become a row's columns.
"""

from collections.abc import Callable
from math import prod
from typing import Any

import torch
from torch import Tensor

import shoal
from shoal._core.dtypes import INT32_MAX
from shoal._interop import as_arrays
from shoal._ops.indexing.api import check_bounds
from shoal._ops.public import internal
from shoal._ops.segment.op import BROADCAST, Broadcast
from shoal.compat.torch_scatter._operands import Grouping, resized

_ELEMENTWISE = ("softmax", "log_softmax")
_OPS = ("sum", "prod", "mean", "min", "max", "logsumexp", "var", "std", *_ELEMENTWISE)
_Functions = dict[str, Callable[..., Any]]
_SORTED: _Functions = {op: getattr(shoal, f"segment_{op}") for op in _OPS}
_UNSORTED: _Functions = {op: getattr(shoal, f"unsorted_segment_{op}") for op in _OPS}


@internal
def reduce_rows(src: Tensor, index: Tensor, order: str, op: str, size: int, positions: bool) -> Any:
    """The common case as one call: check an index of one axis, and reduce rows of floats by it."""
    options = {"return_indices": True} if positions else {}
    if order == "offsets":
        offsets = check_bounds(index, "indptr", src.shape[0] + 1, True)
        return _SORTED[op](src, offsets=offsets, **options)
    functions = _SORTED if order == "sorted" else _UNSORTED
    return functions[op](src, check_bounds(index, "index", size), size, **options)


@internal
def spread_rows(src: Tensor, index: Tensor, are_offsets: bool, length: int) -> Any:
    """Its converse: copy a row of floats for each of `length` sorted ids, or between offsets."""
    if are_offsets:
        params, ids = Broadcast("offsets", length), check_bounds(index, "indptr", length + 1, True)
    else:
        params, ids = Broadcast("sorted", length), check_bounds(index, "index", src.shape[0])
    framework, _ = as_arrays(("src",), src)
    inputs = src, ids, None, None
    return framework.apply(BROADCAST, params, inputs, True)[0]


def lies_in_rows(src: Tensor, by: Grouping) -> bool:
    """Whether `segmented` takes `src` without transposing it."""
    own = _own_axes(by)
    return all(axis in own or src.shape[axis] == 1 for axis in range(own[-1]))


def segmented(op: str, src: Tensor, by: Grouping, **options: Any) -> list[Tensor]:
    """The values of the segment function `op`, then any positions along `by.dim`."""
    if by.dim == 0 and by.ids.dim() == 1:
        return _of_rows(op, src, by, options)
    order, ids, dim, size = by
    own, length = _own_axes(by), src.shape[dim]
    axes = own + [axis for axis in range(src.dim()) if axis not in own]
    moved, at = src.permute(axes), own.index(dim)
    before, after = prod(moved.shape[:at]), prod(moved.shape[at + 1 : len(own)])
    rows, spare = moved.flatten(0, len(own) - 1), 0
    if len(own) > 1 and order == "unsorted":
        ids = _cells(ids.reshape(before, length, after), size)
    elif len(own) > 1:
        ids, spare = _chained(by, src), int(order == "offsets")
    results = _of_rows(op, rows, Grouping(order, ids, 0, before * (size + spare) * after), options)
    if len(results) > 1 and len(own) > 1:
        steps = results[1] // after % max(length, 1)
        results[1] = torch.where(results[1] == rows.shape[0], length, steps)
    shape = moved.shape if op in _ELEMENTWISE else resized(moved, at, size + spare)
    back = [axes.index(axis) for axis in range(src.dim())]
    results = [result.view(shape).permute(back) for result in results]
    return [(result.narrow(dim, 1, size) if spare else result).contiguous() for result in results]


def _of_rows(op: str, rows: Tensor, by: Grouping, options: dict[str, Any]) -> list[Tensor]:
    order, ids, _, size = by
    if op in ("sum", "prod") and not rows.is_floating_point():
        options = {**options, "dtype": rows.dtype}  # which shoal would widen
    if order == "offsets":
        result = _SORTED[op](rows, offsets=ids, **options)
    else:
        result = (_SORTED if order == "sorted" else _UNSORTED)[op](rows, ids, size, **options)
    return [result[0], result[1]] if "return_indices" in options else [result]


def _own_axes(by: Grouping) -> list[int]:
    """`by.dim`, and the axes along which the groups vary. Offsets are few, so they are repeated."""
    if by.order == "offsets":
        return list(range(by.dim + 1))
    if by.ids.dim() == 1:
        return [by.dim]
    return [axis for axis, size in enumerate(by.ids.shape) if axis == by.dim or size != 1]


def _cells(ids: Tensor, size: int) -> Tensor:
    """Where each id points in the flattened table. `ids` lies along the second of 3 axes."""
    shape = resized(ids, 1, size)
    count = prod(shape)
    dtype = torch.int32 if count < INT32_MAX else torch.int64
    numbers = torch.arange(count, dtype=dtype, device=ids.device)
    found: Tensor = shoal.gather(numbers.view(shape), 1, ids)
    return found.flatten()


def _chained(by: Grouping, src: Tensor) -> Tensor:
    """The sorted ids or the offsets of all lines, as those of one.

    With offsets, a spare group before each line's own takes the rows that lie outside them.
    """
    ids, step = by.ids, by.size
    if by.order == "offsets":
        ids, step = ids.expand(*src.shape[: by.dim], -1), src.shape[by.dim]
    lines = ids.flatten(by.dim).flatten(0, -2)
    starts = torch.arange(lines.shape[0], device=ids.device).unsqueeze(1) * step
    chain = (lines + starts).flatten()
    return torch.nn.functional.pad(chain, (1, 0)) if by.order == "offsets" else chain
