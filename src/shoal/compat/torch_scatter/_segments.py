"""Applies shoal's segment functions along any axis, with different groups in each slice.

The axes along which the groups vary are flattened into rows, and the rest become a row's columns.
"""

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
from shoal.compat._functions import SORTED, UNSORTED
from shoal.compat.torch_scatter._operands import Grouping, with_size

_ELEMENTWISE = ("softmax", "log_softmax")


@internal
def reduce_rows(src: Tensor, index: Tensor, order: str, op: str, size: int, positions: bool) -> Any:
    """Check a 1-D index and reduce rows of floats by it. This common case is one traced call."""
    options = {"return_indices": True} if positions else {}
    if order == "offsets":
        offsets = check_bounds(index, "indptr", src.shape[0] + 1, True)
        return SORTED[op](src, offsets=offsets, **options)
    functions = SORTED if order == "sorted" else UNSORTED
    return functions[op](src, check_bounds(index, "index", size), size, **options)


@internal
def broadcast_rows(src: Tensor, index: Tensor, are_offsets: bool, length: int) -> Any:
    """Gather `length` rows of floats by a sorted 1-D index or by offsets, in one traced call."""
    if are_offsets:
        params, ids = Broadcast("offsets", length), check_bounds(index, "indptr", length + 1, True)
    else:
        params, ids = Broadcast("sorted", length), check_bounds(index, "index", src.shape[0])
    framework, _ = as_arrays(("src",), src)
    inputs = src, ids, None, None
    return framework.apply(BROADCAST, params, inputs, True)[0]


def avoids_transpose(src: Tensor, by: Grouping) -> bool:
    """Return whether `apply_op` accepts `src` without transposing it."""
    own = _group_axes(by)
    return all(axis in own or src.shape[axis] == 1 for axis in range(own[-1]))


def apply_op(op: str, src: Tensor, by: Grouping, **options: Any) -> list[Tensor]:
    """Return the values of the segment function `op`, followed by any positions along `by.dim`."""
    if by.dim == 0 and by.ids.dim() == 1:
        return _apply_to_rows(op, src, by, options)
    # Move the axes along which groups vary to the front, and flatten them into rows.
    order, ids, dim, size = by
    own, length = _group_axes(by), src.shape[dim]
    axes = own + [axis for axis in range(src.dim()) if axis not in own]
    moved, at = src.permute(axes), own.index(dim)
    before, after = prod(moved.shape[:at]), prod(moved.shape[at + 1 : len(own)])
    rows, spare = moved.flatten(0, len(own) - 1), 0
    if len(own) > 1 and order == "unsorted":
        ids = _flat_ids(ids.reshape(before, length, after), size)
    elif len(own) > 1:
        ids, spare = _concatenate(by, src), int(order == "offsets")
    flattened = Grouping(order, ids, 0, before * (size + spare) * after)
    results = _apply_to_rows(op, rows, flattened, options)
    # Convert row numbers to positions along `dim`, and restore the axes.
    if len(results) > 1 and len(own) > 1:
        # `torch.export` assumes that a size is not 0, so it would drop a `max` with 1.
        is_exported = torch.compiler.is_exporting()
        period = (
            ids.new_full((), length, dtype=torch.int64).clamp(min=1)
            if is_exported
            else max(length, 1)
        )
        steps = results[1] // after % period
        results[1] = torch.where(results[1] == rows.shape[0], length, steps)
    shape = moved.shape if op in _ELEMENTWISE else with_size(moved, at, size + spare)
    back = [axes.index(axis) for axis in range(src.dim())]
    results = [result.view(shape).permute(back) for result in results]
    return [(result.narrow(dim, 1, size) if spare else result).contiguous() for result in results]


def _apply_to_rows(op: str, rows: Tensor, by: Grouping, options: dict[str, Any]) -> list[Tensor]:
    order, ids, _, size = by
    if op in ("sum", "prod") and not rows.is_floating_point():
        options = {**options, "dtype": rows.dtype}  # By default shoal widens integers.
    if order == "offsets":
        result = SORTED[op](rows, offsets=ids, **options)
    else:
        result = (SORTED if order == "sorted" else UNSORTED)[op](rows, ids, size, **options)
    return [result[0], result[1]] if "return_indices" in options else [result]


def _group_axes(by: Grouping) -> list[int]:
    """Return `by.dim` and the axes along which groups vary. Offsets are cheap to repeat."""
    if by.order == "offsets":
        return list(range(by.dim + 1))
    if by.ids.dim() == 1:
        return [by.dim]
    return [axis for axis, size in enumerate(by.ids.shape) if axis == by.dim or size != 1]


def _flat_ids(ids: Tensor, size: int) -> Tensor:
    """Convert ids along the second of three axes to positions in the flattened output."""
    shape = with_size(ids, 1, size)
    count = prod(shape)
    dtype = torch.int32 if not torch.compiler.is_exporting() and count < INT32_MAX else torch.int64
    numbers = torch.arange(count, dtype=dtype, device=ids.device)
    found: Tensor = shoal.gather(numbers.view(shape), 1, ids)
    return found.flatten()


def _concatenate(by: Grouping, src: Tensor) -> Tensor:
    """Join the sorted ids or the offsets of all slices into those of one long slice.

    With offsets, a spare group before each slice's own groups takes the rows outside them.
    """
    ids, step = by.ids, by.size
    if by.order == "offsets":
        ids, step = ids.expand(*src.shape[: by.dim], -1), src.shape[by.dim]
    slices = ids.flatten(by.dim).flatten(0, -2)
    starts = torch.arange(slices.shape[0], device=ids.device).unsqueeze(1) * step
    chain = (slices + starts).flatten()
    return torch.nn.functional.pad(chain, (1, 0)) if by.order == "offsets" else chain
