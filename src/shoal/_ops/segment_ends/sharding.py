"""The sharding rules of finding ends. Each device finds its own, and the outermost one wins."""

from shoal._core.arrays import Array, Arrays, Spec
from shoal._core.sharding import ROWS, Rule, Shards, rule_of
from shoal._ops.grouping.sharding import id_labels, local_ids
from shoal._ops.linear import cast_to
from shoal._ops.segment_ends.op import FIND_ENDS, FIND_VALID_ENDS, FindEnds


def _find(shards: Shards, params: FindEnds, *inputs: Array) -> Arrays:
    (*data, ids), call, where = inputs, shards.call, shards.call.xp.where
    local, ids = local_ids(shards, params, ids)
    (rows,) = call(FIND_VALID_ENDS if data else FIND_ENDS, local, *data, ids)
    rows, none = cast_to(call, rows, params.dtype), -1 if params.last else params.num_rows
    rows = where(rows < 0, none, cast_to(call, rows + shards.start(ROWS), params.dtype))
    ends = shards.all_reduce(rows, "max" if params.last else "min", ROWS)
    return [where(ends == none, -1, ends)]


@rule_of(FIND_ENDS)
def _ends_rule(params: FindEnds, ids: Spec) -> Rule:
    return Rule([id_labels(ids, params.order)], [], _find)


@rule_of(FIND_VALID_ENDS)
def _valid_ends_rule(params: FindEnds, _: Spec, ids: Spec) -> Rule:
    return Rule([(ROWS, ...), id_labels(ids, params.order)], [(None, ...)], _find)
