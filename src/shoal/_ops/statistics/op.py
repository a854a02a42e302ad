"""x"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from shoal._core.arrays import Array, Spec
from shoal._core.derivative import Derivative, LinearMap, LinearMaps
from shoal._core.primitive import Caller, Primitive
from shoal._ops.grouping.op import (
    Order,
)
from shoal._ops.linear import divide_map, to_opmath, without_overflow
from shoal._ops.segment.linear_maps import SegmentSum
from shoal._ops.segment.op import (
    check_alike,
    check_segments,
    is_linear,
)

StatisticOp = Literal["logsumexp", "var", "std"]


NormalizeOp = Literal["softmax", "log_softmax", "center", "softmax_jvp"]


class Statistic(NamedTuple):
    """`(data, ids)` to `(table,)`: a statistic of floats. An empty logsumexp gets the bits `fill`.

    A variance divides by the size of the segment less `correction`, and is 0 unless that is
    positive. Otherwise it is NaN if the segment holds an infinity. A logsumexp is -inf if every
    row is, and inf if one is. A NaN makes either NaN.
    """

    op: StatisticOp
    order: Order
    num_segments: int
    fill: int = 0
    correction: int = 0


class Normalize(NamedTuple):
    """`(data, ids, weights)` to `(rows,)`: each float against its segment; 0 if it is dropped.

    - "softmax", "log_softmax": -inf gives 0 and -inf, even if the whole segment is -inf. Rows of
      inf share the segment equally. A NaN makes the segment's column NaN.
    - "center": x - mean(x).
    - "softmax_jvp": w * (x - sum(w * x)). Only this takes `weights`, in the shape of `data`.

    What is known of a segment is never rounded to the type of `data`.
    """

    op: NormalizeOp
    order: Order
    num_segments: int


def infer_statistic(params: Statistic, data: Spec, ids: Spec) -> tuple[Spec, ...]:
    check_segments(params, data, ids)
    return (Spec((params.num_segments, *data.shape[1:]), data.dtype),)


def infer_normalize(
    params: Normalize, data: Spec, ids: Spec, weights: Spec | None
) -> tuple[Spec, ...]:
    check_segments(params, data, ids)
    check_alike(data, weights)
    return (data,)


STATISTIC = Primitive("segment_statistic", infer_statistic, (1, None), 1, is_linear=is_linear)


NORMALIZE = Primitive("segment_normalize", infer_normalize, (1, None, 1), 1, is_linear=is_linear)


def _normalise(sums: SegmentSum, op: NormalizeOp, data: Array, weights: Array = None) -> Array:
    params = Normalize(op, sums.order, sums.segments)
    return sums.call(NORMALIZE, params, data, sums.ids, weights)[0]


@STATISTIC.define_derivative
def of_summarise(
    params: Statistic, inputs: Sequence[Array], outputs: Sequence[Array]
) -> Derivative:
    def maps(call: Caller, data: Array, ids: Array, deviation: Array) -> LinearMaps:
        sums = SegmentSum(call, params.order, data.shape[0], params.num_segments, ids)
        if params.op == "logsumexp":
            return {0: sums.by_data(_normalise(sums, "softmax", data))}
        freedom = to_opmath(call, sums.sizes(data.ndim), data) - params.correction
        centred = sums.by_data(_normalise(sums, "center", data))
        if deviation is None:
            return {0: centred.then(divide_map(call, freedom / 2))}
        # The product of the two divisors could overflow.
        return {0: centred.then(divide_map(call, freedom)).then(divide_map(call, deviation))}

    rule = maps if params.op == "logsumexp" else without_overflow(maps, inputs, outputs[0])
    return Derivative((*inputs, outputs[0] if params.op == "std" else None), rule)


@NORMALIZE.define_derivative
def of_normalise(
    params: Normalize, inputs: Sequence[Array], outputs: Sequence[Array]
) -> Derivative:
    (data, ids, weights), op, rows = inputs, params.op, inputs[0].shape[0]

    def maps(call: Caller, ids: Array, *saved: Array) -> LinearMaps:
        sums = SegmentSum(call, params.order, rows, params.num_segments, ids)
        if op == "center":
            return {0: LinearMap.symmetric(lambda change: _normalise(sums, op, change))}
        if op == "log_softmax":
            return {0: _less_sum(sums, call.xp.exp(saved[0]), None)}
        shares = saved[0]
        linear = {0: LinearMap.symmetric(lambda x: _normalise(sums, "softmax_jvp", x, shares))}
        if op == "softmax_jvp":
            linear[2] = _by_shares(sums, *saved)
        return linear

    saved = {"center": (), "softmax_jvp": (weights, data)}.get(op, outputs)
    return Derivative(
        (ids, *saved), without_overflow(maps, inputs, data) if op == "log_softmax" else maps
    )


def _less_sum(sums: SegmentSum, inner: Array, outer: Array, scale: Array = None) -> LinearMap:
    """x to `scale * x - outer * sum(inner * x)`, where a factor of None is 1."""

    def applied(x: Array, inner: Array, outer: Array) -> Array:
        own = sums.kept(x if scale is None else scale * x)
        return own - sums.spread(sums.reduce(x, inner), outer)

    return LinearMap(lambda x: applied(x, inner, outer), lambda x: applied(x, outer, inner))


def _by_shares(sums: SegmentSum, shares: Array, data: Array) -> LinearMap:
    return _less_sum(sums, data, shares, data - sums.spread(sums.reduce(data, shares)))
