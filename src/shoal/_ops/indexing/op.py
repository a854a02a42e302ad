"""The indexing primitives: their static parameters, output shapes and derivatives.

In `Take` and `Put`, `indices` is int32 or int64 of shape `[*batch, k]`, and indexes the axis that
follows the batch axes. The `k` indices of one batch entry are distinct.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from shoal._core.arrays import Array, Spec
from shoal._core.derivative import Derivative, LinearMap, zero_derivative
from shoal._core.dtypes import DType, counter_dtype
from shoal._core.primitive import Call, Primitive


class Take(NamedTuple):
    """`(data, indices) -> (taken,)`, from `[*batch, length, ...]` to `[*batch, k, ...]`.

    An index that is out of range takes the bits `fill`.
    """

    fill: int = 0


class Put(NamedTuple):
    """`(taken, indices) -> (data,)`: the adjoint of `Take`. Elements that are not written are 0.

    An index that is out of range is skipped. If an index repeats, one of its values wins.
    """

    length: int  # of the output's indexed axis
    is_permutation: bool = False  # if so, the output need not be cleared first


class CheckBounds(NamedTuple):
    """`(indices,) -> (copy,)`. See `api.check_bounds`."""

    name: str
    end: int
    are_offsets: bool

    @property
    def dtype(self) -> DType:
        return counter_dtype(self.end)

    def sorted_length(self, shape: tuple[int, ...]) -> int:
        """Return the length of the slices that must not decrease, or 0 if any order is allowed."""
        return shape[-1] if self.are_offsets else 0


class Transpose(NamedTuple):
    """`(x,) -> (y,)`, from `[*batch, *rows, *columns]` to `[*batch, *columns, *rows]`."""

    row_axes: int
    column_axes: int

    def split(self, shape: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
        """Split a shape into its batch, row and column axes."""
        first, second = -self.row_axes - self.column_axes, -self.column_axes
        return shape[:first], shape[first:second], shape[second:]


def indexed_shape(params: Take | Put, source: Spec, indices: Spec) -> tuple[int, int, int]:
    """Return the shape of `data`, flattened around its indexed axis: `(batch, length, width)`."""
    axis = len(indices.shape) - 1
    length = params.length if isinstance(params, Put) else source.shape[axis]
    return prod(source.shape[:axis]), length, prod(source.shape[axis + 1 :])


def _infer_take_or_put(params: Take | Put, source: Spec, indices: Spec) -> tuple[Spec, ...]:
    axis = len(indices.shape) - 1
    length = params.length if isinstance(params, Put) else indices.shape[-1]
    return (Spec((*source.shape[:axis], length, *source.shape[axis + 1 :]), source.dtype),)


def _infer_checked(params: CheckBounds, indices: Spec) -> tuple[Spec]:
    return (Spec(indices.shape, params.dtype),)


def _infer_transpose(params: Transpose, x: Spec) -> tuple[Spec, ...]:
    batch, rows, columns = params.split(x.shape)
    return (Spec(batch + columns + rows, x.dtype),)


TAKE = Primitive(
    "take",
    infer=_infer_take_or_put,
    batch_axes=(0, 0),
    output_batch_axis=0,
    is_linear=lambda params: params.fill == 0,
)
PUT = Primitive("put", infer=_infer_take_or_put, batch_axes=(0, 0), output_batch_axis=0)
CHECK_BOUNDS = Primitive(
    "check_bounds",
    infer=_infer_checked,
    derivative=zero_derivative,
    batch_axes=(0,),
    output_batch_axis=0,
)
# This serves only GPU arrays outside autograd, so it has no derivative and no CPU kernel.
TRANSPOSE = Primitive("transpose", infer=_infer_transpose, batch_axes=(0,), output_batch_axis=0)


def take_map(call: Call, put: Put, indices: Array) -> LinearMap:
    """Return the linear map whose JVP takes `indices` and whose VJP puts them back."""
    return LinearMap(
        lambda tangent: call(TAKE, Take(), tangent, indices)[0],
        lambda cotangent: call(PUT, put, cotangent, indices)[0],
    )


@TAKE.define_derivative
def _take_derivative(_: Take, inputs: Sequence[Array], outputs: Sequence[Array]) -> Derivative:
    data, indices = inputs
    put = Put(data.shape[indices.ndim - 1])
    return Derivative((indices,), lambda call, saved: {0: take_map(call, put, saved)})


@PUT.define_derivative
def _put_derivative(put: Put, inputs: Sequence[Array], outputs: Sequence[Array]) -> Derivative:
    _, indices = inputs
    return Derivative((indices,), lambda call, saved: {0: take_map(call, put, saved).transposed})
