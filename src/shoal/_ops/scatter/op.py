"""The static arguments of the scatter primitives, whose operands may have any strides.

`index` has any integer type, and the rank of the array that it indexes, the *table*. On every axis
but `axis` it is no longer than the table. A *line* is the elements that differ only on `axis`: each
line of `index` names places in the same line of the table. A place outside it is skipped.

`axis` is negative, so that it stays right when `vmap` adds an axis in front.
"""

from operator import le
from typing import NamedTuple

from shoal._core.dtypes import check_integer
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.primitive import Primitive, Spec
from shoal._core.strides import Strides, noncontiguous_strides
from shoal._core.symbolic import expect_true, same_shape
from shoal._ops.segment.op import Op, is_linear


class Gather(NamedTuple):
    """`(table, index)` to `(elements,)`, shaped like `index`, with `strides`; 0 if skipped."""

    axis: int
    strides: Strides | None = None


class Scatter(NamedTuple):
    """`(table, index, updates)` to `(table,)`, in place. `updates` has the shape of `index`.

    Each cell that `index` names becomes the reduction of its own value, if `include_self`, and then
    of its updates. The other cells keep their bits. As in `Reduce`, terms may be regrouped.
    """

    axis: int
    op: Op = "sum"
    include_self: bool = True


def without(values: tuple[int, ...], axis: int) -> tuple[int, ...]:
    """A shape or strides, for the axes that number the lines."""
    return values[:axis] + values[axis:][1:]


def moved(array: Spec, axis: int, to: int) -> Spec:
    """The view that has `axis` at the position `to`."""
    order = list(without(tuple(range(len(array.shape))), axis))
    order.insert(to % len(array.shape), axis)
    shape, steps = (tuple(each[at] for at in order) for each in (array.shape, array.steps))
    return Spec(shape, array.dtype, noncontiguous_strides(shape, steps))


def is_broadcast(table: Spec, index: Spec, axis: int) -> bool:
    """Whether one line of `index` serves every line of the table: it holds segment ids."""
    lines = without(index.shape, axis)
    steps = zip(lines, without(index.steps, axis), strict=True)
    return lines == without(table.shape, axis) and all(n == 1 or not step for n, step in steps)


def _check_index(axis: int, table: Spec, index: Spec) -> None:
    check_integer(index.dtype, "index")
    lines, most = without(index.shape, axis), without(table.shape, axis)
    if len(index.shape) != len(table.shape) or not all(map(expect_true, map(le, lines, most))):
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
    batch_axes=(0, 0),
    output_batch_axis=0,
    strided=True,
)
SCATTER = Primitive(
    "scatter",
    infer=_infer_scatter,
    batch_axes=(0, 0, 0),
    output_batch_axis=0,
    is_linear=is_linear,
    strided=True,
    in_place=True,
)
