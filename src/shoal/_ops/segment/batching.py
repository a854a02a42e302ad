"""Folds a `vmap` over the ids or the gather indices of the segment primitives."""

from shoal._core.arrays import Arrays
from shoal._core.primitive import Batch, Caller, Primitive
from shoal._ops.grouping.batching import (
    GATHER_INDICES,
    IDS,
    POSITIONS,
    ROWS,
    SEGMENTS,
    SOURCES,
    Folding,
    no_masks,
)
from shoal._ops.linear import dtype_of, merge_items
from shoal._ops.segment import op

# Up to this length, one thread for each column of an item beats the folded problem's launches.
MAX_ITEM_ROWS = 256

_REDUCE = Folding(
    (SOURCES, IDS, GATHER_INDICES, ROWS),
    lambda params: (SEGMENTS, SEGMENTS if params.op == "prod" else POSITIONS),
    needs_masks=lambda params, inputs: params.op == "prod" or inputs[3] is not None,
)


def _has_small_items(params: op.Reduce, batch: Batch) -> bool:
    """Return whether `REDUCE_ITEMS` serves a batch. A symbolic size counts as large."""
    data, ids, row_indices, weights = batch.inputs
    limits = (ids.shape[-1], MAX_ITEM_ROWS), (params.num_segments, op.MAX_ITEM_SEGMENTS)
    return (
        params.op in ("sum", "mean", "max", "min")
        and params.order in ("sorted", "unsorted")
        and not (params.dtype or params.skip_nan)
        and row_indices is None
        and weights is None
        and batch.is_mapped[0]
        and dtype_of(data).is_float
        and all(type(size) is int and size <= limit for size, limit in limits)
    )


def _fold_reduce(call: Caller, primitive: Primitive, params: op.Reduce, batch: Batch) -> Arrays:
    if _has_small_items(params, batch):
        return call(op.REDUCE_ITEMS, params._replace(order="unsorted"), *batch.inputs[:2])
    return _REDUCE(call, primitive, params, batch)


def _fold_items(call: Caller, primitive: Primitive, params: op.Reduce, batch: Batch) -> Arrays:
    data, ids = batch.stacks(call)
    outputs = call(primitive, params, merge_items(data), merge_items(ids))
    return [x.reshape(*ids.shape[:2], *x.shape[1:]) for x in outputs]


op.REDUCE.fold = op.SPARSE_REDUCE.fold = _fold_reduce
op.REDUCE_ITEMS.fold = _fold_items
op.BROADCAST.fold = Folding(
    (SEGMENTS, IDS, POSITIONS, ROWS), (ROWS,), lambda params, inputs: inputs[3] is not None
)
op.TAKE.fold = Folding((ROWS, IDS, POSITIONS), (SEGMENTS,), no_masks)
op.DOT.fold = Folding((SEGMENTS, IDS, SOURCES, GATHER_INDICES), (ROWS,))
op.EXCLUSIVE_PRODUCT.fold = Folding((ROWS, IDS, SEGMENTS, ROWS, ROWS), (ROWS,))
