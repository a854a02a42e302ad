"""The primitives for softmax, logsumexp and variance, and their derivative rules.

They work on each column, and take `ids` as `grouping/op.py` describes. The output of float data has
the same dtype, and `dtype` is None. Integers and bool need a `dtype`, float32 or float64, which is
that of the output. Each element is converted as it is loaded.

With `skip_nan`, which needs float data, an element that is NaN is *missing*. Each column of a
segment is then computed as if it had only its other elements.
"""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from shoal._core.arrays import Array, Spec
from shoal._core.derivative import Derivative, LinearMap, LinearMaps, MapBuilder
from shoal._core.dtypes import DType
from shoal._core.primitive import Caller, Primitive
from shoal._ops.grouping.batching import IDS, ROWS, SEGMENTS, Folding
from shoal._ops.grouping.op import Order
from shoal._ops.linear import divide_map, mask_map, to_opmath, without_overflow
from shoal._ops.segment.linear_maps import SegmentSum
from shoal._ops.segment.op import check_dtypes_match, check_segments

NormalizeOp = Literal["softmax", "log_softmax", "center", "softmax_jvp"]


class Statistic(NamedTuple):
    """Reduces each segment to a statistic: `(data, ids)` to `(output,)`.

    A variance divides by the number of elements minus `correction`. Unless that is positive, "var"
    and "std" give the bits `fill`, with or without `skip_nan`. Otherwise they are NaN if the column
    holds an infinity. A logsumexp is -inf if every element is -inf, inf if one is inf, and `fill`
    if there is none. Without `skip_nan`, NaN propagates.
    """

    op: Literal["logsumexp", "var", "std"]
    order: Order
    num_segments: int
    fill: int = 0
    correction: int = 0
    dtype: DType | None = None
    skip_nan: bool = False


class Normalize(NamedTuple):
    """Normalizes each row within its segment: `(data, ids, weights)` to `(rows,)`.

    - "softmax", "log_softmax": -inf maps to 0 and to -inf, even if the whole segment is -inf. Rows
      of inf share the probability equally. A NaN makes the segment's whole column NaN.
    - "center": `x - mean(x)`.
    - "softmax_jvp": `w * (x - sum(w * x))`. Only this takes `weights`, in the shape of `data`.

    A skipped row gets 0, even if it holds NaN. A missing element of any other row gets NaN.
    "softmax_jvp" takes no `skip_nan`, and only the two softmaxes take a `dtype`. A segment's
    statistics are never rounded to the dtype of `data`.
    """

    op: NormalizeOp
    order: Order
    num_segments: int
    dtype: DType | None = None
    skip_nan: bool = False


def _infer_statistic(params: Statistic, data: Spec, ids: Spec) -> tuple[Spec]:
    check_segments(params, data, ids)
    return (Spec((params.num_segments, *data.shape[1:]), params.dtype or data.dtype),)


def _infer_normalize(params: Normalize, data: Spec, ids: Spec, weights: Spec | None) -> tuple[Spec]:
    check_segments(params, data, ids)
    check_dtypes_match(data, weights)
    return (Spec(data.shape, params.dtype or data.dtype),)


def _is_linear(params: Statistic | Normalize) -> bool:
    return params.op in ("center", "softmax_jvp") and not params.skip_nan


STATISTIC = Primitive("segment_statistic", _infer_statistic, (1, None), 1, is_linear=_is_linear)
NORMALIZE = Primitive("segment_normalize", _infer_normalize, (1, None, 1), 1, is_linear=_is_linear)
STATISTIC.fold = Folding((ROWS, IDS), (SEGMENTS,))
NORMALIZE.fold = Folding((ROWS, IDS, ROWS), (ROWS,))


@STATISTIC.define_derivative
def _statistic(params: Statistic, inputs: Sequence[Array], outputs: Sequence[Array]) -> Derivative:
    def maps(call: Caller, data: Array, ids: Array, std: Array) -> LinearMaps:
        sums = SegmentSum(call, params.order, data.shape[0], params.num_segments, ids)
        op: NormalizeOp = "softmax" if params.op == "logsumexp" else "center"
        factors = _normalized(sums, op, data, skip_nan=params.skip_nan)
        if params.skip_nan:
            mask = mask_map(call, data == data)
            weighted = mask.then(sums.wrt_data(mask.apply(factors)))
        else:
            weighted = sums.wrt_data(factors)
        if params.op == "logsumexp":
            return {0: weighted}
        counts = sums.count_valid(data) if params.skip_nan else sums.counts(data.ndim)
        freedom = to_opmath(call, counts, data) - params.correction
        if std is None:
            return {0: weighted.then(divide_map(call, freedom / 2))}
        if params.fill:
            std = call.xp.where(freedom > 0, std, 0)
        # Divide twice, because the product of the two divisors could overflow.
        return {0: weighted.then(divide_map(call, freedom)).then(divide_map(call, std))}

    rule = maps if params.op == "logsumexp" else without_overflow(maps, inputs, outputs[0])
    return Derivative((*inputs, outputs[0] if params.op == "std" else None), rule)


@NORMALIZE.define_derivative
def _normalize(params: Normalize, inputs: Sequence[Array], outputs: Sequence[Array]) -> Derivative:
    (data, ids, weights), op, num_rows = inputs, params.op, inputs[0].shape[0]

    def maps(call: Caller, ids: Array, *saved: Array) -> LinearMaps:
        sums = SegmentSum(call, params.order, num_rows, params.num_segments, ids)
        if op == "center":
            return {0: LinearMap.symmetric(lambda x: _normalized(sums, op, x))}
        if op == "log_softmax":
            return {0: _minus_sum(sums, call.xp.exp(saved[0]), None, lambda x: x)}
        softmax = saved[0]
        linear = {0: LinearMap.symmetric(lambda x: _normalized(sums, "softmax_jvp", x, softmax))}
        if op == "softmax_jvp":
            data = saved[1]
            linear[2] = _minus_sum(
                sums,
                data,
                softmax,
                lambda x: x * (data - sums.broadcast(sums.reduce(data, softmax))),
            )
        return linear

    def skipping_maps(call: Caller, ids: Array, marked: Array) -> LinearMaps:
        """`marked` is NaN at the missing elements. It is the output of a softmax, or the data."""
        valid = marked == marked
        mask, absent = mask_map(call, valid), -math.inf if op == "log_softmax" else 0
        if op == "center":
            sums = SegmentSum(call, params.order, num_rows, params.num_segments, ids)
            mean = sums.wrt_data().then(divide_map(call, sums.count_valid(marked)))
            inner = LinearMap.symmetric(
                lambda x: sums.zero_skipped(x) - sums.broadcast(mean.apply(x))
            )
        else:
            inner = maps(call, ids, call.xp.where(valid, marked, absent))[0]
        return {0: mask.then(inner).then(mask)}

    saved = {"center": (data,) * params.skip_nan, "softmax_jvp": (weights, data)}.get(op, outputs)
    rule: MapBuilder = skipping_maps if params.skip_nan else maps
    if op == "log_softmax" or (op == "center" and params.skip_nan):
        rule = without_overflow(rule, inputs, data)
    return Derivative((ids, *saved), rule)


def _normalized(
    sums: SegmentSum, op: NormalizeOp, data: Array, weights: Array = None, skip_nan: bool = False
) -> Array:
    params = Normalize(op, sums.order, sums.num_segments, skip_nan=skip_nan)
    return sums.call(NORMALIZE, params, data, sums.ids, weights)[0]


def _minus_sum(
    sums: SegmentSum, inner: Array, outer: Array, scale: Callable[[Array], Array]
) -> LinearMap:
    """Return the map `x -> scale(x) - outer * sum(inner * x)`. A factor of None stands for 1.

    JAX transposes the JVP, in which a subtraction would cost a negation of every row.
    """
    return LinearMap(
        lambda x: sums.zero_skipped(scale(x)) + sums.broadcast(-sums.reduce(x, inner), outer),
        lambda x: sums.zero_skipped(scale(x)) - sums.broadcast(sums.reduce(x, outer), inner),
    )
