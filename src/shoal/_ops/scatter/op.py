"""The static arguments of the scatter primitives, whose operands may have any strides.

`index` has any integer type, and the rank of the array that it indexes, the *table*. On every axis
but `axis` it is no longer than the table. A *line* is the elements that differ only on `axis`: each
line of `index` names places in the same line of the table. A place outside it is skipped.

`axis` is negative, so that it stays right when `vmap` adds an axis in front.
"""

from collections.abc import Sequence
from math import prod
from operator import le
from typing import NamedTuple

from shoal._core.arrays import Array, Spec, Strides, noncontiguous_strides
from shoal._core.derivative import Derivative, LinearMap, LinearMaps
from shoal._core.dtypes import INT32_MAX, check_integer
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.primitive import Caller, Primitive
from shoal._core.symbolic import expect_true, same_shape
from shoal._ops.linear import column, divide_map, mask_map, reshape_map, scale_map, without_overflow
from shoal._ops.segment.derivatives import product_jacobian
from shoal._ops.segment.linear_maps import SegmentSum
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


def drop_axis(values: tuple[int, ...], axis: int) -> tuple[int, ...]:
    """A shape or strides, for the axes that number the lines."""
    return values[:axis] + values[axis:][1:]


def move_axis(array: Spec, axis: int, to: int) -> Spec:
    """The view that has `axis` at the position `to`."""
    order = list(drop_axis(tuple(range(len(array.shape))), axis))
    order.insert(to % len(array.shape), axis)
    shape, steps = (tuple(each[at] for at in order) for each in (array.shape, array.full_strides))
    return Spec(shape, array.dtype, noncontiguous_strides(shape, steps))


def is_broadcast(table: Spec, index: Spec, axis: int) -> bool:
    """Whether one line of `index` serves every line of the table: it holds segment ids."""
    lines = drop_axis(index.shape, axis)
    steps = zip(lines, drop_axis(index.full_strides, axis), strict=True)
    return lines == drop_axis(table.shape, axis) and all(n == 1 or not step for n, step in steps)


def _check_index(axis: int, table: Spec, index: Spec) -> None:
    check_integer(index.dtype, "index")
    lines, most = drop_axis(index.shape, axis), drop_axis(table.shape, axis)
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


class _Lines(NamedTuple):
    """`index`, into a table of `shape`."""

    call: Caller
    axis: int
    index: Array
    shape: Sequence[int]

    def gather(self, table: Array) -> Array:
        return self.call(GATHER, Gather(self.axis), table, self.index)[0]

    def scatter(self, op: Op, start: int, updates: Array) -> Array:
        """Into a table that holds `start`."""
        table = self.call.xp.broadcast_to(self.call.zeros((), updates) + start, self.shape)
        return self.call(SCATTER, Scatter(self.axis, op), table, self.index, updates)[0]

    @property
    def adding(self) -> LinearMap:
        return LinearMap(lambda updates: self.scatter("sum", 0, updates), self.gather)

    def steps(self) -> Array:
        """The position of each element of `index` on the axis."""
        xp, length = self.call.xp, self.index.shape[self.axis]
        steps = column(self.call.arange(length, self.index), -self.axis)
        return self.call.cast(steps, xp.int32 if expect_true(length < INT32_MAX) else xp.int64)

    def counts(self) -> Array:
        """The number of updates of each cell."""
        ones = self.call.xp.ones_like(self.steps())
        return self.scatter("sum", 0, self.call.xp.broadcast_to(ones, self.index.shape))


@GATHER.define_derivative
def of_gather(params: Gather, inputs: Sequence[Array], _: Sequence[Array]) -> Derivative:
    shape = inputs[0].shape
    return Derivative(
        (inputs[1],),
        lambda call, index: {0: _Lines(call, params.axis, index, shape).adding.transposed},
    )


@SCATTER.define_derivative
def of_scatter(params: Scatter, inputs: Sequence[Array], outputs: Sequence[Array]) -> Derivative:
    (table, index, updates), (axis, op, include_self), shape = inputs, params, inputs[0].shape

    def maps(call: Caller, index: Array, *saved: Array) -> LinearMaps:
        lines = _Lines(call, axis, index, shape)
        if op in ("max", "min"):
            return _extremum_maps(lines, include_self, *saved)
        if op == "prod":
            return _product_maps(lines, include_self, *saved)
        own = LinearMap(lambda change: change * 1, lambda change: change)  # a tangent is not shared
        if op == "sum" and include_self:
            return {0: own, 2: lines.adding}
        counts = lines.counts()
        if not include_self:
            own = mask_map(call, counts == 0)
        if op == "sum":
            return {0: own, 2: lines.adding}
        averaging = divide_map(call, counts + (1 if include_self else counts == 0))
        return {0: own.then(averaging), 2: lines.adding.then(averaging)}

    saved = {"sum": (), "mean": (), "prod": (table, updates)}.get(op, (table, updates, outputs[0]))
    return Derivative(
        (index, *saved), without_overflow(maps, inputs, table) if op == "mean" else maps
    )


def _extremum_maps(
    lines: _Lines, include_self: bool, table: Array, updates: Array, result: Array
) -> LinearMaps:
    """The first that holds a cell's result wins, and the cell's own value comes first."""

    def has(values: Array, extremum: Array) -> Array:
        return (values == extremum) | (values != values)

    call, length = lines.call, updates.shape[lines.axis]
    holders = call.xp.where(has(updates, lines.gather(result)), lines.steps(), length)
    first = lines.scatter("min", length, holders)
    own = has(table, result) if include_self else first == length
    wins = lines.gather(call.xp.where(own, length, first)) == lines.steps()
    return {0: mask_map(call, own), 2: mask_map(call, wins).then(lines.adding)}


def _product_maps(lines: _Lines, include_self: bool, table: Array, updates: Array) -> LinearMaps:
    """Each cell is a segment of the flattened updates."""
    call, cells, size = lines.call, prod(lines.shape), prod(updates.shape)
    ids = lines.gather(call.arange(cells, table).reshape(lines.shape) + 1) - 1
    products = product_jacobian(
        SegmentSum.unsorted(call, ids.reshape(size), cells), updates.reshape(size)
    )
    others = (
        reshape_map(updates.shape, (size,)).then(products).then(reshape_map((cells,), lines.shape))
    )
    untouched = lines.counts() == 0
    if not include_self:
        return {0: mask_map(call, untouched), 2: others}
    own = scale_map(call, lines.scatter("prod", 1, updates))
    return {0: own, 2: others.then(scale_map(call, call.xp.where(untouched, 0, table)))}
