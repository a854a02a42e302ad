"""Builds a graph in three steps: `map_chunks`, `tree_reduce` and `extract`.

The steps pass on *parts*: a Dask array in which each block is a partial result, or a tuple of them.
The *grid* is the chunking that the tasks follow, with one task for each of its blocks.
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
from shoal._dask.operands import Operand, align, empty_like, meta_of

Function = Callable[..., Any]

# Number of partial results that one task merges. More would mean fewer tasks, but more memory.
_FAN_IN = 4


def map_chunks(function: Function, *operands: Operand, with_spans: bool = False) -> Array:
    """Return parts that hold `function(*chunks)`.

    If `with_spans` is set, its first argument is the block's slices of the whole array.
    """
    grid, arrays = align(operands)
    indices, spare = tuple(range(len(grid))), itertools.count(len(grid))
    pairs: list[Any] = [ArraySliceDep(grid), indices] if with_spans else []
    for array, (_, _, axes) in zip(arrays, operands, strict=True):
        if array is None:
            pairs += None, None
            continue
        if any(len(grid[axis]) > 1 for axis in indices if axis not in axes):
            # Several tasks share each chunk. Stop Dask from fusing it into all of them.
            array = array.blocks[(slice(None),) * array.ndim]
        pairs += array, tuple(next(spare) if axis is None else axis for axis in axes)
    task = functools.partial(_run, current_options(), function)
    like = empty_like(arrays[0], (0,) * len(grid), "uint8")
    return da.blockwise(
        task, indices, *pairs, token=_token(function), align_arrays=False, meta=like
    )


def tree_reduce(parts: Array, merge: Function, axes: Sequence[int]) -> Array:
    """Merge parts into one block along `axes`. `merge` takes a list of neighbors, in order."""
    if all(parts.numblocks[axis] == 1 for axis in axes):
        return parts
    return da.reduction(
        parts,
        _unchanged,
        functools.partial(_on_neighbors, current_options(), merge),
        axis=tuple(axes),
        keepdims=True,
        split_every=_FAN_IN,
        dtype=parts.dtype,
        name=_token(merge),
        concatenate=False,
        meta=meta_of(parts),
    )


def extract(
    parts: Array,
    item: int,
    dtype: DType,
    drop: Collection[int] = (),
    sizes: Sequence[float] = (),
    at: int = 0,
) -> Array:
    """Return the Dask array whose blocks are partial result `item` of each block of `parts`.

    The parts' axes in `drop` are removed, and new axes of `sizes` are inserted at axis `at`.
    """
    new = dict(enumerate(sizes, parts.ndim))
    kept = [axis for axis in range(parts.ndim) if axis not in drop]
    indices = (*kept[:at], *new, *kept[at:])
    like = empty_like(parts, (0,) * len(indices), dtype.name)
    pairs = parts, tuple(range(parts.ndim)), item, None
    return da.blockwise(
        _item, indices, *pairs, token="shoal-result", new_axes=new, align_arrays=False, meta=like
    )


def _token(function: Function) -> str:
    return f"shoal-{funcname(function).strip('_')}"


def _run(settings: Options, function: Function, *blocks: Any) -> Any:
    """Call `function` with the caller's options, but within this worker's thread limit."""
    settings = settings._replace(threads=min(settings.threads, current_options().threads))
    # The kernels produce infinities and NaNs silently, so NumPy must not warn of them either.
    with options(**settings._asdict()), np.errstate(all="ignore"):
        return function(*map(_only, blocks))


def _only(block: Any) -> Any:
    """Unwrap a block. Dask nests it in one list for each axis that the task's result lacks."""
    (only,) = flatten([block])
    return only


def _on_neighbors(settings: Options, merge: Function, blocks: Any, **_: Any) -> Any:
    parts = list(flatten([blocks]))
    return _run(settings, functools.partial(merge, parts)) if len(parts) > 1 else parts[0]


def _unchanged(block: Any, **_: Any) -> Any:
    return block


def _item(block: Any, item: int) -> Array:
    part = _only(block)
    return part[item] if isinstance(part, tuple) else part
