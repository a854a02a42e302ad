"""The function behind the aggregations of `shoal.compat`. It is not public."""

from collections.abc import Collection

from shoal._core.arrays import Array
from shoal._ops.aggregation.op import AGGREGATE, OPS, Aggregate
from shoal._ops.grouping.op import EXPAND_OFFSETS, ExpandOffsets
from shoal._ops.grouping.operands import IdsArgument, presort
from shoal._ops.segment.operands import parse_segments


def blocks_for(ops: Collection[str]) -> tuple[str, ...]:
    """Return the `ops` to pass to `aggregate`, to get at least those of `ops` that it offers."""
    return tuple(op for op in OPS if op in ops or (op == "mean" and "var" in ops))


def aggregate(
    ops: tuple[str, ...],
    data: Array,
    ids: IdsArgument,
    num_segments: int,
    zero_ties: bool,
    deterministic: bool | None,
) -> Array:
    """Reduce floats in several ways, as `op.Aggregate` describes. Ids are sorted at most once."""
    framework, order, num_segments, inputs, spec = parse_segments(data, ids, num_segments)
    if order == "offsets":
        expanded = framework.apply(EXPAND_OFFSETS, ExpandOffsets(spec.shape[0]), inputs[1:], True)
        order, inputs = "sorted", (inputs[0], *expanded)
    deterministic = framework.deterministic(deterministic)
    params = Aggregate(ops, order, num_segments, zero_ties)
    params, inputs = presort(framework, AGGREGATE, params, tuple(inputs), deterministic)
    return framework.apply(AGGREGATE, params, inputs, deterministic)[0]
