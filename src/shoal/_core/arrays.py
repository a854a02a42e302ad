"""Framework-independent descriptions of arrays. Strides count elements, not bytes."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple, Self, TypeAlias

from shoal._core.dtypes import DType

Array: TypeAlias = Any  # an array of any supported framework
Arrays: TypeAlias = Sequence[Array]
Strides = tuple[int, ...]


class Spec(NamedTuple):
    """The shape, dtype and strides of an array. `strides` is None if it is C-contiguous."""

    shape: tuple[int, ...]
    dtype: DType
    strides: Strides | None = None

    @property
    def full_strides(self) -> Strides:
        """The strides, even if the array is C-contiguous."""
        return self.strides or contiguous_strides(self.shape)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.size


class PytreeNode:
    """Base of objects, such as `Groups`, that tracers flatten into one array and one size."""

    _array: Array
    _size: int

    def _flatten(self) -> tuple[Array, int]:
        return self._array, self._size

    @classmethod
    def _unflatten(cls, array: Array, size: int) -> Self:
        node = object.__new__(cls)
        node._array, node._size = array, size
        return node


def contiguous_strides(shape: Sequence[int]) -> Strides:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


def noncontiguous_strides(
    shape: Sequence[int], strides: Sequence[int], unit: int = 1
) -> Strides | None:
    """Return None for a C-contiguous layout, or else the strides, with 0 for axes of size 1."""
    axes = list(zip(shape, strides, contiguous_strides(shape), strict=True))
    if all(stride == expected * unit or size == 1 for size, stride, expected in axes) or 0 in shape:
        return None
    return tuple(stride * (size > 1) for size, stride, _ in axes)


def coalesce_axes(shape: Sequence[int], *strides: Sequence[int]) -> list[tuple[int, ...]]:
    """Merge axes that all the arrays can traverse as one. Return `(size, *strides)` for each."""
    axes: list[tuple[int, ...]] = []
    for size, *steps in zip(shape, *strides, strict=True):
        if axes and axes[-1][1:] == tuple(size * step for step in steps):
            axes[-1] = (axes[-1][0] * size, *steps)
        elif size != 1:
            axes.append((size, *steps))
    return axes


class ValuesAndIndices(NamedTuple):
    """Selected or sorted values, and the position in the input that each one came from."""

    values: Array
    indices: Array


class PaddedAndMask(NamedTuple):
    """Segments that are padded to one length, and a mask of the places that hold a row."""

    padded: Array
    mask: Array
