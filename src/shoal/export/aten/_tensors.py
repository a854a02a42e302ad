"""The constants, conversions, checks and gathers that the rules share."""

import math

import numpy as np
import torch
from torch import Tensor

from shoal._core.dtypes import BFLOAT16, FLOAT32, INT64_MAX, DType, float_of_bits
from shoal._interop.torch.tensors import TENSORS
from shoal._ops.linear import dtype_of


def cast(x: Tensor, dtype: DType) -> Tensor:
    return x.to(TENSORS.native_dtype(dtype))


def widen(x: Tensor) -> Tensor:
    """Convert to float32, float64 or int64, so that a cast back restores every value."""
    if not x.is_floating_point():
        return x.long()
    return x if x.dtype is torch.float64 else x.float()


def as_index(x: Tensor) -> Tensor:
    """Convert integers to int64. Those that are too large for it become its maximum."""
    index = x.long()
    return index.masked_fill(index < 0, INT64_MAX) if x.dtype is torch.uint64 else index


def arange(size: int, like: Tensor) -> Tensor:
    return torch.arange(size, device=like.device)


def column(x: Tensor, rank: int) -> Tensor:
    """Append axes of size 1 until `x` has `rank` axes."""
    return x[(..., *[None] * (rank - x.ndim))] if rank > x.ndim else x


def positions(x: Tensor) -> Tensor:
    """Return the number of each row, shaped to broadcast against `x`."""
    return column(arange(x.shape[0], x), x.ndim)


def is_finite(x: Tensor) -> Tensor:
    return x.abs() < math.inf


def times_power_of_two(x: Tensor, exponents: Tensor) -> Tensor:
    """Return `x * 2**exponents`, for float64 operands. The power itself need not fit."""
    exponents = exponents.clamp(-2000, 2000)
    half = (exponents / 2).floor()
    return x * half.exp2() * (exponents - half).exp2()


def constant(value: float, like: Tensor) -> Tensor:
    """Return `[value]` in the dtype of `like`. A float64 is built from integers, to stay exact.

    It has an axis, because ONNX's optimizer drops a scalar term near 0 and a scalar factor near 1.
    """
    is_single = not math.isfinite(value) or (
        abs(value) < 1e38 and float(np.float32(value)) == value
    )
    if like.dtype is not torch.float64 or is_single:
        return like.new_full((1,), value)
    fraction, exponent = math.frexp(value)
    parts = int(fraction * 2**53), exponent - 53
    return times_power_of_two(*(like.new_full((1,), x, dtype=torch.int64).double() for x in parts))


def from_bits(bits: int, dtype: DType, like: Tensor) -> Tensor:
    """Undo `scalar_bits`. The result is a widened `constant` on the device of `like`."""
    if dtype is BFLOAT16:
        value = float_of_bits(bits << 16, FLOAT32)
    else:
        name = "int64" if dtype.name == "uint64" else dtype.name
        value = np.frombuffer(int(bits).to_bytes(8, "little", signed=True), name)[0].item()
    wide = (torch.float64 if dtype.size == 8 else torch.float32) if dtype.is_float else torch.int64
    return constant(value if dtype.is_float else int(value), like.new_zeros((), dtype=wide))


def require(valid: Tensor, message: str, x: Tensor) -> Tensor:
    """Return a copy of `x`, and fail at run time unless every element of `valid` is true.

    ONNX has no assertion. So the copy also depends on a gather that is then out of range.
    """
    faults = (~valid).long().sum()
    torch.ops.aten._assert_async.msg(faults == 0, message)
    return x - x.new_zeros(1).index_select(0, faults[None])[0]


def in_range(indices: Tensor, size: int) -> Tensor:
    return (indices >= 0) & (indices < size)


def or_spare(indices: Tensor, size: int) -> Tensor:
    """Convert indices to int64, and replace those outside [0, `size`) by `size`."""
    indices = indices.long()
    return torch.where(in_range(indices, size), indices, size)


def clamp(x: Tensor, low: int, high: int) -> Tensor:
    """Clamp integers to bounds that may be symbolic."""
    return torch.where(x < low, low, torch.where(x > high, high, x))


def with_spare(x: Tensor, fill: int = 0) -> Tensor:
    """Return `widen(x)` with one more row, which holds the bits `fill`."""
    return torch.cat([widen(x), from_bits(fill, dtype_of(x), x).expand(1, *x.shape[1:])])


def select(x: Tensor, indices: Tensor) -> Tensor:
    """Index axis 0 with valid indices: a vector of rows, or an index for each result."""
    return x.index_select(0, indices) if indices.ndim == 1 else x.gather(0, indices)


def take(x: Tensor, indices: Tensor, fill: int = 0) -> Tensor:
    """Like `select`, but an index that is out of range takes the bits `fill`."""
    return select(with_spare(x, fill), or_spare(indices, x.shape[0]))


def take_leading(x: Tensor, indices: Tensor, leading: int, fill: int = 0) -> Tensor:
    """Like `take`, for indices whose first `leading` axes stand for the rows of the result."""
    taken = take(x, indices.flatten(0, leading - 1), fill)
    return taken.reshape(*indices.shape[:leading], *x.shape[1:])


def unpermute(x: Tensor, order: Tensor) -> Tensor:
    """Undo `select(x, order)`, for a permutation of each column."""
    return torch.zeros_like(x).scatter(0, column(order, x.ndim).expand_as(x), x)


def previous(x: Tensor, step: int = 1) -> Tensor:
    """Return the row that is `step` before each row, or the first row if there is none."""
    return x.index_select(0, (arange(x.shape[0], x) - step).clamp(min=0))
