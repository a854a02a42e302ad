"""The static arguments of the scatter primitives, whose operands may have any strides.

`index` has any integer type, and the rank of the array that it indexes, the *table*. On every axis
but `axis` it is no longer than the table. A *line* is the elements that differ only on `axis`: each
line of `index` names places in the same line of the table. A place outside it is skipped.

`axis` is negative, so that it stays right when `vmap` adds an axis in front.
"""

from typing import NamedTuple

from shoal._core.primitive import Spec
from shoal._core.strides import Strides, unless_dense
from shoal._ops.segment.params import Op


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
    return Spec(shape, array.dtype, unless_dense(shape, steps))


def is_broadcast(table: Spec, index: Spec, axis: int) -> bool:
    """Whether one line of `index` serves every line of the table: it holds segment ids."""
    lines = without(index.shape, axis)
    steps = zip(lines, without(index.steps, axis), strict=True)
    return lines == without(table.shape, axis) and all(n == 1 or not step for n, step in steps)
