"""The gather and scatter primitives: static parameters, checks and derivatives.

The *target* is the array that is indexed: the source of a gather, or the destination of a scatter.
`index` has any integer dtype and the target's rank, and is no longer than the target on any axis
but `axis`. Each slice of `index` along `axis` indexes the matching slice of the target, and an
index that is out of range is skipped. Kernels call the operand that has the shape of `index` the
*values*: a scatter's updates, or a gather's output. All operands may be strided.

`axis` is negative, so that it stays right when `vmap` adds an axis in front.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from shoal._core.arrays import Array, Spec, Strides, noncontiguous_strides
from shoal._core.derivative import Derivative, LinearMap, LinearMaps
from shoal._core.dtypes import INT32_MAX, check_integer
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.primitive import Caller, Primitive
from shoal._core.symbolic import expect_at_most, same_shape
from shoal._ops.linear import (
    column,
    divide_map,
    mask_map,
    reshape,
    reshape_map,
    scale_map,
    without_overflow,
)
from shoal._ops.segment.derivatives import product_jacobian
from shoal._ops.segment.linear_maps import SegmentSum
from shoal._ops.segment.op import Op, is_linear


class Gather(NamedTuple):
    """Maps `(target, index)` to `(values,)`, which has `strides`. A skipped index reads 0."""

    axis: int
    strides: Strides | None = None


class Scatter(NamedTuple):
    """Maps `(target, index, updates)` to `(target,)`, in place. `updates` has the shape of `index`.

    Each indexed element becomes the reduction of its own value, if `include_self`, and then of its
    updates. Other elements keep their bits. As in `Reduce`, the terms may be reassociated.
    """

    axis: int
    op: Op = "sum"
    include_self: bool = True


def drop_axis(values: tuple[int, ...], axis: int) -> tuple[int, ...]:
    """Return a shape or strides without the entry for `axis`."""
    return values[:axis] + values[axis:][1:]


def move_axis(array: Spec, axis: int, to: int) -> Spec:
    """Return the view that has `axis` at the position `to`."""
    order = list(drop_axis(tuple(range(len(array.shape))), axis))
    order.insert(to % len(array.shape), axis)
    shape, steps = (tuple(each[at] for at in order) for each in (array.shape, array.full_strides))
    return Spec(shape, array.dtype, noncontiguous_strides(shape, steps))


def is_broadcast(target: Spec, index: Spec, axis: int) -> bool:
    """Return whether all slices of the target share one slice of `index`, like segment ids."""
    others = drop_axis(index.shape, axis)
    steps = zip(others, drop_axis(index.full_strides, axis), strict=True)
    return others == drop_axis(target.shape, axis) and all(n == 1 or not step for n, step in steps)


def _check_index(axis: int, target: Spec, index: Spec) -> None:
    check_integer(index.dtype, "index")
    sizes, most = drop_axis(index.shape, axis), drop_axis(target.shape, axis)
    if len(index.shape) != len(target.shape) or not all(map(expect_at_most, sizes, most)):
        raise InvalidProblemError(
            f"index has shape {index.shape}, and input {target.shape}; it must have as many axes, "
            f"and be no longer on any but axis {axis + len(target.shape)}"
        )


def _infer_gather(params: Gather, target: Spec, index: Spec) -> tuple[Spec, ...]:
    _check_index(params.axis, target, index)
    return (Spec(index.shape, target.dtype, params.strides),)


def _infer_scatter(params: Scatter, target: Spec, index: Spec, updates: Spec) -> tuple[Spec, ...]:
    _check_index(params.axis, target, index)
    if not same_shape(index.shape, updates.shape):
        raise InvalidProblemError(
            f"index has shape {index.shape}, and updates {updates.shape}; they must be the same, "
            "for which index may be a broadcast view"
        )
    if updates.dtype is not target.dtype:
        raise UnsupportedError(
            f"updates has type {updates.dtype}; it must have that of input, {target.dtype}"
        )
    return (target,)


GATHER = Primitive(
    "gather", infer=_infer_gather, batch_axes=(0, 0), output_batch_axis=0, strided=True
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


class _Indexer(NamedTuple):
    """Gathers from, and scatters to, arrays of `shape` with one `index`."""

    call: Caller
    axis: int
    index: Array
    shape: Sequence[int]

    def gather(self, target: Array) -> Array:
        return self.call(GATHER, Gather(self.axis), target, self.index)[0]

    def scatter(self, op: Op, start: int, updates: Array) -> Array:
        """Scatter into a new array that is filled with `start`."""
        target = self.call.xp.broadcast_to(self.call.zeros((), updates) + start, self.shape)
        return self.call(SCATTER, Scatter(self.axis, op), target, self.index, updates)[0]

    @property
    def add_map(self) -> LinearMap:
        """The linear map that scatter-adds updates to zeros. Its transpose is the gather."""
        return LinearMap(lambda updates: self.scatter("sum", 0, updates), self.gather)

    def positions(self) -> Array:
        """Return the position along the axis of each element of `index`."""
        xp, length = self.call.xp, self.index.shape[self.axis]
        positions = column(self.call.arange(length, self.index), -self.axis)
        fits = expect_at_most(length, INT32_MAX - 1)
        return self.call.cast(positions, xp.int32 if fits else xp.int64)

    def counts(self) -> Array:
        """Return the number of updates of each element of the target."""
        ones = self.call.xp.ones_like(self.positions())
        return self.scatter("sum", 0, self.call.xp.broadcast_to(ones, self.index.shape))


@GATHER.define_derivative
def _gather_derivative(params: Gather, inputs: Sequence[Array], _: Sequence[Array]) -> Derivative:
    shape = inputs[0].shape
    return Derivative(
        (inputs[1],),
        lambda call, index: {0: _Indexer(call, params.axis, index, shape).add_map.transposed},
    )


@SCATTER.define_derivative
def _scatter_derivative(
    params: Scatter, inputs: Sequence[Array], outputs: Sequence[Array]
) -> Derivative:
    (target, index, updates), (axis, op, include_self), shape = inputs, params, inputs[0].shape

    def maps(call: Caller, index: Array, *saved: Array) -> LinearMaps:
        indexer = _Indexer(call, axis, index, shape)
        if op in ("max", "min"):
            return _extremum_maps(indexer, include_self, *saved)
        if op == "prod":
            return _product_maps(indexer, include_self, *saved)
        # The product makes a copy, so that the tangent of the output does not alias the input's.
        own = LinearMap(lambda tangent: tangent * 1, lambda cotangent: cotangent)
        if op == "sum" and include_self:
            return {0: own, 2: indexer.add_map}
        counts = indexer.counts()
        if not include_self:
            own = mask_map(call, counts == 0)
        if op == "sum":
            return {0: own, 2: indexer.add_map}
        averaging = divide_map(call, counts + (1 if include_self else counts == 0))
        return {0: own.then(averaging), 2: indexer.add_map.then(averaging)}

    needed = {"sum": (), "mean": (), "prod": (target, updates)}
    saved = needed.get(op, (target, updates, outputs[0]))
    return Derivative(
        (index, *saved), without_overflow(maps, inputs, target) if op == "mean" else maps
    )


def _extremum_maps(
    indexer: _Indexer, include_self: bool, target: Array, updates: Array, result: Array
) -> LinearMaps:
    """Differentiate by the first term that equals the result. The target's own value is first."""

    def attains(values: Array, extremum: Array) -> Array:
        return (values == extremum) | indexer.call.xp.isnan(values)

    call, length = indexer.call, updates.shape[indexer.axis]
    attained = attains(updates, indexer.gather(result))
    first = indexer.scatter("min", length, call.xp.where(attained, indexer.positions(), length))
    own = attains(target, result) if include_self else first == length
    wins = indexer.gather(call.xp.where(own, length, first)) == indexer.positions()
    return {0: mask_map(call, own), 2: mask_map(call, wins).then(indexer.add_map)}


def _product_maps(
    indexer: _Indexer, include_self: bool, target: Array, updates: Array
) -> LinearMaps:
    """Differentiate a segment product, with one segment for each element of the target."""
    call, num_segments, size = indexer.call, prod(indexer.shape), prod(updates.shape)
    ids = indexer.gather(call.arange(num_segments, target).reshape(indexer.shape) + 1) - 1
    segments = SegmentSum.unsorted(call, reshape(ids, size), num_segments)
    products = product_jacobian(segments, reshape(updates, size))
    flatten = reshape_map(updates.shape, (size,))
    others = flatten.then(products).then(reshape_map((num_segments,), indexer.shape))
    untouched = indexer.counts() == 0
    if not include_self:
        return {0: mask_map(call, untouched), 2: others}
    own = scale_map(call, indexer.scatter("prod", 1, updates))
    return {0: own, 2: others.then(scale_map(call, call.xp.where(untouched, 0, target)))}
