"""The derivatives of gathering and scattering."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from shoal._core.dtypes import INT32_MAX
from shoal._core.primitive import Array, Caller, Derivative, LinearMap, LinearMaps
from shoal._core.symbolic import expect_true
from shoal._ops.linear import column, divide_map, mask_map, reshape_map, scale_map, without_overflow
from shoal._ops.scatter.op import GATHER, SCATTER, Gather, Scatter
from shoal._ops.segment.derivatives.products import cofactor_sum
from shoal._ops.segment.derivatives.sums import Sums
from shoal._ops.segment.op import Op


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
    products = cofactor_sum(Sums.unsorted(call, ids.reshape(size), cells), updates.reshape(size))
    others = (
        reshape_map(updates.shape, (size,)).then(products).then(reshape_map((cells,), lines.shape))
    )
    untouched = lines.counts() == 0
    if not include_self:
        return {0: mask_map(call, untouched), 2: others}
    own = scale_map(call, lines.scatter("prod", 1, updates))
    return {0: own, 2: others.then(scale_map(call, call.xp.where(untouched, 0, table)))}
