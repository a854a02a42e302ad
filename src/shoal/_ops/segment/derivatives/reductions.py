"""The derivatives of reductions, and of the primitives that those are written in."""

from collections.abc import Sequence
from math import prod

from shoal._core.arrays import Array
from shoal._core.derivative import Derivative, LinearMap, LinearMaps
from shoal._core.dtypes import FLOAT64
from shoal._core.primitive import Caller
from shoal._ops.linear import cast_map, computed_in, dtype_of, scale_map, without_overflow
from shoal._ops.segment.derivatives.products import product_maps
from shoal._ops.segment.derivatives.sums import Heads, Sums, taking_cells
from shoal._ops.segment.op import (
    DIVIDE,
    DOT,
    PICK,
    REDUCE,
    SPREAD,
    Divide,
    Dot,
    Op,
    Pick,
    Reduce,
    Spread,
    per_row,
    working_dtype,
)

Arrays = Sequence[Array]


@REDUCE.define_derivative
def of_reduce(params: Reduce, inputs: Arrays, outputs: Arrays) -> Derivative:
    (data, ids, sources, weights), (op, order, segments, *_) = inputs, params
    shape, positions = data.shape, outputs[1] if len(outputs) > 1 else None
    rows = shape[0] if sources is None else sources.shape[-1]

    def maps(
        call: Caller, data: Array, ids: Array, sources: Array, weights: Array, positions: Array
    ) -> LinearMaps:
        sums = Sums(call, order, rows, segments, ids, sources, shape[0])
        if op == "prod":
            return product_maps(sums, data, weights)
        if sources is None and weights is None:
            return {0: _plain(sums, op, positions)}
        if positions is not None:
            return _extremum_maps(sums, shape, data, weights, positions)
        linear = {0: sums.by_data(weights)}
        if weights is not None:
            linear[3] = sums.by_weights(data, Heads.of(weights, data.ndim))
        if op == "mean":
            averaging = sums.averaging(len(shape))
            return {position: each.then(averaging) for position, each in linear.items()}
        return linear

    needed = data if op == "prod" or weights is not None else None
    saved, result = (needed, ids, sources, weights, positions), dtype_of(outputs[0])
    if op == "prod" and weights is not None:  # its rows and their cofactors are only steps
        return Derivative(saved, computed_in(FLOAT64, maps, inputs, outputs[0]))
    # Only the maps of a sum take weights that are wider than the data.
    mixed = op != "sum" and weights is not None and weights.dtype != data.dtype
    if mixed or result is not dtype_of(data):
        wide = working_dtype(result, None if weights is None else dtype_of(weights))
        return Derivative(saved, computed_in(wide, maps, inputs, outputs[0]))
    divides_after = op == "mean" and (sources is not None or weights is not None)
    return Derivative(saved, without_overflow(maps, inputs, data) if divides_after else maps)


@SPREAD.define_derivative
def of_spread(params: Spread, inputs: Arrays, _: Arrays) -> Derivative:
    table, ids, positions, weights = inputs
    segments = table.shape[0]

    def maps(
        call: Caller, table: Array, ids: Array, positions: Array, weights: Array
    ) -> LinearMaps:
        sums = Sums(call, params.order, params.num_rows, segments, ids)
        if weights is None:
            return {0: _plain(sums, "mean" if params.mean else "sum", positions).transposed}
        by_weights = sums.spread_by_weights(table, Heads.of(weights, table.ndim))
        return {0: sums.by_data(weights).transposed, 3: by_weights}

    return Derivative((None if weights is None else table, ids, positions, weights), maps)


@PICK.define_derivative
def of_pick(params: Pick, inputs: Arrays, outputs: Arrays) -> Derivative:
    sizes = inputs[0].shape[0], outputs[0].shape[0]
    return Derivative(
        tuple(inputs[1:]),
        lambda call, ids, at: {0: _plain(Sums(call, params.order, *sizes, ids), "sum", at)},
    )


@DOT.define_derivative
def of_dot(params: Dot, inputs: Arrays, _: Arrays) -> Derivative:
    def maps(call: Caller, table: Array, ids: Array, data: Array, sources: Array) -> LinearMaps:
        sums = Sums(call, params.order, ids.shape[-1], table.shape[0], ids, sources, data.shape[0])
        heads = Heads(params.head_axes, params.dtype)
        return {
            0: sums.by_weights(data, heads).transposed,
            2: sums.spread_by_weights(table, heads).transposed,
        }

    return Derivative(tuple(inputs), maps)


@DIVIDE.define_derivative
def of_divide(params: Divide, inputs: Arrays, _: Arrays) -> Derivative:
    """The square of a divisor is never formed, since it could overflow or vanish."""

    def maps(call: Caller, table: Array, divisors: Array) -> LinearMaps:
        wide, shape = dtype_of(table), divisors.shape
        over = LinearMap.symmetric(lambda x: call(DIVIDE, Divide(wide), x, divisors)[0])
        by_table = over.then(cast_map(call, wide, params.dtype))
        head = table.shape[len(shape) :]
        by_divisors = LinearMap(
            lambda change: -over.apply(table) * change.reshape(*shape, *[1] * len(head)),
            lambda x: -(over.apply(table) * x).reshape(*shape, prod(head)).sum(-1),
        )
        return {0: by_table, 1: by_divisors.then(by_table)}

    return Derivative(tuple(inputs), maps)


def _plain(sums: Sums, op: Op, positions: Array) -> LinearMap:
    """A sum, a mean, or the choice of `positions`, of rows that are stored as they are."""
    call, order, rows, segments, ids, *_ = sums

    def apply(data: Array) -> Array:
        if positions is None:
            return call(REDUCE, Reduce(op, order, segments, fill=0), data, ids, None, None)[0]
        return call(PICK, Pick(order), data, ids, positions)[0]

    spread = Spread(order, rows, mean=op == "mean")
    return LinearMap(apply, lambda table: call(SPREAD, spread, table, ids, positions, None)[0])


def _extremum_maps(
    sums: Sums, shape: Sequence[int], data: Array, weights: Array, positions: Array
) -> LinearMaps:
    """Each cell of the table is one element of the data times one weight."""
    call, xp, width = sums.call, sums.call.xp, prod(shape[1:])
    rows = sources = call.cast(positions, xp.int64)
    if sums.sources is not None:
        sources = taking_cells(call, rows, (sums.rows,)).apply(per_row(sums.sources))
        sources = call.cast(sources, xp.int64)
    found = rows < sums.rows
    columns = call.arange(width, positions).reshape(shape[1:])
    elements = taking_cells(call, xp.where(found, sources * width + columns, -1), shape)
    if weights is None:
        return {0: elements}
    heads, head = prod(weights.shape[1:]), max(prod(shape[weights.ndim :]), 1)
    factors = taking_cells(call, xp.where(found, rows * heads + columns // head, -1), weights.shape)
    return {
        0: elements.then(scale_map(call, factors.apply(weights))),
        3: factors.then(scale_map(call, elements.apply(data))),
    }
