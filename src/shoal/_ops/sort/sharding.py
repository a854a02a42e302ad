"""The sharding rule of sorting. A selection merges the devices' own candidates."""

from shoal._core.arrays import Array, Arrays, Spec
from shoal._core.sharding import ROWS, WHOLE, Rule, Shards, rule_of
from shoal._ops.combining import global_indices
from shoal._ops.indexing.op import TAKE, Take
from shoal._ops.sort.op import SORT, Sort


def _select(shards: Shards, params: Sort, x: Array) -> Arrays:
    """The candidates are joined in the order of the shards, so their stable sort is stable too."""
    call, k = shards.call, params.k or 0
    counts, count = [min(k, each) for each in shards.lengths(ROWS)], min(k, x.shape[-1])
    values, indices = call(SORT, params._replace(values=True, k=count, kth_only=False), x)

    def joined(own: Array) -> Array:
        padding = call.zeros((*own.shape[:-1], max(counts) - count), own)
        stack = shards.all_gather(call.xp.concatenate([own, padding], -1), ROWS)
        return call.xp.concatenate([stack[at, ..., :n] for at, n in enumerate(counts)], -1)

    *selected, places = call(SORT, params, joined(values))
    return [*selected, *call(TAKE, Take(), joined(global_indices(shards, indices, ROWS)), places)]


@rule_of(SORT)
def _rule(params: Sort, x: Spec) -> Rule:
    if params.k is None:
        return Rule([(..., WHOLE)], [(..., WHOLE)] * 2)
    return Rule([(..., ROWS)], [(..., None)] * 2, _select)
