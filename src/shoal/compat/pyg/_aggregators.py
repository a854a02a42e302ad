"""The formulas of PyG's aggregations, which `Aggregation` and the classes of `aggr` share."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import shoal
from shoal._interop import as_arrays
from shoal._ops.grouping.op import Order
from shoal._ops.grouping.operands import presort
from shoal._ops.public import internal
from shoal._ops.segment.op import REDUCE, Reduce
from shoal._ops.statistics.op import NORMALIZE, Normalize
from shoal.compat.pyg._segments import (
    Segments,
    checked,
    from_rows,
    normalize,
    reduce,
    reduce_together,
    to_rows,
    to_scores,
)

_MIN_VARIANCE = 1e-5  # PyG's floor under the square root. Trained models rely on it.
# PyG adds a quantile's position in its group to the group's start, in float32. Up to this start
# that is repeated, so the same rows are chosen. Later starts wrap, and lose no more precision.
_EXACT_STARTS = 2**16


def reductions(
    ops: Sequence[str], semi_grads: Sequence[bool], x: Tensor, by: Segments, dim: int
) -> list[Tensor]:
    """Return each of `ops`. Each has a `semi_grad`, which matters only to "var" and "std"."""
    found = reduce_together(["var" if op == "std" else op for op in ops], x, by, dim)
    results = []
    for op, semi_grad in zip(ops, semi_grads, strict=True):
        out = found["var" if op == "std" else op]
        if semi_grad and op in ("var", "std"):  # The mean of the squares counts as a constant.
            mean = found["mean"]
            out = out.detach() - 2 * mean.detach() * (mean - mean.detach())
        if op == "std":
            out = out.clamp(min=_MIN_VARIANCE).sqrt()
            out = out.masked_fill(out <= math.sqrt(_MIN_VARIANCE), 0)
        results.append(out)
    return results


def reduction(op: str, semi_grad: bool, x: Tensor, by: Segments, dim: int) -> Tensor:
    """Return one of `reductions`, as a tensor that the caller may change in place."""
    if op not in ("var", "std"):
        return reduce(op, x, by, dim)
    (out,) = reductions([op], [semi_grad], x, by, dim)
    return out.clone() if op == "var" else out


def softmax_sum(scores: Tensor, x: Tensor, by: Segments, dim: int) -> Tensor:
    """Sum each group of `x`, weighted by the softmax of `scores`, which broadcasts against it."""
    weights, rows = to_scores(to_rows(scores, dim)), to_rows(x, dim)
    heads = weights.ndim
    while heads > 1 and weights.shape[heads - 1] == 1:
        heads -= 1
    if weights.ndim != rows.ndim or weights.shape[:heads] != rows.shape[:heads]:
        return reduce("sum", normalize(scores, by, dim) * x, by, dim)
    if heads < weights.ndim:
        weights = weights.flatten(heads - 1)
    if weights.dtype != rows.dtype:
        dtype = torch.promote_types(weights.dtype, rows.dtype)
        weights, rows = weights.to(dtype), rows.to(dtype)
    return from_rows(_softmax_sum(weights, rows, *by), dim)


@internal
def _softmax_sum(
    scores: Tensor,
    rows: Tensor,
    ids: Tensor,
    order: Order,
    dim_size: int | None,
    deterministic: Any,
) -> Any:
    """Check the ids and sort them at most once, for both steps and for their gradients."""
    ids, size = checked(rows, ids, order, dim_size)
    framework, (scores, rows, ids) = as_arrays(("the scores", "x", "index"), scores, rows, ids)
    deterministic = framework.deterministic(deterministic)
    params, inputs = presort(
        framework, NORMALIZE, Normalize("softmax", order, size), (scores, ids, None), deterministic
    )
    (weights,) = framework.apply(NORMALIZE, params, inputs, deterministic)
    total = Reduce("sum", params.order, size, fill=0)
    return framework.apply(REDUCE, total, (rows, inputs[1], None, weights), deterministic)[0]


def tempered_softmax_sum(module: Any, x: Tensor, by: Segments, dim: int) -> Tensor:
    """Aggregate with the settings of a `SoftmaxAggregation`."""
    if module.channels != 1:
        module.assert_two_dimensional_input(x, dim)
    scores = x if isinstance(module.t, (int, float)) and module.t == 1 else x * module.t
    return softmax_sum(scores.detach() if module.semi_grad else scores, x, by, dim)


@internal
def sort_groups(
    rows: Tensor, ids: Tensor, order: Order, dim_size: int | None, descending: bool
) -> tuple[Tensor, Tensor]:
    """Return the rows that sort each column by group and then by value, and the groups' offsets."""
    ids, size = checked(rows, ids, order, dim_size)
    if order == "offsets":
        return shoal.segment_argsort(rows, offsets=ids, descending=descending), ids
    found = shoal.segment_argsort(rows, ids, size, descending=descending)
    return found, shoal.ids_to_offsets(ids, size)


def quantiles(module: Any, x: Tensor, by: Segments, dim: int) -> Tensor:
    """Aggregate with the settings of a `QuantileAggregation`.

    `shoal.segment_quantile` would propagate NaN, which PyG sorts last, and would round positions
    differently. It also needs `q` on the host, and that is a buffer.
    """
    rows, q, method = to_rows(x, dim), module.q.view(-1).to(x.device), module.interpolation
    order, offsets = sort_groups(rows.detach(), by.ids, by.order, by.size, False)
    starts, lasts = offsets[:-1, None], offsets[1:, None] - 1
    spans, wrapped = lasts - starts, starts % _EXACT_STARTS
    positions = (q.float() if q.itemsize == 2 else q) * spans + wrapped  # [S, Q]
    shape = positions.shape + (1,) * (rows.ndim - 1)

    def take(whole: Tensor) -> Any:
        places = (whole.long() + (starts - wrapped)).clamp(max=lasts)  # An empty group may get -1.
        index = places.view(shape).flatten(0, 1).expand(-1, *rows.shape[1:])
        with shoal.options(deterministic=True) if by.deterministic else contextlib.nullcontext():
            return shoal.gather(rows, 0, shoal.gather(order, 0, index)).unflatten(0, places.shape)

    if method in ("linear", "midpoint"):
        lower, upper = take(positions.floor()), take(positions.ceil())
        if method == "linear":
            out = lower + (upper - lower) * positions.frac().to(q.dtype).view(shape)
        else:
            out = lower / 2 + upper / 2
    else:
        rounding = {"lower": torch.floor, "higher": torch.ceil, "nearest": torch.round}[method]
        out = take(rounding(positions))
    out = out.masked_fill(spans.lt(0).view(shape[:1] + (1,) * rows.ndim), module.fill_value)
    if len(q) == 1:
        return from_rows(out.squeeze(1), dim)
    axis = dim % x.ndim  # The quantiles are concatenated along the axis after `dim`.
    moved: Tensor = out.movedim((0, 1), (axis, axis + 1))
    return moved.flatten(axis + 1, min(axis + 2, x.ndim)).contiguous()
