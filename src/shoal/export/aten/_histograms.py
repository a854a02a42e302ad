"""The rules of `searchsorted`, `digitize` and the histograms, which all search a sequence."""

from math import prod
from typing import Any

import torch
from torch import Tensor

from shoal._core.dtypes import FLOAT64, INT32_MAX
from shoal._ops.histogram import op
from shoal._ops.search.op import SEARCH, Search
from shoal.export.aten._order import comparable, less, search
from shoal.export.aten._reductions import accumulate
from shoal.export.aten._rules import Outputs, rule
from shoal.export.aten._segments import Segments
from shoal.export.aten._tensors import (
    arange,
    as_index,
    clamp,
    from_bits,
    in_range,
    or_spare,
    previous,
    require,
    select,
    widen,
)


@rule(SEARCH)
def _search(params: Search, sequence: Tensor, queries: Tensor, sorter: Tensor | None) -> Outputs:
    *batch, length = sequence.shape
    if sorter is not None:
        order = sorter.long()
        order = require(in_range(order, length), "sorter is out of range", order)
        sequence = widen(sequence).gather(-1, order).to(sequence.dtype)
    flat = queries.reshape(*batch, prod(queries.shape[len(batch) :]))
    bounds = search(sequence.movedim(-1, 0), flat.movedim(-1, 0), params.right)
    return [bounds.movedim(0, -1).reshape(queries.shape)]


def _rises(x: Tensor) -> Tensor:
    """Return whether each element is at least the one before it."""
    return ~less(*comparable(x, previous(widen(x)).to(x.dtype)))


@rule(op.DIGITIZE)
def _digitize(params: op.Digitize, x: Tensor, bins: Tensor) -> Outputs:
    length, forward = bins.shape[0], arange(bins.shape[0], bins)
    is_reversed = (~_rises(bins)).long().sum() > 0
    order = torch.where(is_reversed, length - 1 - forward, forward)
    bins = select(widen(bins), order).to(bins.dtype)
    bounds = search(bins, x.reshape(x.numel()), params.search.right).reshape(x.shape)
    indices = torch.where(is_reversed, length - bounds, bounds)
    return [require(_rises(bins), "bins must be monotonic", indices)]


@rule(op.CHECK_EDGES)
def _check_edges(params: op.CheckEdges, edges: Tensor) -> Outputs:
    valid = _rises(edges.movedim(-1, 0)).movedim(0, -1) & ~edges.double().isnan()
    lossless = edges.double() if edges.is_floating_point() else edges.long()
    return [require(valid, f"{params.name} must not decrease or hold NaN", lossless)]


def _equal_edges(dimension: op.Dimension, like: Tensor) -> Tensor:
    """Return the edges of a range, in float64 or wrapped to int64."""
    bins, words = dimension
    assert words
    steps = arange(bins + 1, like)
    if isinstance(words, op.IntegerRange):
        return words.low + steps * words.step + (steps * words.rest + (bins - 1)) // bins
    low, high, step = (from_bits(bits, FLOAT64, like) for bits in words[:3])
    return torch.cat([steps[:-1].double() * step + low, high])


@rule(op.EDGES)
def _edges(params: op.Edges, like: Tensor) -> Outputs:
    return [_equal_edges(params.dimension, like)]


def _flat_bins(params: op.Histogram, inputs: Any) -> Tensor:
    """Return the flat bin of each sample, or `total_bins` if it is dropped."""
    samples, all_edges, _ = params.split(inputs)
    samples = samples[0].unbind(-1) if params.packed else samples
    if params.integers:
        return or_spare(samples[0], params.total_bins)
    shape, count = samples[0].shape, samples[0].numel()
    flat = samples[0].new_zeros(count, dtype=torch.int64)
    for x, edges, dimension in zip(samples, all_edges, params.dimensions, strict=True):
        x, bins = x.reshape(count), dimension.bins
        if edges is None:
            edges = _equal_edges(dimension, x)
            is_unsigned = x.dtype is torch.uint64 and not edges.is_floating_point()
            edges = edges.to(x.dtype) if is_unsigned else edges
        # This counts the bin below the edges too. The last edge belongs to the bin before it.
        found = search(edges[:-1], x, right=True) + less(*comparable(edges[-1:], x)).long()
        if params.flow:
            flat = flat * (bins + 2) + found
        else:
            flat = torch.where(in_range(found - 1, bins), flat * bins + found - 1, -1)
    return or_spare(flat, params.total_bins).reshape(shape)


@rule(op.LOCATE)
def _locate(params: op.Histogram, *inputs: Any) -> Outputs:
    bins = _flat_bins(params, inputs)
    return [bins.masked_fill(bins == params.total_bins, -1)]


@rule(op.HISTOGRAM)
def _histogram(params: op.Histogram, *inputs: Any) -> Outputs:
    bins, weights = _flat_bins(params, inputs), inputs[-1]
    weights, axis = torch.ones_like(bins) if weights is None else weights, bins.ndim - 1
    if params.channels > 1:
        weights = weights.double() if params.is_complex else weights.double()[..., None]
    if params.squares:
        weights = torch.cat([weights, (weights * weights).sum(-1, keepdim=True)], -1)
    segments = Segments(bins.movedim(axis, 0), params.total_bins)
    sums = accumulate("sum", segments, weights.movedim(axis, 0))[:-1].movedim(0, axis)
    if not params.with_max:
        return [sums]
    samples = clamp(as_index(inputs[0]), -1, INT32_MAX)
    return sums, torch.cat([samples.new_full((*bins.shape[:-1], 1), -1), samples], -1).amax(-1)
