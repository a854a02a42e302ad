"""The rules of softmax, logsumexp, variance and multi-aggregation. They compute in float64."""

import math
from typing import Any

import torch
from torch import Tensor

from shoal._ops.aggregation.op import AGGREGATE, Aggregate
from shoal._ops.linear import dtype_of
from shoal._ops.segment.op import REDUCE, Reduce
from shoal._ops.statistics.op import NORMALIZE, STATISTIC, Normalize, Statistic
from shoal.export.aten._reductions import accumulate
from shoal.export.aten._rules import Outputs, apply, rule
from shoal.export.aten._segments import Segments
from shoal.export.aten._tensors import from_bits, is_finite


def _peaks(segments: Segments, x: Tensor) -> Tensor:
    """Return the table of the greatest elements that are not NaN."""
    return segments.reduce("amax", x.masked_fill(x.isnan(), -math.inf))


def _shifted(segments: Segments, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return `x` minus its peak, and the tables of the peaks and of the sums of exponentials.

    A segment that holds only -inf gets the sum 1, so that nothing divides by 0.
    """
    peaks = _peaks(segments, x)
    peak = segments.spread(peaks)
    shifted = (x - peak).masked_fill(x == peak, 0).masked_fill(x == -math.inf, -math.inf)
    totals = segments.reduce("sum", shifted.exp())
    return shifted, peaks, totals.masked_fill(totals == 0, 1)


def _centered(segments: Segments, x: Tensor) -> Tensor:
    """Subtract the mean. Subtracting the peak first makes a constant segment exactly 0."""
    x = x - segments.spread(_peaks(segments, x))
    return x - segments.spread(accumulate("mean", segments, x))


def _scales(segments: Segments, x: Tensor) -> Tensor:
    """Return a table of powers of two that bring each segment's largest magnitude close to 1."""
    logs = _peaks(segments, x.abs()).log2()
    return torch.where(is_finite(logs), logs, 0).round().clamp(-1000, 1000).exp2()


@rule(STATISTIC)
def _statistic(params: Statistic, data: Tensor, ids: Tensor) -> Outputs:
    x, segments = data.double(), Segments.of_rows(params, data, ids)
    segments = segments.skipping(x.isnan()) if params.skip_nan else segments
    freedom = segments.counts(x.ndim) - params.correction
    if params.op == "logsumexp":
        _, peaks, totals = _shifted(segments, x)
        table = peaks + totals.log()
    else:
        scales = _scales(segments, x)
        deviations = _centered(segments, x / segments.spread(scales))
        table = segments.reduce("sum", deviations * deviations) / freedom.double()
        table = table.sqrt() * scales if params.op == "std" else table * scales * scales
    fill = from_bits(params.fill, params.dtype or dtype_of(data), x).double()
    return [torch.where(freedom <= 0, fill, table)[:-1]]


@rule(NORMALIZE)
def _normalize(params: Normalize, data: Tensor, ids: Tensor, weights: Tensor | None) -> Outputs:
    x, given = data.double(), Segments.of_rows(params, data, ids).renumbered()
    segments = given.skipping(x.isnan()) if params.skip_nan else given
    if params.op == "center":
        rows = _centered(segments, x)
    elif weights is not None:
        weights = weights.double()
        rows = weights * (x - segments.spread(segments.reduce("sum", weights * x)))
    else:
        shifted, _, totals = _shifted(segments, x)
        total = segments.spread(totals)
        rows = shifted.exp() / total if params.op == "softmax" else shifted - total.log()
    return [rows.masked_fill(given.is_skipped(x.ndim), 0)]


@rule(AGGREGATE)
def _aggregate(params: Aggregate, data: Tensor, ids: Tensor) -> Outputs:
    def block(name: Any) -> Tensor:
        segments = params.order, params.num_segments
        if name == "var":
            return apply(STATISTIC, Statistic(name, *segments), data, ids)[0]
        return apply(REDUCE, Reduce(name, *segments, fill=0), data, ids, None, None)[0]

    results = torch.cat([block(name) for name in params.ops])
    return results, results.clone()
