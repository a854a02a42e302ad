"""The operands of a call, which may be Dask arrays, arrays in memory or lists, and their chunks."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import dask.array as da
from dask.array.utils import meta_from_array

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import parse_dtype
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._dask.chunks import framework_for, library_of
from shoal._interop import as_arrays, as_indices
from shoal._ops.reading import infer_size

Chunks = tuple[tuple[Any, ...], ...]


class Operand(NamedTuple):
    """An array, or None, with the axis of the grid of tasks that each of its own axes follows.

    A task gets all of an axis that follows None.
    """

    name: str
    array: Array
    axes: Sequence[int | None]


def leading(name: str, array: Array, count: int | None = None) -> Operand:
    """An operand whose first `count` axes, or all, follow those of the grid."""
    axes = range(0 if array is None else array.ndim)
    return Operand(name, array, [axis if count is None or axis < count else None for axis in axes])


def is_chunked(array: Array) -> bool:
    return isinstance(array, da.Array)


def sample_of(array: Array) -> Array:
    """An array in memory of the same kind and type: itself, or an empty chunk."""
    return meta_from_array(array) if is_chunked(array) else array


def empty_like(array: Array, shape: Sequence[int], dtype: Any) -> Array:
    """An array in memory, of the kind of `array` or of its chunks."""
    return library_of(sample_of(array)).empty(shape, dtype)


def adopt(given: Mapping[str, Any], indices: Collection[str] = ()) -> list[Array]:
    """The operands, which must be of one kind, with their lists as arrays of that kind."""
    samples = {name: sample_of(value) for name, value in given.items() if value is not None}
    framework, arrays = as_arrays(list(samples), *samples.values(), exactly=True)
    if framework.name not in ("NumPy", "CuPy"):
        raise UnsupportedError(
            f"the chunks are {framework.name} arrays; convert them to NumPy or CuPy with map_blocks"
        )
    adopted = {
        name: as_indices(framework, array, given[name]) if name in indices else array
        for name, array in zip(samples, arrays, strict=True)
        if not is_chunked(given[name])
    }
    return [adopted.get(name, value) for name, value in given.items()]


def spec_of(array: Array, name: str) -> Spec:
    """Every unknown size is the same NaN, so that shapes which hold them can be equal."""
    if array is None:
        raise UnsupportedError(f"{name} is None; it must be an array")
    return Spec(_comparable(array.shape), parse_dtype(array.dtype, name))


def may_equal(first: Sequence[float], second: Sequence[float]) -> bool:
    """Whether two shapes agree in the sizes that are known."""
    pairs = zip(first, second, strict=False)
    return len(first) == len(second) and all(a == b or math.isnan(a + b) for a, b in pairs)


def check_known(array: Array, name: str, axes: Iterable[int] | None = None) -> None:
    for axis in range(array.ndim) if axes is None else axes:
        if math.isnan(array.shape[axis]):
            raise _unknown(name, axis)


def size_from(ids: Array, name: str, argument: str) -> int:
    """The greatest id plus one, for ids in memory."""
    if is_chunked(ids):
        raise InvalidProblemError(
            f"{argument} cannot be read from {name} without computing it; pass {argument}, "
            f"such as int({name}.max()) + 1"
        )
    return infer_size(framework_for(ids), ids, spec_of(ids, name), name, argument)


def align(operands: Sequence[Operand]) -> tuple[Chunks, list[Array]]:
    """The grid, and each operand as a Dask array that is cut to it.

    The first Dask array that follows an axis sets its chunks. Dask's own alignment would cut at
    every border of every operand, and would broadcast an axis of one element.
    """
    grid: dict[int, tuple[Any, ...]] = {}
    for _, array, axes in sorted(operands, key=lambda operand: not is_chunked(operand.array)):
        for own, axis in enumerate(axes):
            if axis is not None:
                sizes = array.chunks[own] if is_chunked(array) else (array.shape[own],)
                grid.setdefault(axis, _comparable(sizes))
    chunks = tuple(grid[axis] for axis in range(len(grid)))
    return chunks, [None if each.array is None else _cut(each, chunks) for each in operands]


def lazy(array: Array, chunks: Any = -1) -> Array:
    """A Dask array of a copy. Naming it by a hash would bring device data to the host."""
    return da.from_array(array, chunks, name=False, asarray=False)


def _cut(operand: Operand, grid: Chunks) -> Array:
    name, array, axes = operand
    chunks = tuple(
        (size,) if axis is None else grid[axis]
        for axis, size in zip(axes, _comparable(array.shape), strict=True)
    )
    changed = {
        own: sizes
        for own, sizes in enumerate(chunks)
        if not is_chunked(array) or _comparable(array.chunks[own]) != sizes
    }
    for own, sizes in changed.items():
        if math.isnan(array.shape[own]):
            raise _unknown(name, own)
        if math.isnan(sum(sizes)):
            raise _unknown(f"the array that {name} goes with", own)
    if not is_chunked(array):
        return lazy(array, chunks)
    if changed and array.size == 0:  # which Dask does not rechunk
        return lazy(empty_like(array, array.shape, array.dtype), chunks)
    return array.rechunk(changed) if changed else array


def _comparable(sizes: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(math.nan if math.isnan(size) else size for size in sizes)


def _unknown(name: str, axis: int) -> InvalidProblemError:
    return InvalidProblemError(
        f"{name} has chunks of unknown size along axis {axis}; call its compute_chunk_sizes() first"
    )
