"""Checks the operands, and turns an index or offsets into a `Grouping`."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.sizes import as_axis
from shoal._ops.indexing.api import check_bounds
from shoal.compat._sizes import max_plus_one, parse_size

Order = Literal["unsorted", "sorted", "offsets"]
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


class Grouping(NamedTuple):
    """A division of each slice of a tensor along `dim` into `size` groups.

    If all slices share their ids, `ids` has one axis. Otherwise it has the tensor's rank, with
    size 1 on the axes that share them. Offsets have the tensor's axes up to `dim`.
    """

    order: Order
    ids: Tensor
    dim: int
    size: int

    def broadcast(self, shape: tuple[int, ...]) -> Tensor:
        """Return the id of every element, as a view."""
        return with_rank(self.ids, len(shape), self.dim).expand(shape)

    def checked(self, rows: int) -> "Grouping":
        """Return a copy, after checking that the offsets do not decrease or exceed `rows`."""
        return self._replace(ids=checked_copy(self.ids, "indptr", rows + 1))


def with_rank(index: Tensor, rank: int, dim: int) -> Tensor:
    """Add axes of size 1: around `dim` if `index` has one axis, and otherwise at the end."""
    shape = [1] * (dim if index.dim() == 1 else 0) + list(index.shape)
    return index.reshape(shape + [1] * (rank - len(shape)))


def with_size(src: Tensor, dim: int, size: int) -> tuple[int, ...]:
    return (*src.shape[:dim], size, *src.shape[dim + 1 :])


def check_tensors(src: Tensor, index: Tensor, name: str, out: Tensor | None) -> None:
    _check_tensor(src, "src", src)
    _check_tensor(index, name, src)
    if index.dtype not in INTEGERS:
        raise UnsupportedError(
            f"{name} has type {index.dtype}; it must be int64 or another integer"
        )
    if out is not None:
        _check_tensor(out, "out", src)
        if out.dtype != src.dtype:
            raise UnsupportedError(
                f"out has type {out.dtype}; it must have that of src, {src.dtype}"
            )


def _check_tensor(value: object, name: str, src: Tensor) -> None:
    if not isinstance(value, Tensor):
        raise UnsupportedError(f"{name} is a {type(value).__name__}; it must be a tensor")
    if value is not src and value.device != src.device:
        raise InvalidProblemError(
            f"src is on {src.device}, but {name} is on {value.device}; move one to match the other"
        )


def out_size(out: Tensor, src: Tensor, dim: int, size: int | None = None) -> int:
    """Check the shape of `out`, and return its size along `dim`. That must be any given `size`."""
    fits = out.dim() == src.dim() and out.shape == with_size(src, dim, out.shape[dim])
    if not fits or (size is not None and out.shape[dim] != size):
        along = "any size" if size is None else f"size {size}"
        raise InvalidProblemError(
            f"out has shape {tuple(out.shape)}; it must have that of src, {tuple(src.shape)}, "
            f"with {along} on axis {dim}"
        )
    return out.shape[dim]


def number_of_groups(index: Tensor, dim_size: int | None) -> int:
    if dim_size is None:
        return max_plus_one(index, "index", "dim_size")
    return parse_size(dim_size, "dim_size")


def last_axis(src: Tensor, index: Tensor, name: str) -> int:
    """Return the axis of `src` that a COO index or CSR offsets run along."""
    if not 1 <= index.dim() <= src.dim():
        raise InvalidProblemError(
            f"{name} has shape {tuple(index.shape)}, and src {tuple(src.shape)}; "
            "it must have at least one axis, and no more than src"
        )
    return index.dim() - 1


def ids_for(shape: tuple[int, ...], index: Tensor, dim: int) -> Tensor:
    """Return `index` as the ids of a `Grouping` of a tensor of `shape`. Values are not checked."""
    if index.dim() == 1 and index.shape[0] == shape[dim]:
        return index
    ids = with_rank(index, len(shape), dim)
    if ids.dim() != len(shape) or not _expands(ids.shape, shape):
        raise InvalidProblemError(
            f"index has shape {tuple(index.shape)}; along axis {dim} it must broadcast to "
            f"{tuple(shape)}, to match src"
        )
    ids = _unbroadcast(ids, keep=dim)
    if all(axis == dim or size == 1 for axis, size in enumerate(ids.shape)):
        return ids.flatten().expand(shape[dim])
    return ids.expand(with_size(ids, dim, shape[dim]))


def checked_copy(index: Tensor, name: str, end: int) -> Tensor:
    """Return a copy of `index`, whose values must be in [0, `end`). Broadcasts stay broadcasts."""
    stored = _unbroadcast(index)
    copy: Tensor = check_bounds(stored, name, end, name == "indptr")
    return copy if stored is index else copy.expand(index.shape)


def _unbroadcast(index: Tensor, keep: int = -1) -> Tensor:
    """Narrow each broadcast axis to size 1, except the axis `keep`."""
    if torch.compiler.is_exporting():  # The program may be given an index with other strides.
        return index
    for axis, size in enumerate(index.shape):
        if axis != keep and size > 1 and index.stride(axis) == 0:
            index = index.narrow(axis, 0, 1)
    return index


def _expands(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    return all(size == 1 or size == wanted for size, wanted in zip(shape, target, strict=True))


def by_index(
    order: Order, src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None
) -> Grouping:
    if order == "unsorted":
        dim = as_axis(dim, tuple(src.shape), "dim")
    else:
        dim = last_axis(src, index, "index")
    ids = ids_for(src.shape, index, dim)
    size = number_of_groups(ids, dim_size) if out is None else out_size(out, src, dim)
    return Grouping(order, checked_copy(ids, "index", size), dim, size)


def by_offsets(src: Tensor, indptr: Tensor) -> Grouping:
    """Group by offsets. `Grouping.checked` checks them later, once the number of rows is known."""
    dim = last_axis(src, indptr, "indptr")
    if dim and not _expands(indptr.shape[:-1], src.shape[:dim]):
        raise InvalidProblemError(
            f"indptr has shape {tuple(indptr.shape)}; all axes but its last must broadcast to "
            f"{tuple(src.shape[:dim])}, to match src"
        )
    if indptr.shape[-1] == 0:
        indptr = indptr.new_zeros(with_size(indptr, dim, 1))
    return Grouping("offsets", indptr, dim, indptr.shape[-1] - 1)
