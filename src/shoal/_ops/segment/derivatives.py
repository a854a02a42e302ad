"""The derivatives of reductions, and of the primitives that those are written in."""

from collections.abc import Callable, Iterator, Sequence
from math import prod

from shoal._core.arrays import Array
from shoal._core.derivative import Derivative, LinearMap, LinearMaps
from shoal._core.dtypes import FLOAT64
from shoal._core.errors import UnsupportedError
from shoal._core.primitive import Caller
from shoal._ops.grouping.op import GROUP, Group, per_row
from shoal._ops.linear import cast_map, computed_in, dtype_of, scale_map, without_overflow
from shoal._ops.segment.linear_maps import Heads, SegmentSum, taking_cells
from shoal._ops.segment.op import (
    BROADCAST,
    DIVIDE,
    DOT,
    EXCLUSIVE_PRODUCT,
    REDUCE,
    TAKE,
    Broadcast,
    Divide,
    Dot,
    ExclusiveProduct,
    Op,
    Reduce,
    Take,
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
        sums = SegmentSum(call, order, rows, segments, ids, sources, shape[0])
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


@BROADCAST.define_derivative
def of_spread(params: Broadcast, inputs: Arrays, _: Arrays) -> Derivative:
    table, ids, positions, weights = inputs
    segments = table.shape[0]

    def maps(
        call: Caller, table: Array, ids: Array, positions: Array, weights: Array
    ) -> LinearMaps:
        sums = SegmentSum(call, params.order, params.num_rows, segments, ids)
        if weights is None:
            return {0: _plain(sums, "mean" if params.mean else "sum", positions).transposed}
        by_weights = sums.spread_by_weights(table, Heads.of(weights, table.ndim))
        return {0: sums.by_data(weights).transposed, 3: by_weights}

    return Derivative((None if weights is None else table, ids, positions, weights), maps)


@TAKE.define_derivative
def of_pick(params: Take, inputs: Arrays, outputs: Arrays) -> Derivative:
    sizes = inputs[0].shape[0], outputs[0].shape[0]
    return Derivative(
        tuple(inputs[1:]),
        lambda call, ids, at: {0: _plain(SegmentSum(call, params.order, *sizes, ids), "sum", at)},
    )


@DOT.define_derivative
def of_dot(params: Dot, inputs: Arrays, _: Arrays) -> Derivative:
    def maps(call: Caller, table: Array, ids: Array, data: Array, sources: Array) -> LinearMaps:
        sums = SegmentSum(
            call, params.order, ids.shape[-1], table.shape[0], ids, sources, data.shape[0]
        )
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


def _plain(sums: SegmentSum, op: Op, positions: Array) -> LinearMap:
    """A sum, a mean, or the choice of `positions`, of rows that are stored as they are."""
    call, order, rows, segments, ids, *_ = sums

    def apply(data: Array) -> Array:
        if positions is None:
            return call(REDUCE, Reduce(op, order, segments, fill=0), data, ids, None, None)[0]
        return call(TAKE, Take(order), data, ids, positions)[0]

    spread = Broadcast(order, rows, mean=op == "mean")
    return LinearMap(apply, lambda table: call(BROADCAST, spread, table, ids, positions, None)[0])


def _extremum_maps(
    sums: SegmentSum, shape: Sequence[int], data: Array, weights: Array, positions: Array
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


def product_jacobian(
    sums: SegmentSum, data: Array, first: Array = None, second: Array = None
) -> LinearMap:
    """The sum over each segment of rows times the cofactors of `data`, along two tangents."""

    def cofactors(table: Array) -> Array:
        params = ExclusiveProduct(sums.order, sums.segments)
        return sums.call(EXCLUSIVE_PRODUCT, params, data, sums.ids, table, first, second)[0]

    return LinearMap(lambda rows: sums.reduce(rows * cofactors(None)), cofactors)


@EXCLUSIVE_PRODUCT.define_derivative
def of_cofactors(
    params: ExclusiveProduct, inputs: Sequence[Array], _: Sequence[Array]
) -> Derivative:
    def maps(
        call: Caller, data: Array, ids: Array, scale: Array, first: Array, second: Array
    ) -> LinearMaps:
        def along(tangents: Callable[[Array], tuple[Array, Array]]) -> LinearMap:
            return LinearMap.symmetric(
                lambda change: call(EXCLUSIVE_PRODUCT, params, data, ids, scale, *tangents(change))[
                    0
                ]
            )

        def one_more(change: Array) -> tuple[Array, Array]:
            if second is not None:
                raise UnsupportedError("a segment product has derivatives up to the third order")
            return (change, None) if first is None else (first, change)

        sums = SegmentSum(call, params.order, data.shape[0], params.num_segments, ids)
        return {
            0: along(one_more),
            2: product_jacobian(sums, data, first, second).transposed,
            3: along(lambda change: (change, second)),
            4: along(lambda change: (first, change)),
        }

    return Derivative(tuple(inputs), maps)


def product_maps(sums: SegmentSum, data: Array, weights: Array) -> LinearMaps:
    """Cofactors need stored rows, so any others are made, a few columns at a time."""
    if sums.sources is None and weights is None:
        return {0: product_jacobian(sums, data)}
    call, plain, (ids, sources) = sums.call, sums, sums.kept_indices()
    copies = SegmentSum.unsorted(call, sources, data.shape[0])
    if sums.sources is not None:
        plain = SegmentSum.unsorted(call, call(GROUP, Group(sums.segments), ids)[0], sums.segments)
    heads = () if weights is None else weights.shape[1:]
    head = prod(data.shape[1 + len(heads) :])
    step = max(head * data.shape[0] // max(sums.rows, 1), 1)  # as many elements as `data` has

    def cut(array: Array) -> Iterator[Array]:
        flat = array.reshape(array.shape[0], *heads, head)
        return (flat[..., start : start + step] for start in range(0, max(head, 1), step))

    def joined(parts: Iterator[Array]) -> Array:
        flat = call.xp.concatenate(list(parts), -1)
        return flat.reshape(flat.shape[0], *data.shape[1:])

    def chained(first: Callable[[Array], LinearMap]) -> Iterator[LinearMap]:
        for part in cut(data):
            yield first(part).then(product_jacobian(plain, copies.spread(part, weights)))

    def by_data(change: Array) -> Iterator[tuple[LinearMap, Array]]:
        return zip(chained(lambda _: copies.by_data(weights).transposed), cut(change), strict=True)

    def by_weights() -> Iterator[LinearMap]:
        return chained(lambda part: copies.spread_by_weights(part, Heads.of(weights, part.ndim)))

    return {
        0: LinearMap(
            lambda change: joined(each.apply(part) for each, part in by_data(change)),
            lambda table: joined(each.adjoint(part) for each, part in by_data(table)),
        ),
        3: LinearMap(
            lambda change: joined(each.apply(change) for each in by_weights()),
            lambda table: sum(map(lambda each, part: each.adjoint(part), by_weights(), cut(table))),
        ),
    }
