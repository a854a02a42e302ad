"""Folds a `vmap` over the ids, offsets or lengths that this family measures and sums."""

from shoal._core.arrays import Arrays
from shoal._core.dtypes import INT64, INT64_MAX
from shoal._core.primitive import Batch, Caller, Primitive
from shoal._ops.grouping.batching import (
    IDS,
    SEGMENTS,
    Folding,
    checked_offsets,
    clamped,
    item_outputs,
)
from shoal._ops.indexing.op import CHECK_BOUNDS, CheckBounds
from shoal._ops.lengths.op import ACCUMULATE, LENGTHS, Accumulate, Lengths
from shoal._ops.linear import cast_to, merge_items


def _fold_lengths(call: Caller, primitive: Primitive, params: Lengths, batch: Batch) -> Arrays:
    if params.order not in ("offsets", "lengths"):
        return Folding((IDS,), (SEGMENTS,))(call, primitive, params, batch)
    item_outputs(primitive, params, batch)
    (lengths,), count = batch.inputs, params.num_segments
    if params.order == "offsets":  # They may be too large to shift, so subtract them here.
        limit = params.num_rows  # The check cannot take the greatest int64.
        checked = checked_offsets(call, lengths, limit - 1 if limit == INT64_MAX else limit)
        offsets = call.xp.maximum(clamped(call, lengths, 0, limit, INT64), checked)
        lengths = offsets[:, 1:] - offsets[:, :-1]
    flat = params._replace(order="lengths", num_segments=batch.size * count)
    (result,) = call(primitive, flat, merge_items(lengths))
    return [result.reshape(batch.size, count, *params.columns)]


def _fold_sums(call: Caller, primitive: Primitive, params: Accumulate, batch: Batch) -> Arrays:
    """Sum all the lengths, with a 0 after each item's, and subtract the item's first offset."""
    check = CheckBounds("lengths", params.limit + 1, False)
    (lengths,) = call(CHECK_BOUNDS, check, *batch.inputs)
    lengths = call.xp.concatenate([lengths, call.zeros((batch.size, 1), lengths)], 1)
    sums = call(primitive, Accumulate(INT64), merge_items(lengths))[0][:-1].reshape(lengths.shape)
    check = check._replace(name="the running sum of lengths")
    return [cast_to(call, call(CHECK_BOUNDS, check, sums - sums[:, :1])[0], params.dtype)]


LENGTHS.fold, ACCUMULATE.fold = _fold_lengths, _fold_sums
