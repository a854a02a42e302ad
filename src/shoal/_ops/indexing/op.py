"""The static arguments of the indexing primitives.

`positions` is `[*batch, k]`, of int32 or int64, and indexes the axis that follows `batch`. The
positions of one batch entry are distinct. Those outside the axis are skipped.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from shoal._core.arrays import Array, Spec
from shoal._core.derivative import Derivative, LinearMap, zero_derivative
from shoal._core.dtypes import DType, counter_dtype
from shoal._core.primitive import Call, Primitive


class Take(NamedTuple):
    """`(data, positions)` to `(taken,)`: `[*batch, n, ...]` to `[*batch, k, ...]`; 0 if skipped."""


class Put(NamedTuple):
    """`(taken, positions)` to `(data,)`: the adjoint of `Take`. What no position names is 0.

    `covers` promises that every element is named. If a position repeats, one of its values wins.
    """

    length: int
    covers: bool = False


class Transpose(NamedTuple):
    """`(x,)` to `(y,)`: its last `columns` axes change places with the `rows` axes before them."""

    rows: int
    columns: int

    def groups(self, shape: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
        """The axes of the batch, the rows and the columns."""
        first, second = -self.rows - self.columns, -self.columns
        return shape[:first], shape[first:second], shape[second:]


class CheckBounds(NamedTuple):
    """`(indices,)` to `(copy,)`, of `dtype`. It fails unless they all lie in [0, `end`).

    Offsets must also not decrease along their last axis. The CPU's error calls them `name`.
    """

    name: str
    end: int
    are_offsets: bool

    @property
    def dtype(self) -> DType:
        return counter_dtype(self.end)

    def line(self, shape: tuple[int, ...]) -> int:
        """The length of the runs that must not decrease, or 0."""
        return shape[-1] if self.are_offsets else 0


def sizes_of(array: Spec, positions: Spec) -> tuple[int, int, int]:
    """The size of the batch, the length of the indexed axis, and the elements at each position."""
    axis = len(positions.shape) - 1
    return prod(array.shape[:axis]), array.shape[axis], prod(array.shape[axis + 1 :])


def take_map(call: Call, place: Put, positions: Array) -> LinearMap:
    """The map that takes `positions` from an axis of `place.length`."""
    return LinearMap(
        lambda data: call(TAKE, Take(), data, positions)[0],
        lambda taken: call(PUT, place, taken, positions)[0],
    )


def _resized(array: Spec, positions: Spec, length: int) -> tuple[Spec, ...]:
    rank = len(positions.shape)
    return (Spec((*array.shape[: rank - 1], length, *array.shape[rank:]), array.dtype),)


def _transposed(params: Transpose, x: Spec) -> tuple[Spec, ...]:
    batch, rows, columns = params.groups(x.shape)
    return (Spec(batch + columns + rows, x.dtype),)


TAKE = Primitive(
    "take",
    infer=lambda _, data, positions: _resized(data, positions, positions.shape[-1]),
    batch_axes=(0, 0),
    output_batch_axis=0,
)
PUT = Primitive(
    "place",
    infer=lambda params, taken, positions: _resized(taken, positions, params.length),
    batch_axes=(0, 0),
    output_batch_axis=0,
)
CHECK_BOUNDS = Primitive(
    "check",
    infer=lambda params, indices: (Spec(indices.shape, params.dtype),),
    derivative=zero_derivative,
    batch_axes=(0,),
    output_batch_axis=0,
)
# Only for bare arrays on a GPU, so it has no derivative and no kernel for the CPU.
TRANSPOSE = Primitive(
    "transpose",
    infer=_transposed,
    batch_axes=(0,),
    output_batch_axis=0,
)


@TAKE.define_derivative
def _take_derivative(_: Take, inputs: Sequence[Array], outputs: Sequence[Array]) -> Derivative:
    data, positions = inputs
    place = Put(data.shape[positions.ndim - 1])
    return Derivative((positions,), lambda call, saved: {0: take_map(call, place, saved)})


@PUT.define_derivative
def _place_derivative(place: Put, inputs: Sequence[Array], _: Sequence[Array]) -> Derivative:
    return Derivative(
        (inputs[1],), lambda call, saved: {0: take_map(call, place, saved).transposed}
    )
