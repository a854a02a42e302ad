"""The derivative rules of the segment primitives.

A rule maps the position of each input to a linear map, whose `apply` is the JVP and whose `adjoint`
is the VJP. The rules are written in the same primitives, so higher orders follow from them.
"""

from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import Any, cast

from shoal._core.arrays import Array
from shoal._core.derivative import Derivative, LinearMap, LinearMaps, zero_derivative
from shoal._core.dtypes import FLOAT64
from shoal._core.errors import UnsupportedError
from shoal._core.primitive import Caller, Primitive, PrimitiveCall
from shoal._core.symbolic import is_jax_symbol
from shoal._ops.grouping.op import GROUP, Group, per_row
from shoal._ops.linear import (
    cast_map,
    column,
    computed_in,
    divide_map,
    dtype_of,
    mask_map,
    reshape,
    scale_map,
    without_overflow,
)
from shoal._ops.segment import op
from shoal._ops.segment.linear_maps import SegmentSum, WeightsType, take_flat

Arrays = Sequence[Array]


@op.REDUCE.define_derivative
def _reduce(params: op.Reduce, inputs: Arrays, outputs: Arrays) -> Derivative:
    (data, ids, row_indices, weights), (kind, order, num_segments, *_) = inputs, params
    shape, positions = data.shape, outputs[1] if len(outputs) > 1 else None
    num_rows = shape[0] if row_indices is None else row_indices.shape[-1]
    result, skips = dtype_of(outputs[0]), params.skip_nan
    if not result.is_float:
        return zero_derivative()

    def maps(
        call: Caller, data: Array, ids: Array, row_indices: Array, weights: Array, positions: Array
    ) -> LinearMaps:
        sums = SegmentSum(call, order, num_rows, num_segments, ids, row_indices, shape[0])
        if skips:
            return _skipping_maps(sums, kind, data, weights, positions)
        if weights is not None and not dtype_of(data).is_float:
            data = call.cast(data, weights.dtype)
        if kind == "prod":
            return _product_maps(sums, data, weights)
        if row_indices is None and weights is None:
            return {0: _unfused_map(sums, kind, positions)}
        if positions is not None:
            return _extremum_maps(sums, shape, data, weights, positions)
        linear = {0: sums.wrt_data(weights)}
        if weights is not None:
            linear[3] = sums.wrt_weights(data, WeightsType.of(weights, data.ndim))
        if kind == "mean":
            divide = sums.divide_by_counts(len(shape))
            return {position: each.then(divide) for position, each in linear.items()}
        return linear

    saved_data = data if kind == "prod" or weights is not None or skips else None
    saved = saved_data, ids, row_indices, weights, positions
    if kind == "prod" and weights is not None:  # Weighted rows might not fit the data's dtype.
        return Derivative(saved, computed_in(FLOAT64, maps, inputs, outputs[0]))
    # Only the maps of a sum accept weights that are wider than the data.
    mixed = (kind != "sum" or skips) and weights is not None and weights.dtype != data.dtype
    if mixed or result is not dtype_of(data):
        wide = op.working_dtype(result, None if weights is None else dtype_of(weights))
        return Derivative(saved, computed_in(wide, maps, inputs, outputs[0]))
    divides_sums = kind == "mean" and (row_indices is not None or weights is not None or skips)
    return Derivative(saved, without_overflow(maps, inputs, data) if divides_sums else maps)


@op.REDUCE_ITEMS.define_derivative
def _reduce_items(params: op.Reduce, inputs: Arrays, outputs: Arrays) -> Derivative:
    """Apply the rule of one item, with each of its primitives mapped over the batch."""

    def maps(call: Caller, ids: Array, positions: Array) -> LinearMaps:
        def mapped(primitive: Primitive, params: Any, *stacks: Array) -> Arrays:
            dims = [(x, None if x is None else 0) for x in stacks]
            found = PrimitiveCall(primitive, params, True).vmap(call, dims, ids.shape[0])
            assert found
            return found[0]

        sums = SegmentSum(cast(Caller, mapped), "unsorted", ids.shape[1], params.num_segments, ids)
        return {0: _unfused_map(sums, params.op, positions)}

    return Derivative((inputs[1], outputs[1] if len(outputs) > 1 else None), maps)


@op.BROADCAST.define_derivative
def _broadcast(params: op.Broadcast, inputs: Arrays, _: Arrays) -> Derivative:
    values, ids, positions, weights = inputs
    num_segments = values.shape[0]

    def maps(
        call: Caller, values: Array, ids: Array, positions: Array, weights: Array
    ) -> LinearMaps:
        sums = SegmentSum(call, params.order, params.num_rows, num_segments, ids)
        if weights is None:
            return {0: _unfused_map(sums, "mean" if params.mean else "sum", positions).transposed}
        wrt_weights = sums.broadcast_wrt_weights(values, WeightsType.of(weights, values.ndim))
        return {0: sums.wrt_data(weights).transposed, 3: wrt_weights}

    return Derivative((None if weights is None else values, ids, positions, weights), maps)


@op.TAKE.define_derivative
def _take(params: op.Take, inputs: Arrays, outputs: Arrays) -> Derivative:
    sizes = inputs[0].shape[0], outputs[0].shape[0]

    def maps(call: Caller, ids: Array, positions: Array) -> LinearMaps:
        return {0: _unfused_map(SegmentSum(call, params.order, *sizes, ids), "sum", positions)}

    return Derivative(tuple(inputs[1:]), maps)


@op.DOT.define_derivative
def _dot(params: op.Dot, inputs: Arrays, _: Arrays) -> Derivative:
    def maps(call: Caller, values: Array, ids: Array, data: Array, indices: Array) -> LinearMaps:
        sizes = ids.shape[-1], values.shape[0]
        weights = WeightsType(params.head_axes, params.dtype)
        sums = SegmentSum(call, params.order, *sizes, ids, indices, data.shape[0])
        return {
            0: sums.wrt_weights(data, weights).transposed,
            2: sums.broadcast_wrt_weights(values, weights).transposed,
        }

    return Derivative(tuple(inputs), maps)


@op.DIVIDE.define_derivative
def _divide(params: op.Divide, inputs: Arrays, _: Arrays) -> Derivative:
    """Divide twice, because the square of a divisor could overflow or underflow."""

    def maps(call: Caller, values: Array, divisors: Array) -> LinearMaps:
        wide, shape = dtype_of(values), divisors.shape
        divide = LinearMap.symmetric(lambda x: call(op.DIVIDE, op.Divide(wide), x, divisors)[0])
        wrt_values = divide.then(cast_map(call, wide, params.dtype))
        head = values.shape[len(shape) :]
        wrt_divisors = LinearMap(
            lambda tangent: -divide.apply(values) * tangent.reshape(*shape, *[1] * len(head)),
            lambda x: -reshape(divide.apply(values) * x, *shape, prod(head)).sum(-1),
        )
        return {0: wrt_values, 1: wrt_divisors.then(wrt_values)}

    return Derivative(tuple(inputs), maps)


@op.EXCLUSIVE_PRODUCT.define_derivative
def _exclusive_product(params: op.ExclusiveProduct, inputs: Arrays, _: Arrays) -> Derivative:
    def maps(
        call: Caller, data: Array, ids: Array, scale: Array, first: Array, second: Array
    ) -> LinearMaps:
        def along(tangents: Callable[[Array], tuple[Array, Array]]) -> LinearMap:
            return LinearMap.symmetric(
                lambda x: call(op.EXCLUSIVE_PRODUCT, params, data, ids, scale, *tangents(x))[0]
            )

        def add_tangent(tangent: Array) -> tuple[Array, Array]:
            if second is not None:
                raise UnsupportedError("a segment product has derivatives up to the third order")
            return (tangent, None) if first is None else (first, tangent)

        sums = SegmentSum(call, params.order, data.shape[0], params.num_segments, ids)
        return {
            0: along(add_tangent),
            2: product_jacobian(sums, data, first, second).transposed,
            3: along(lambda tangent: (tangent, second)),
            4: along(lambda tangent: (first, tangent)),
        }

    return Derivative(tuple(inputs), maps)


def _unfused_map(sums: SegmentSum, kind: op.Op, positions: Array) -> LinearMap:
    """Return the map of a sum, a mean or an extremum that has no gather indices or weights."""
    call, order, num_rows, num_segments, ids, *_ = sums

    def apply(data: Array) -> Array:
        if positions is not None:
            return call(op.TAKE, op.Take(order), data, ids, positions)[0]
        params = op.Reduce(kind, order, num_segments, fill=0)
        return call(op.REDUCE, params, data, ids, None, None)[0]

    broadcast = op.Broadcast(order, num_rows, mean=kind == "mean")
    return LinearMap(apply, lambda y: call(op.BROADCAST, broadcast, y, ids, positions, None)[0])


def _skipping_maps(
    sums: SegmentSum, kind: op.Op, data: Array, weights: Array, positions: Array
) -> LinearMaps:
    """Differentiate a reduction that skips NaN, as a plain one of rows with the identity there.

    The mask comes before any product, so neither a tangent nor a cotangent can bring a NaN back.
    """
    call, where, rank = sums.call, sums.call.xp.where, data.ndim
    unfused, gather = sums._replace(row_indices=None), LinearMap.symmetric(lambda x: x)
    if sums.row_indices is not None:
        gather = SegmentSum.unsorted(call, sums.row_indices, sums.data_rows).wrt_data().transposed
    rows = gather.apply(data)
    valid = rows == rows
    if sums.row_indices is not None:
        valid = valid & column(sums.valid_indices()[0] >= 0, rank)
    mask, factors = mask_map(call, valid), None
    if weights is not None:
        expand = _expand_map(call, weights.shape, rows.shape)
        factors = mask.apply(expand.apply(weights))
    if kind == "prod":
        terms = rows if factors is None else mask.apply(rows) * factors
        reduce = product_jacobian(unfused, where(valid, terms, 1))
    else:
        reduce = _unfused_map(unfused, "sum", positions)
    if kind == "mean":
        reduce = reduce.then(divide_map(call, sums.count_valid(data)))
    if factors is None:
        return {0: gather.then(mask).then(reduce)}
    if kind == "count":
        return {3: expand.then(mask).then(reduce)}
    return {
        0: gather.then(mask).then(scale_map(call, factors)).then(mask).then(reduce),
        3: expand.then(mask).then(scale_map(call, mask.apply(rows))).then(mask).then(reduce),
    }


def _expand_map(call: Caller, heads: Sequence[int], rows: Sequence[int]) -> LinearMap:
    """Return the map that repeats each weight along the trailing axes that it lacks."""
    head = rows[len(heads) :]
    return LinearMap(
        lambda x: call.xp.broadcast_to(x.reshape(*heads, *[1] * len(head)), rows),
        lambda x: reshape(x, *heads, prod(head)).sum(-1),
    )


def _extremum_maps(
    sums: SegmentSum, shape: Sequence[int], data: Array, weights: Array, positions: Array
) -> LinearMaps:
    """Differentiate a fused extremum: each output is one element of the data times one weight."""
    call, xp, width = sums.call, sums.call.xp, prod(shape[1:])
    rows = data_rows = call.cast(positions, xp.int64)
    if sums.row_indices is not None:
        data_rows = take_flat(call, rows, (sums.num_rows,)).apply(per_row(sums.row_indices))
        data_rows = call.cast(data_rows, xp.int64)
    found = rows < sums.num_rows
    columns = call.arange(width, positions).reshape(shape[1:])
    take_data = take_flat(call, xp.where(found, data_rows * width + columns, -1), shape)
    if weights is None:
        return {0: take_data}
    heads, head_dim = prod(weights.shape[1:]), prod(shape[weights.ndim :]) or 1
    indices = xp.where(found, rows * heads + xp.floor_divide(columns, head_dim), -1)
    take_weights = take_flat(call, indices, weights.shape)
    return {
        0: take_data.then(scale_map(call, take_weights.apply(weights))),
        3: take_weights.then(scale_map(call, take_data.apply(data))),
    }


def product_jacobian(
    sums: SegmentSum, data: Array, first: Array = None, second: Array = None
) -> LinearMap:
    """Return the Jacobian of a segment product, differentiated along up to two more tangents.

    Its entries are exclusive products. They need no division, so they are correct at zeros.
    """

    def products(scale: Array) -> Array:
        params = op.ExclusiveProduct(sums.order, sums.num_segments)
        return sums.call(op.EXCLUSIVE_PRODUCT, params, data, sums.ids, scale, first, second)[0]

    return LinearMap(lambda tangent: sums.reduce(tangent * products(None)), products)


def _product_maps(sums: SegmentSum, data: Array, weights: Array) -> LinearMaps:
    """Differentiate a product. Gathered or weighted rows are built a few columns at a time."""
    if sums.row_indices is None and weights is None:
        return {0: product_jacobian(sums, data)}
    call, unfused, (ids, row_indices) = sums.call, sums, sums.valid_indices()
    gather = SegmentSum.unsorted(call, row_indices, data.shape[0])  # Its `broadcast` builds rows.
    if sums.row_indices is not None:
        (grouped,) = call(GROUP, Group(sums.num_segments), ids)
        unfused = SegmentSum.unsorted(call, grouped, sums.num_segments)
    heads = () if weights is None else weights.shape[1:]
    head_dim = prod(data.shape[1 + len(heads) :])
    columns = [slice(None)]  # The number of steps cannot depend on JAX's symbolic sizes.
    if not any(map(is_jax_symbol, (head_dim, data.shape[0], sums.num_rows))):
        # The rows that one step builds have about as many elements as `data`.
        step = max(head_dim * data.shape[0] // max(sums.num_rows, 1), 1)
        columns = [slice(start, start + step) for start in range(0, max(head_dim, 1), step)]

    def split(array: Array) -> Iterator[Array]:
        flat = reshape(array, array.shape[0], *heads, head_dim)
        return (flat[..., part] for part in columns)

    def join(parts: Iterator[Array]) -> Array:
        flat = call.xp.concatenate(list(parts), -1)
        return reshape(flat, flat.shape[0], *data.shape[1:])

    def chain_rule(inner: Callable[[Array], LinearMap]) -> Iterator[LinearMap]:
        for part in split(data):
            yield inner(part).then(product_jacobian(unfused, gather.broadcast(part, weights)))

    def wrt_data(x: Array) -> Iterator[tuple[LinearMap, Array]]:
        return zip(chain_rule(lambda _: gather.wrt_data(weights).transposed), split(x), strict=True)

    def wrt_weights() -> Iterator[LinearMap]:
        weights_type = WeightsType(1, dtype_of(weights))
        return chain_rule(lambda part: gather.broadcast_wrt_weights(part, weights_type))

    return {
        0: LinearMap(
            lambda tangent: join(each.apply(part) for each, part in wrt_data(tangent)),
            lambda y: join(each.adjoint(part) for each, part in wrt_data(y)),
        ),
        3: LinearMap(
            lambda tangent: join(each.apply(tangent) for each in wrt_weights()),
            lambda y: sum(map(lambda each, part: each.adjoint(part), wrt_weights(), split(y))),
        ),
    }
