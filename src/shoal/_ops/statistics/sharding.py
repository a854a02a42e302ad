"""The sharding rules of softmax, logsumexp and variance.

With sharded rows, each first finds the maximum of every segment over all the devices, and then
sums the rows' terms relative to that.
"""

import math
from typing import Any

from shoal._core.arrays import Array, Arrays, Spec
from shoal._core.dtypes import FLOAT64, opmath_dtype
from shoal._core.sharding import ROWS, Rule, Shards, rule_of
from shoal._ops.combining import identity_bits, power_of_two, select
from shoal._ops.grouping.sharding import id_labels, local_ids
from shoal._ops.linear import cast_to, column, dtype_of
from shoal._ops.segment.linear_maps import SegmentSum
from shoal._ops.segment.op import Op, Reduce
from shoal._ops.segment.sharding import count_elements, reduce_rows
from shoal._ops.statistics.op import NORMALIZE, STATISTIC, Normalize, Statistic


class _Rows:
    """One device's rows `x`, in at least 32 bits, and their reductions over all the devices."""

    def __init__(self, shards: Shards, params: Any, data: Array, ids: Array) -> None:
        params, self._ids = local_ids(shards, params, ids)
        self._shards, self._xp = shards, shards.call.xp
        self._sum = Reduce("sum", params.order, params.num_segments, 0, skip_nan=params.skip_nan)
        self.dtype = params.dtype or dtype_of(data)
        # float32 would lose the differences between large integers, such as timestamps.
        wide = opmath_dtype(self.dtype) if dtype_of(data).is_float else FLOAT64
        self.x = cast_to(shards.call, data, wide)
        sizes = data.shape[0], params.num_segments
        self.local = SegmentSum(shards.call, params.order, *sizes, self._ids)

    def sum(self, terms: Array) -> Array:
        """Sum the terms of the valid elements. A NaN among those propagates."""
        if self._sum.skip_nan:
            terms = self._xp.where(self.x == self.x, terms, 0)
        return reduce_rows(self._shards, self._sum._replace(skip_nan=False), terms, self._ids)[0]

    def counts(self) -> Array:
        counts = count_elements(self._shards, self._sum, self.x, self._ids)
        return self._shards.call.cast(column(counts, self.x.ndim), self.x.dtype)

    def _extrema(self, op: Op) -> Array:
        params = self._sum._replace(op=op, fill=identity_bits(op, dtype_of(self.x)))
        return reduce_rows(self._shards, params, self.x, self._ids)[0]

    def shifted(self) -> tuple[Array, Array]:
        """Return each segment's maximum, and each row minus that. Infinities give 0 or -inf."""
        x, where, greatest = self.x, self._xp.where, self._extrema("max")
        own = self.local.broadcast(greatest)
        return greatest, where(x == -math.inf, x, where(x == own, 0, x - own))

    def centered(self, counts: Array) -> tuple[Array, Array]:
        """Return each row minus its segment's mean, and each segment's unit for those.

        The unit is near the segment's magnitude, so no sum or square overflows or underflows.
        Subtracting the maximum first keeps the mean from cancelling.
        """
        xp, broadcast, greatest = self._xp, self.local.broadcast, self._extrema("max")
        units = power_of_two(self._shards.call, xp.maximum(greatest, -self._extrema("min")))
        x = self.x * broadcast(1 / units) - broadcast(greatest / units)
        return x - broadcast(self.sum(x) / xp.clip(counts, 1)), units


def _statistic(shards: Shards, params: Statistic, data: Array, ids: Array) -> Arrays:
    call, xp, rows = shards.call, shards.call.xp, _Rows(shards, params, data, ids)
    counts = rows.counts()
    if params.op == "logsumexp":
        greatest, shifted = rows.shifted()
        result, freedom = greatest + xp.log(rows.sum(xp.exp(shifted))), counts
    else:
        (centered, units), freedom = rows.centered(counts), counts - params.correction
        result = rows.sum(centered * centered) / xp.clip(freedom, 1)
        result = xp.sqrt(result) * units if params.op == "std" else result * units * units
    return [select(call, freedom > 0, cast_to(call, result, rows.dtype), params.fill)]


def _normalize(
    shards: Shards, params: Normalize, data: Array, ids: Array, weights: Array
) -> Arrays:
    call, xp, rows = shards.call, shards.call.xp, _Rows(shards, params, data, ids)
    broadcast = rows.local.broadcast
    if params.op == "center":
        centered, units = rows.centered(rows.counts())
        result = centered * broadcast(units)
    elif params.op == "softmax_jvp":
        weights = call.cast(weights, rows.x.dtype)
        result = weights * (rows.x - broadcast(rows.sum(weights * rows.x)))
    else:
        _, shifted = rows.shifted()
        terms = xp.exp(shifted)
        totals = xp.clip(rows.sum(terms), 1)  # A total is below 1 only if every row is -inf.
        is_log = params.op == "log_softmax"
        result = shifted - broadcast(xp.log(totals)) if is_log else terms / broadcast(totals)
    return [cast_to(call, rows.local.zero_skipped(result), rows.dtype)]


@rule_of(STATISTIC)
def _statistic_rule(params: Statistic, _: Spec, ids: Spec) -> Rule:
    return Rule([(ROWS, ...), id_labels(ids, params.order)], [(None, ...)], _statistic)


@rule_of(NORMALIZE)
def _normalize_rule(params: Normalize, _: Spec, ids: Spec, __: Spec | None) -> Rule:
    rows = ROWS, ...
    return Rule([rows, id_labels(ids, params.order), rows], [rows], _normalize)
