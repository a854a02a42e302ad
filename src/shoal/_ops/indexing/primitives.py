"""The indexing primitives, which serve sorting, selection and `unique`, and their derivatives."""

from collections.abc import Sequence

from shoal._core.primitive import CONSTANT, Array, Call, Derivative, Linear, Primitive, Spec
from shoal._ops.indexing.params import Place, Take, Transpose


def taking(call: Call, place: Place, positions: Array) -> Linear:
    """The map that takes `positions` from an axis of `place.length`."""
    return Linear(
        lambda data: call(TAKE, Take(), data, positions)[0],
        lambda taken: call(PLACE, place, taken, positions)[0],
    )


def _resized(array: Spec, positions: Spec, length: int) -> tuple[Spec, ...]:
    rank = len(positions.shape)
    return (Spec((*array.shape[: rank - 1], length, *array.shape[rank:]), array.dtype),)


def _transposed(params: Transpose, x: Spec) -> tuple[Spec, ...]:
    batch, rows, columns = params.groups(x.shape)
    return (Spec(batch + columns + rows, x.dtype),)


def _take_derivative(_: Take, inputs: Sequence[Array], outputs: Sequence[Array]) -> Derivative:
    data, positions = inputs
    place = Place(data.shape[positions.ndim - 1])
    return Derivative((positions,), lambda call, saved: {0: taking(call, place, saved)})


def _place_derivative(place: Place, inputs: Sequence[Array], _: Sequence[Array]) -> Derivative:
    return Derivative((inputs[1],), lambda call, saved: {0: taking(call, place, saved).transposed})


TAKE = Primitive(
    "take",
    infer=lambda _, data, positions: _resized(data, positions, positions.shape[-1]),
    selector="shoal._ops.indexing.{}.take",
    derivative=f"{__name__}._take_derivative",
    batch_axes=(0, 0),
    output_batch_axis=0,
)
PLACE = Primitive(
    "place",
    infer=lambda params, taken, positions: _resized(taken, positions, params.length),
    selector="shoal._ops.indexing.{}.place",
    derivative=f"{__name__}._place_derivative",
    batch_axes=(0, 0),
    output_batch_axis=0,
)
CHECK = Primitive(
    "check",
    infer=lambda params, indices: (Spec(indices.shape, params.dtype),),
    selector="shoal._ops.indexing.{}.check.check",
    derivative=CONSTANT,
    batch_axes=(0,),
    output_batch_axis=0,
)
# Only for bare arrays on a GPU, so it has no derivative and no kernel for the CPU.
TRANSPOSE = Primitive(
    "transpose",
    infer=_transposed,
    selector="shoal._ops.indexing.{}.transpose.transpose",
    derivative="",
    batch_axes=(0,),
    output_batch_axis=0,
)
