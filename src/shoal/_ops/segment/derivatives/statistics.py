"""The derivatives of softmax, logsumexp and variance."""

from collections.abc import Sequence

from shoal._core.arrays import Array
from shoal._core.derivative import Derivative, LinearMap, LinearMaps
from shoal._core.primitive import Caller
from shoal._ops.linear import divide_map, to_opmath, without_overflow
from shoal._ops.segment.derivatives.sums import Sums
from shoal._ops.segment.op import NORMALISE, SUMMARISE, Normalisation, Normalise, Summarise


def _normalise(sums: Sums, op: Normalisation, data: Array, weights: Array = None) -> Array:
    params = Normalise(op, sums.order, sums.segments)
    return sums.call(NORMALISE, params, data, sums.ids, weights)[0]


@SUMMARISE.define_derivative
def of_summarise(
    params: Summarise, inputs: Sequence[Array], outputs: Sequence[Array]
) -> Derivative:
    def maps(call: Caller, data: Array, ids: Array, deviation: Array) -> LinearMaps:
        sums = Sums(call, params.order, data.shape[0], params.num_segments, ids)
        if params.op == "logsumexp":
            return {0: sums.by_data(_normalise(sums, "softmax", data))}
        freedom = to_opmath(call, sums.sizes(data.ndim), data) - params.correction
        centred = sums.by_data(_normalise(sums, "centre", data))
        if deviation is None:
            return {0: centred.then(divide_map(call, freedom / 2))}
        # The product of the two divisors could overflow.
        return {0: centred.then(divide_map(call, freedom)).then(divide_map(call, deviation))}

    rule = maps if params.op == "logsumexp" else without_overflow(maps, inputs, outputs[0])
    return Derivative((*inputs, outputs[0] if params.op == "std" else None), rule)


@NORMALISE.define_derivative
def of_normalise(
    params: Normalise, inputs: Sequence[Array], outputs: Sequence[Array]
) -> Derivative:
    (data, ids, weights), op, rows = inputs, params.op, inputs[0].shape[0]

    def maps(call: Caller, ids: Array, *saved: Array) -> LinearMaps:
        sums = Sums(call, params.order, rows, params.num_segments, ids)
        if op == "centre":
            return {0: LinearMap.symmetric(lambda change: _normalise(sums, op, change))}
        if op == "log_softmax":
            return {0: _less_sum(sums, call.xp.exp(saved[0]), None)}
        shares = saved[0]
        linear = {0: LinearMap.symmetric(lambda x: _normalise(sums, "softmax_change", x, shares))}
        if op == "softmax_change":
            linear[2] = _by_shares(sums, *saved)
        return linear

    saved = {"centre": (), "softmax_change": (weights, data)}.get(op, outputs)
    return Derivative(
        (ids, *saved), without_overflow(maps, inputs, data) if op == "log_softmax" else maps
    )


def _less_sum(sums: Sums, inner: Array, outer: Array, scale: Array = None) -> LinearMap:
    """x to `scale * x - outer * sum(inner * x)`, where a factor of None is 1."""

    def applied(x: Array, inner: Array, outer: Array) -> Array:
        own = sums.kept(x if scale is None else scale * x)
        return own - sums.spread(sums.reduce(x, inner), outer)

    return LinearMap(lambda x: applied(x, inner, outer), lambda x: applied(x, outer, inner))


def _by_shares(sums: Sums, shares: Array, data: Array) -> LinearMap:
    return _less_sum(sums, data, shares, data - sums.spread(sums.reduce(data, shares)))
