"""The scatter primitives. `params` says what each computes."""

from operator import le

from shoal._core.dtypes import check_integer
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.primitive import Primitive, Spec
from shoal._core.symbolic import holds, same_shape
from shoal._ops.scatter.params import Gather, Scatter, without
from shoal._ops.segment.primitives import is_linear


def _check_index(axis: int, table: Spec, index: Spec) -> None:
    check_integer(index.dtype, "index")
    lines, most = without(index.shape, axis), without(table.shape, axis)
    if len(index.shape) != len(table.shape) or not all(map(holds, map(le, lines, most))):
        raise InvalidProblemError(
            f"index has shape {index.shape}, and input {table.shape}; it must have as many axes, "
            f"and be no longer on any but axis {axis + len(table.shape)}"
        )


def _infer_gather(params: Gather, table: Spec, index: Spec) -> tuple[Spec, ...]:
    _check_index(params.axis, table, index)
    return (Spec(index.shape, table.dtype, params.strides),)


def _infer_scatter(params: Scatter, table: Spec, index: Spec, updates: Spec) -> tuple[Spec, ...]:
    _check_index(params.axis, table, index)
    if not same_shape(index.shape, updates.shape):
        raise InvalidProblemError(
            f"index has shape {index.shape}, and updates {updates.shape}; they must be the same, "
            "for which index may be a broadcast view"
        )
    if updates.dtype is not table.dtype:
        raise UnsupportedError(
            f"updates has type {updates.dtype}; it must have that of input, {table.dtype}"
        )
    return (table,)


GATHER = Primitive(
    "gather",
    infer=_infer_gather,
    derivative=f"{__package__}.derivatives.of_gather",
    selector=f"{__package__}.{{}}.gather",
    batch_axes=(0, 0),
    output_batch_axis=0,
    strided=True,
)
SCATTER = Primitive(
    "scatter",
    infer=_infer_scatter,
    derivative=f"{__package__}.derivatives.of_scatter",
    selector=f"{__package__}.{{}}.scatter",
    batch_axes=(0, 0, 0),
    output_batch_axis=0,
    is_linear=is_linear,
    strided=True,
    in_place=True,
)
