"""The sharding rules of ordering segments. Only a top-k does without gathering the rows."""

from shoal._core.arrays import Array, Arrays, Spec
from shoal._core.sharding import ROWS, TABLE, WHOLE, Rule, Shards, rule_of
from shoal._ops.combining import global_indices, local_indices
from shoal._ops.grouping.sharding import id_labels, local_ids
from shoal._ops.indexing.sharding import take_from_shards
from shoal._ops.segment_sort import op


def _topk(shards: Shards, params: op.SegmentTopK, data: Array, ids: Array) -> Arrays:
    """Select again among the devices' candidates, which are joined in the order of the shards."""
    call, xp, none = shards.call, shards.call.xp, shards.sizes[ROWS]
    params, ids = local_ids(shards, params, ids)
    values, indices = call(op.SEGMENT_TOPK, params, data, ids)
    if 0 in values.shape:
        return values, indices
    values = shards.all_gather(values, ROWS)
    indices = shards.all_gather(global_indices(shards, indices, ROWS), ROWS)
    # All the columns of a segment run out of candidates at the same place.
    is_found = indices.reshape(*indices.shape[:3], -1)[..., 0] < none
    segments = xp.where(is_found, call.arange(params.num_segments, ids)[:, None], -1).reshape(-1)
    values, indices = (x.reshape(-1, *data.shape[1:]) for x in (values, indices))
    values, places = call(op.SEGMENT_TOPK, params._replace(order="unsorted"), values, segments)
    return values, *call(op.TAKE_ELEMENTS, op.TakeElements(none), indices, places, None, None)


def _take(shards: Shards, params: op.TakeElements, data: Array, indices: Array, *_: None) -> Arrays:
    own = local_indices(shards, indices, TABLE)
    (taken,) = shards.call(op.TAKE_ELEMENTS, op.TakeElements(), data, own, None, None)
    return [take_from_shards(shards, taken, indices, params.fill)]


def _put(shards: Shards, params: op.PutElements, taken: Array, *others: Array) -> Arrays:
    indices, upper = (local_indices(shards, each, TABLE) for each in others[:2])
    local = op.PutElements(shards.length(TABLE), params.leading_axes)
    return shards.call(op.PUT_ELEMENTS, local, taken, indices, upper, others[2])


@rule_of(op.SEGMENT_SORT, op.SEGMENT_RANK)
def _rows_rule(*_: object) -> Rule:
    return Rule([(WHOLE, ...)], [(WHOLE, ...)] * 2)


@rule_of(op.SEGMENT_TOPK)
def _topk_rule(params: op.SegmentTopK, _: Spec, ids: Spec) -> Rule:
    return Rule([(ROWS, ...), id_labels(ids, params.order)], [(None, None, ...)] * 2, _topk)


@rule_of(op.SEGMENT_QUANTILE)
def _quantile_rule(params: op.SegmentQuantile, *_: Spec) -> Rule:
    return Rule([(None, ...)], [(None, ...) if params.is_scalar else (None, None, ...)] * 4)


@rule_of(op.TAKE_ELEMENTS)
def _take_rule(_: op.TakeElements, data: Spec, indices: Spec, upper: Spec | None, __: Spec) -> Rule:
    taken = *[None] * (len(indices.shape) - len(data.shape) + 1), ...
    return Rule([(None if upper else TABLE, ...), *[taken] * 3], [taken], _take)


@rule_of(op.PUT_ELEMENTS)
def _put_rule(params: op.PutElements, *_: Spec | None) -> Rule:
    return Rule([(*[None] * params.leading_axes, ...)] * 4, [(TABLE, ...)], _put)
