"""Handles the operands of a call: Dask arrays, their chunks, in-memory arrays and lists."""

import math
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import FLOAT64, parse_dtype
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._interop import as_arrays, as_indices
from shoal._interop.base import Framework
from shoal._ops.reading import first_true, infer_size

Chunks = tuple[tuple[Any, ...], ...]


class Operand(NamedTuple):
    """An array or None, and for each of its axes the axis of the grid that it follows.

    An axis that follows None is not split, so every task receives all of it.
    """

    name: str
    array: Array
    axes: Sequence[int | None]


def leading(name: str, array: Array, count: int | None = None) -> Operand:
    """Return an operand whose first `count` axes follow the grid. By default they all do."""
    axes = range(0 if array is None else array.ndim)
    return Operand(name, array, [axis if count is None or axis < count else None for axis in axes])


def is_dask(array: Array) -> bool:
    return isinstance(array, da.Array)


def meta_of(array: Array) -> Array:
    """Return an empty chunk of a Dask array, or any other array itself."""
    return meta_from_array(array) if is_dask(array) else array


def empty_like(array: Array, shape: Sequence[int], dtype: Any) -> Array:
    """Return an in-memory array from the same library as `array` or its chunks."""
    return array_module(array).empty(shape, dtype)


def as_operands(given: Mapping[str, Any], indices: Collection[str] = ()) -> list[Array]:
    """Check that the operands are from one library, and convert lists to its arrays."""
    metas = {name: meta_of(value) for name, value in given.items() if value is not None}
    framework, arrays = as_arrays(list(metas), *metas.values(), exactly=True)
    if framework.name not in ("NumPy", "CuPy"):
        raise UnsupportedError(
            f"the chunks are {framework.name} arrays; convert them to NumPy or CuPy with map_blocks"
        )
    converted = {
        name: as_indices(framework, array, given[name]) if name in indices else array
        for name, array in zip(metas, arrays, strict=True)
        if not is_dask(given[name])
    }
    return [converted.get(name, value) for name, value in given.items()]


def spec_of(array: Array, name: str) -> Spec:
    """Return a spec in which all unknown sizes are one NaN object, so shapes can compare equal."""
    if array is None:
        raise UnsupportedError(f"{name} is None; it must be an array")
    return Spec(_comparable(array.shape), parse_dtype(array.dtype, name))


def may_equal(first: Sequence[float], second: Sequence[float]) -> bool:
    """Return whether two shapes agree in all the sizes that are known."""
    pairs = zip(first, second, strict=False)
    return len(first) == len(second) and all(a == b or math.isnan(a + b) for a, b in pairs)


def check_known(array: Array, name: str, axes: Iterable[int] | None = None) -> None:
    for axis in range(array.ndim) if axes is None else axes:
        if math.isnan(array.shape[axis]):
            raise unknown_size_error(name, axis)


def infer_length(ids: Array, name: str, argument: str) -> int:
    """Return the largest id plus one. The ids must be in memory."""
    if is_dask(ids):
        raise InvalidProblemError(
            f"{argument} cannot be read from {name} without computing it; pass {argument}, "
            f"such as int({name}.max()) + 1"
        )
    return infer_size(framework_for(ids), ids, spec_of(ids, name), name, argument)


def align(operands: Sequence[Operand]) -> tuple[Chunks, list[Array]]:
    """Return the grid, and each operand as a Dask array that is rechunked to it.

    The first Dask array that follows an axis sets its chunks. Dask's own alignment would split at
    every chunk boundary of every operand, and would broadcast an axis of size one.
    """
    grid: dict[int, tuple[Any, ...]] = {}
    for _, array, axes in sorted(operands, key=lambda operand: not is_dask(operand.array)):
        for own, axis in enumerate(axes):
            if axis is not None:
                sizes = array.chunks[own] if is_dask(array) else (array.shape[own],)
                grid.setdefault(axis, _comparable(sizes))
    chunks = tuple(grid[axis] for axis in range(len(grid)))
    return chunks, [None if each.array is None else _rechunk(each, chunks) for each in operands]


def from_array(array: Array, chunks: Any = -1) -> Array:
    """Return a Dask array of a copy.

    A NumPy array is named by hash, so that equal calls share their tasks. For any other array, that
    would read device memory.
    """
    name = None if isinstance(array, np.ndarray) else False
    return da.from_array(array, chunks, name=name, asarray=False)


def _rechunk(operand: Operand, grid: Chunks) -> Array:
    name, array, axes = operand
    chunks = tuple(
        (size,) if axis is None else grid[axis]
        for axis, size in zip(axes, _comparable(array.shape), strict=True)
    )
    changed = {
        own: sizes
        for own, sizes in enumerate(chunks)
        if not is_dask(array) or _comparable(array.chunks[own]) != sizes
    }
    for own, sizes in changed.items():
        if math.isnan(array.shape[own]):
            raise unknown_size_error(name, own)
        if math.isnan(sum(sizes)):
            raise unknown_size_error(f"the array that {name} goes with", own)
    if not is_dask(array):
        return from_array(array, chunks)
    if changed and array.size == 0:  # Dask does not rechunk an empty array.
        return from_array(empty_like(array, array.shape, array.dtype), chunks)
    return array.rechunk(changed) if changed else array


def _comparable(sizes: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(math.nan if math.isnan(size) else size for size in sizes)


def unknown_size_error(name: str, axis: int) -> InvalidProblemError:
    return InvalidProblemError(
        f"{name} has chunks of unknown size along axis {axis}; call its compute_chunk_sizes() first"
    )


def framework_for(array: Array) -> Framework:
    return as_arrays(("a chunk",), meta_of(array))[0]


def array_module(array: Array) -> Any:
    """Return the module `numpy` or `cupy`."""
    return sys.modules[framework_for(array).name.lower()]


def as_float64(chunk: Array) -> Array:
    return framework_for(chunk).cast(chunk, FLOAT64)


def check_id_range(ids: Array, start: int, name: str, limit: int) -> None:
    """Raise for the first id outside [0, `limit`], in a chunk that begins at row `start`."""
    if (at := first_true(framework_for(ids), (ids < 0) | (ids > np.int64(limit)))) is not None:
        raise InvalidProblemError(
            f"{name}[{start + at}] is {ids[at].item()}; it must be from 0 to {limit}"
        )
