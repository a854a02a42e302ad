"""The sharding rules of gather and scatter.

If the target is sharded along the axis, each device handles the indices into its own shard. If the
updates are, each device scatters its own, and the partial tables are combined.
"""

from shoal._core.arrays import Array, Arrays, Spec
from shoal._core.dtypes import counter_dtype, opmath_dtype
from shoal._core.sharding import ROWS, TABLE, Rule, Shards, rule_of
from shoal._ops import combining
from shoal._ops.combining import add, local_indices, merge, select
from shoal._ops.indexing.sharding import around
from shoal._ops.linear import cast_to, dtype_of
from shoal._ops.scatter.op import GATHER, SCATTER, Gather, Scatter
from shoal._ops.segment.op import Op


def _gather(shards: Shards, params: Gather, target: Array, index: Array) -> Arrays:
    (values,) = shards.call(GATHER, params, target, local_indices(shards, index, TABLE))
    return [merge(shards, values, TABLE)]


def _scatter(
    shards: Shards, params: Scatter, target: Array, index: Array, updates: Array
) -> Arrays:
    call, index, own = shards.call, local_indices(shards, index, TABLE), dtype_of(target)
    if not shards.is_split(ROWS):
        return call(SCATTER, params, target, index, updates)
    axis, op, include_self = params

    def scatter(op: Op, start: Array, terms: Array) -> Array:
        return call(SCATTER, Scatter(axis, op), start, index, terms)[0]

    def sum_of(terms: Array) -> Array:
        return add(shards, scatter("sum", call.zeros(target.shape, terms), terms), ROWS)

    def count() -> Array:
        one = cast_to(call, call.zeros((), index), counter_dtype(shards.sizes[ROWS])) + 1
        return sum_of(call.xp.broadcast_to(one, index.shape))

    if op in ("max", "min"):
        nowhere = call.cast(call.zeros((), index), call.xp.bool)
        identity = combining.identity_bits(op, own)
        start = target if include_self else select(call, nowhere, target, identity)
        result, _ = combining.extremum(shards, scatter(op, start, updates), op, ROWS)
        return [select(call, count() > 0, result, target)]
    # PyTorch cannot add unsigned integers, whose sums wrap to the same bits as int64's.
    wide = getattr(call.xp, opmath_dtype(own).name) if own.is_float else call.xp.int64
    sums = sum_of(call.cast(updates, wide))
    result = sums + call.cast(target, wide) if include_self else sums
    if op == "sum" and include_self:
        return [select(call, sums != 0, cast_to(call, result, own), target)]
    counts = count()
    if op == "mean":
        result = result / call.cast(counts + int(include_self), wide)
    return [select(call, counts > 0, cast_to(call, result, own), target)]


@rule_of(GATHER)
def _gather_rule(params: Gather, target: Spec, _: Spec) -> Rule:
    table, rows = (around(each, params.axis, len(target.shape)) for each in (TABLE, ROWS))
    return Rule([table, rows], [rows], _gather)


@rule_of(SCATTER)
def _scatter_rule(params: Scatter, target: Spec, *_: Spec) -> Rule:
    factors = TABLE, None if params.op == "prod" else ROWS
    table, rows = (around(each, params.axis, len(target.shape)) for each in factors)
    return Rule([table, rows, rows], [table], _scatter)
