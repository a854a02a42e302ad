"""The three steps of a graph: a task for each chunk, a tree that merges, and the arrays.

Between them lie *parts*: Dask arrays whose blocks are tuples of partial results.
"""

import functools
import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.core import flatten
from dask.layers import ArraySliceDep
from dask.utils import funcname

from shoal._core.arrays import Array
from shoal._core.dtypes import DType
from shoal._core.options import Options, current_options, options
from shoal._dask.operands import Operand, align, empty_like, sample_of

# The partial results that a task merges. More would make fewer tasks, but hold more tables at once.
_FAN_IN = 4


def each_block(function: Callable[..., Any], *operands: Operand, located: bool = False) -> Array:
    """Parts that hold `function(*chunks)`. If `located`, it first gets their slices of the grid."""
    grid, arrays = align(operands)
    indices, spare = tuple(range(len(grid))), itertools.count(len(grid))
    pairs: list[Any] = [ArraySliceDep(grid), indices] if located else []
    for array, (_, _, axes) in zip(arrays, operands, strict=True):
        if array is None:
            pairs += None, None
            continue
        if any(len(grid[axis]) > 1 for axis in indices if axis not in axes):
            # Several tasks share each chunk. Fused with them, it would be computed in every one.
            array = array.blocks[(slice(None),) * array.ndim]
        pairs += array, tuple(next(spare) if axis is None else axis for axis in axes)
    task = functools.partial(_on_blocks, current_options(), function)
    like = empty_like(arrays[0], (0,) * len(grid), "uint8")
    return da.blockwise(
        task, indices, *pairs, token=_token(function), align_arrays=False, meta=like
    )


def fold(parts: Array, merge: Callable[..., Any], axes: Sequence[int]) -> Array:
    """Parts with one block along `axes`. `merge` takes a list of neighbours, in order."""
    if all(parts.numblocks[axis] == 1 for axis in axes):
        return parts
    return da.reduction(
        parts,
        _unchanged,
        functools.partial(_on_neighbours, current_options(), merge),
        axis=tuple(axes),
        keepdims=True,
        split_every=_FAN_IN,
        dtype=parts.dtype,
        name=_token(merge),
        concatenate=False,
        meta=sample_of(parts),
    )


def array_of(
    parts: Array,
    item: int,
    dtype: DType,
    drop: Collection[int] = (),
    sizes: Sequence[float] = (),
    at: int = 0,
) -> Array:
    """The array of an `item` of each tuple.

    It lacks the axes `drop` of the parts, and has new ones of `sizes`, from axis `at` on.
    """
    new = dict(enumerate(sizes, parts.ndim))
    kept = [axis for axis in range(parts.ndim) if axis not in drop]
    indices = (*kept[:at], *new, *kept[at:])
    like = empty_like(parts, (0,) * len(indices), dtype.name)
    pairs = parts, tuple(range(parts.ndim)), item, None
    return da.blockwise(
        _item, indices, *pairs, token="shoal-result", new_axes=new, align_arrays=False, meta=like
    )


def _token(function: Callable[..., Any]) -> str:
    return f"shoal-{funcname(function).strip('_')}"


def _run(settings: Options, function: Callable[..., Any], *args: Any) -> Any:
    """Under the caller's options, but on no more threads than this worker would use by itself."""
    settings = settings._replace(threads=min(settings.threads, current_options().threads))
    # NumPy would warn of the infinities and NaNs that kernels make in silence.
    with options(**settings._asdict()), np.errstate(all="ignore"):
        return function(*args)


def _only(block: Any) -> Any:
    """Dask wraps a block in a list for each axis that the task's result lacks."""
    (only,) = flatten([block])
    return only


def _on_blocks(settings: Options, function: Callable[..., Any], *blocks: Any) -> Any:
    return _run(settings, function, *map(_only, blocks))


def _on_neighbours(settings: Options, merge: Callable[..., Any], blocks: Any, **_: Any) -> Any:
    parts = list(flatten([blocks]))
    return _run(settings, merge, parts) if len(parts) > 1 else parts[0]


def _unchanged(block: Any, **_: Any) -> Any:
    return block


def _item(block: Any, item: int) -> Array:
    return _only(block)[item]
