"""The primitives that reduce segments in several ways at once, and their derivative rules.

They take floats, and `ids` in any form of `grouping/op.py` but offsets. Unlike in `Reduce`, rows
that tie for a maximum or a minimum share its gradient evenly, as in PyTorch's `scatter_reduce`.
"""

from collections.abc import Sequence
from typing import NamedTuple

from shoal._core.arrays import Array, Spec
from shoal._core.derivative import Derivative, LinearMap, LinearMaps
from shoal._core.primitive import Caller, Primitive
from shoal._ops.grouping.batching import IDS, ROWS, SEGMENTS, Folding, Items, Role
from shoal._ops.grouping.op import Order
from shoal._ops.linear import column, merge_items
from shoal._ops.segment.linear_maps import SegmentSum
from shoal._ops.segment.op import BROADCAST, Broadcast, check_dtypes_match, check_segments
from shoal._ops.statistics.op import NORMALIZE, Normalize

OPS = "sum", "mean", "var", "max", "min"


class Aggregate(NamedTuple):
    """The parameters of both primitives.

    `AGGREGATE` maps `(data, ids)` to `(results,)`, of shape `[len(ops) * S, ...]`. That holds one
    block of S rows for each of `ops`, which are distinct members of `OPS`. "var" needs "mean". An
    empty segment gets 0. `with_copy` adds a second output with the same values.

    `SPREAD` is its VJP. It maps `(cotangent, ids, data, results)` to `(rows,)`.

    With `zero_ties`, an extremum of 0 counts one more tie, whose share of the gradient is lost.
    PyTorch does that when it reduces into zeros, even if it does not include them.
    """

    ops: tuple[str, ...]
    order: Order
    num_segments: int
    zero_ties: bool = False
    with_copy: bool = False

    def starts(self, width: int) -> dict[str, int]:
        """Return the first element of the block of each of `OPS`, or -1 if it has none."""
        size = self.num_segments * width
        return {op: self.ops.index(op) * size if op in self.ops else -1 for op in OPS}


def _infer_aggregate(params: Aggregate, data: Spec, ids: Spec) -> tuple[Spec, ...]:
    check_segments(params, data, ids)
    results = Spec((len(params.ops) * params.num_segments, *data.shape[1:]), data.dtype)
    return (results, results) if params.with_copy else (results,)


def _infer_spread(_: Aggregate, cotangent: Spec, ids: Spec, *rest: Spec) -> tuple[Spec]:
    check_dtypes_match(cotangent, *rest)
    return (rest[0],)


def _blocks(params: Aggregate) -> Role:
    """Return the role in a `vmap` of an array that has a block of segments for each of `ops`."""
    role, count = SEGMENTS.on_second_axis(), len(params.ops)

    def fold(items: Items, stack: Array) -> Array:
        shape = items.size, count, items.num_segments, *stack.shape[2:]
        return merge_items(role.fold(items, stack.reshape(shape)))

    def unfold(items: Items, results: Array) -> Array:
        columns = results.shape[1:]
        blocks = role.unfold(items, results.reshape(count, items.all_segments, *columns))
        return blocks.reshape(items.size, count * items.num_segments, *columns)

    return Role("blocks", fold, unfold)


AGGREGATE = Primitive(
    "segment_aggregate",
    _infer_aggregate,
    (1, None),
    1,
    # A lone result goes straight to the caller, who may change it in place before the gradient.
    params_for_grad=lambda params, *_: params._replace(with_copy=len(params.ops) == 1),
    is_linear=lambda params: False,
)
SPREAD = Primitive("segment_spread", _infer_spread, (1, None, 1, 1), 1)
AGGREGATE.fold = Folding((ROWS, IDS), lambda params: [_blocks(params)] * 2)
SPREAD.fold = Folding(lambda params: (_blocks(params), IDS, ROWS, _blocks(params)), (ROWS,))


def _jacobian(
    call: Caller, params: Aggregate, ids: Array, data: Array, results: Array
) -> LinearMap:
    def spread(cotangent: Array) -> Array:
        return call(SPREAD, params._replace(with_copy=False), cotangent, ids, data, results)[0]

    def jvp(tangent: Array) -> Array:
        """Each result depends on one column of one segment, so spreading ones finds its slopes."""
        size, zeros = params.num_segments, call.zeros(results.shape, results)
        sums = SegmentSum(call, params.order, data.shape[0], size, ids)
        rows = column(call.arange(results.shape[0], ids), results.ndim)
        blocks = ((rows >= k * size) & (rows < (k + 1) * size) for k in range(len(params.ops)))
        return call.xp.concatenate([sums.reduce(tangent, spread(zeros + x)) for x in blocks])

    return LinearMap(jvp, spread)


@AGGREGATE.define_derivative
def _aggregate(params: Aggregate, inputs: Sequence[Array], outputs: Sequence[Array]) -> Derivative:
    saved = inputs[1], inputs[0], outputs[-1]
    return Derivative(saved, lambda call, *saved: {0: _jacobian(call, params, *saved)})


@SPREAD.define_derivative
def _spread(params: Aggregate, inputs: Sequence[Array], _: Sequence[Array]) -> Derivative:
    """The map for `data` includes its effect through `results`, which therefore have none."""

    def maps(call: Caller, cotangent: Array, ids: Array, data: Array, results: Array) -> LinearMaps:
        linear = {0: _jacobian(call, params, ids, data, results).transposed}
        linear[2] = LinearMap.symmetric(lambda x: call.zeros(x.shape, x))
        if "var" in params.ops:
            order, size, start = params.order, params.num_segments, params.starts(1)["var"]
            share = Broadcast(order, data.shape[0], mean=True)
            (slopes,) = call(BROADCAST, share, 2 * cotangent[start : start + size], ids, None, None)
            center = Normalize("center", order, size)
            linear[2] = LinearMap.symmetric(
                lambda x: slopes * call(NORMALIZE, center, x, ids, None)[0]
            )
        return linear

    return Derivative(tuple(inputs), maps)
