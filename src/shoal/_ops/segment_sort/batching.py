"""Folds a `vmap` over the ids of the primitives that order each segment."""

from collections.abc import Sequence

from shoal._core.arrays import Arrays
from shoal._core.primitive import Batch, Caller, Primitive
from shoal._ops.grouping.batching import (
    IDS,
    POSITIONS,
    ROWS,
    SEGMENTS,
    Folding,
    Items,
    Role,
    item_outputs,
    no_masks,
)
from shoal._ops.linear import cast_to, merge_items
from shoal._ops.segment_sort import op

_RANKS = Role("rows", unfold=lambda items, x: items.masked(items.split_rows(x), items.num_rows))


def _quantile_roles(params: op.SegmentQuantile) -> Sequence[Role]:
    roles = SEGMENTS, POSITIONS, POSITIONS, SEGMENTS
    return roles if params.is_scalar else [role.on_second_axis() for role in roles]


def _fold_sort(call: Caller, primitive: Primitive, params: op.SegmentSort, batch: Batch) -> Arrays:
    """Keep the skipped rows with their item in a spare segment, and in order by making them tie."""
    *_, spec = item_outputs(primitive, params, batch)
    (data, ids), order = batch.stacks(call), params.order
    order = "unsorted" if order == "sorted" else order  # Even leading negative ids must go last.
    items = Items(call, order, ids, data.shape[1], params.num_segments, spares=True)
    folded = items.folded(params)._replace(values=False)
    (indices,) = call(primitive, folded, merge_items(items.masked(data)), items.ids())
    own = cast_to(call, items.own_rows(items.split_rows(indices)), spec.dtype)
    if not params.values:
        return [own]
    (values,) = call(op.TAKE_ELEMENTS, op.TakeElements(), merge_items(data), indices, None, None)
    return items.split_rows(values), own


op.SEGMENT_SORT.fold = _fold_sort
op.SEGMENT_TOPK.fold = Folding((ROWS, IDS), (SEGMENTS, POSITIONS), no_masks)
op.SEGMENT_RANK.fold = Folding((ROWS, IDS), (_RANKS,), no_masks)
op.SEGMENT_QUANTILE.fold = Folding((ROWS, IDS), _quantile_roles, no_masks)
