"""The rules of sorts, selections, ranks and `unique`. A selection sorts its whole input."""

from math import prod
from typing import Any

import torch
from torch import Tensor

from shoal._core.errors import UnsupportedError
from shoal._core.symbolic import is_symbolic
from shoal._ops.segment_sort import op
from shoal._ops.sort.op import SORT, SORT_COLUMNS, Sort
from shoal._ops.unique.op import UNIQUE, Unique
from shoal.export.aten._order import dense_ranks, stable_order
from shoal.export.aten._rules import Outputs, rule
from shoal.export.aten._segments import Segments, expand_offsets
from shoal.export.aten._tensors import (
    arange,
    column,
    positions,
    previous,
    select,
    take,
    take_leading,
    unpermute,
    widen,
)


@rule(SORT)
def _sort(params: Sort, x: Tensor) -> Outputs:
    x = x.movedim(-1, 0)
    order = stable_order(dense_ranks(x, params.descending))
    if params.k is not None:
        order = order.narrow(0, params.k - 1 if params.kth_only else 0, params.kept(x.shape[0]))
    outputs = [select(widen(x), order), order] if params.values else [order]
    return [output.movedim(0, -1) for output in outputs]


@rule(SORT_COLUMNS)
def _sort_columns(params: Sort, x: Tensor) -> Outputs:
    return [output.mT for output in _sort(params, x.mT)]


def joint_ranks(segments: Segments, data: Tensor, descending: bool = False) -> Tensor:
    """Rank elements by segment and then by value. The skipped rows tie."""
    ranks = dense_ranks(data, descending).masked_fill(segments.is_skipped(data.ndim), 0)
    return dense_ranks(column(dense_ranks(segments.ids), data.ndim) * (data.shape[0] + 1) + ranks)


@rule(op.SEGMENT_SORT)
def _segment_sort(params: op.SegmentSort, data: Tensor, ids: Tensor) -> Outputs:
    segments = Segments.of_rows(params, data, ids)
    ranks = joint_ranks(segments, data, params.descending)
    if params.order == "offsets":  # The rows before the first offset stay in front.
        ranks = ranks.masked_fill(column(expand_offsets(ids, data.shape[0]) < 0, data.ndim), -1)
    order = stable_order(ranks)
    return [select(widen(data), order), order] if params.values else [order]


def leading_places(segments: Segments, length: int) -> Tensor:
    """Return `[S, length]`: the sorted position of each segment's first rows, or else -1."""
    places = arange(length, segments.ids)
    counts, starts = segments.counts(2)[:-1], segments.starts()[:-1, None]
    return torch.where(places < counts, starts + places, -1)


@rule(op.SEGMENT_TOPK)
def _segment_topk(params: op.SegmentTopK, data: Tensor, ids: Tensor) -> Outputs:
    segments = Segments.of_rows(params, data, ids)
    order = stable_order(joint_ranks(segments, data, params.descending))
    indices = take_leading(order + 1, leading_places(segments, params.k), 2) - 1
    indices = torch.where(indices < 0, data.shape[0], indices)
    return take_leading(data, indices, 2, params.fill), indices


@rule(op.SEGMENT_RANK)
def _segment_rank(params: op.SegmentRank, data: Tensor, ids: Tensor) -> Outputs:
    segments = Segments.of_rows(params, data, ids).renumbered()
    joint = joint_ranks(segments, data, params.descending)
    places = unpermute(positions(joint).expand_as(joint), stable_order(joint))
    ranks = joint if params.method == "dense" else places
    ranks = ranks - segments.spread(segments.reduce("amin", ranks))
    if params.method not in ("ordinal", "dense"):
        ties = Segments(joint, data.shape[0])
        low, high = (ties.spread(ties.reduce(name, ranks)) for name in ("amin", "amax"))
        ranks = {"min": low, "max": high, "average": (low + high).double() / 2}[params.method]
    return [torch.where(segments.is_skipped(data.ndim), data.shape[0], ranks)]


@rule(op.TAKE_ELEMENTS)
def _take_elements(params: op.TakeElements, data: Tensor, indices: Tensor, *rest: Any) -> Outputs:
    if rest[0] is not None:  # Only the derivative of a quantile interpolates.
        return []
    return [take_leading(data, indices, indices.ndim - data.ndim + 1, params.fill)]


def _lexicographic_order(items: Tensor) -> Tensor:
    if is_symbolic(items.shape[1]):
        raise UnsupportedError("unique rows must have a static width to be decomposed")
    order = arange(items.shape[0], items)
    for keys in reversed(items.unbind(1)):
        order = select(order, stable_order(select(dense_ranks(keys), order)))
    return order


@rule(UNIQUE)
def _unique(params: Unique, x: Tensor) -> Outputs:
    shape = x.shape if params.rows else (x.numel(),)
    count, items = shape[0], x.reshape(shape[0], prod(shape[1:]))
    order = arange(count, x) if params.consecutive else _lexicographic_order(items)
    after = select(widen(items), order)
    equal = after == (before := previous(after))
    if params.equal_nan and x.is_floating_point():
        equal = equal | (after.isnan() & before.isnan())
    starts = (((~equal).long().sum(1) > 0) | (arange(count, x) == 0)).long()
    inverse = unpermute(starts.cumsum(0) - 1, order)
    results = Segments.of("unsorted", inverse, count, params.size)
    first = results.reduce("amin", arange(count, x)).clamp(max=count)[:-1]
    outputs = {
        "values": take(x.reshape(shape), first, params.fill),
        "counter": starts.sum()[None],
        "inverse": inverse if params.rows else inverse.reshape(x.shape),
        "counts": results.counts()[:-1],
        "first": first,
    }
    return [outputs[name] for name in params.outputs]
