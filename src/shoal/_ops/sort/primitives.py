"""The primitive that sorts and selects: its shapes and its derivative."""

from collections.abc import Sequence

from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Array, Derivative, Primitive, Spec, constant
from shoal._core.symbolic import holds
from shoal._ops.indexing.params import Place
from shoal._ops.indexing.primitives import taking
from shoal._ops.sort.params import Sort


def check_k(k: int, length: int, least: int) -> None:
    if not holds(length >= least):
        raise InvalidProblemError(f"k is {k}, but a row has 0 elements; it must have at least k")
    if not (holds(least <= k) and holds(k <= length)):
        raise InvalidProblemError(
            f"k is {k}; it must be from {least} to {length}, the length of a row"
        )


def _infer(params: Sort, x: Spec) -> tuple[Spec, ...]:
    *batch, length = x.shape
    if params.k is not None:
        check_k(params.k, length, int(params.kth_only))
    shape = (*batch, params.kept(length))
    positions = Spec(shape, params.index_dtype)
    return (Spec(shape, x.dtype), positions) if params.values else (positions,)


def _derivative(params: Sort, inputs: Sequence[Array], outputs: Sequence[Array]) -> Derivative:
    if not params.values:
        return constant()
    place = Place(inputs[0].shape[-1], covers=params.k is None)
    return Derivative((outputs[1],), lambda call, positions: {0: taking(call, place, positions)})


SORT = Primitive(
    "sort",
    infer=_infer,
    selector="shoal._ops.sort.{}.sort",
    derivative=f"{__name__}._derivative",
    batch_axes=(0,),
    output_batch_axis=0,
    is_linear=lambda params: False,
)
