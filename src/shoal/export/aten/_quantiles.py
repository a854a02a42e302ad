"""The rule of segment quantiles, which follows `_ops/segment_sort/quantiles.py`."""

import math

import torch
from torch import Tensor

from shoal._core.dtypes import FLOAT64
from shoal._ops.segment_sort.op import SEGMENT_QUANTILE, SegmentQuantile
from shoal._ops.segment_sort.quantiles import METHODS, Rounding
from shoal.export.aten._order import stable_order
from shoal.export.aten._rules import Outputs, rule
from shoal.export.aten._segments import Segments
from shoal.export.aten._sorting import joint_ranks
from shoal.export.aten._tensors import (
    cast,
    column,
    constant,
    from_bits,
    is_finite,
    select,
    take_leading,
    widen,
)


def _rounded(position: Tensor, rounding: Rounding) -> Tensor:
    floor, ceiling = position.floor(), position.ceil()
    is_whole, is_even = floor == ceiling, (position / 2).floor() * 2 == position
    return {
        Rounding.NONE: position,
        Rounding.MIDPOINT: (floor + ceiling) / 2,
        Rounding.AVERAGED: ceiling + is_whole.double() / 2,
        Rounding.DOWN: floor,
        Rounding.UP: ceiling,
        Rounding.NEAREST: position.round(),
        Rounding.UP_TO_ODD: ceiling + is_even.double(),
    }[rounding]


def _interpolated(lower: Tensor, upper: Tensor, weight: Tensor) -> Tensor:
    gap = upper - lower
    result = torch.where(weight < 0.5, lower + gap * weight, upper - gap * (1 - weight))
    result = torch.where(weight == 0.5, (lower + upper) / 2, result)
    result = torch.where(is_finite(result), result, (1 - weight) * lower + weight * upper)
    return torch.where((weight > 0) & (lower != upper), result, lower)


@rule(SEGMENT_QUANTILE)
def _quantile(params: SegmentQuantile, data: Tensor, ids: Tensor) -> Outputs:
    segments, method = Segments.of_rows(params, data, ids), METHODS[params.method]
    values = select(widen(data), stable_order(joint_ranks(segments, data))).to(data.dtype)
    missing = segments.reduce("sum", data.double().isnan().long())[:-1]
    counts = (segments.counts(data.ndim)[:-1] - missing).double()  # NaN is sorted last.

    fractions = [from_bits(bits, FLOAT64, data) for bits in params.q]
    q = column(torch.cat(fractions) if fractions else counts.new_zeros(0), data.ndim + 1)
    position = (counts + constant(method.count_shift, q)) * q + constant(method.position_shift, q)
    position = _rounded(position, method.rounding).minimum(counts - 1).clamp(min=0)
    starts = column(segments.starts()[:-1], data.ndim)
    lower, upper = (
        take_leading(values, starts + rank.long(), 2).to(data.dtype)
        for rank in (position.floor(), position.ceil())
    )
    if method.interpolates:
        lower = _interpolated(lower.double(), upper.double(), position - position.floor())

    result = widen(cast(lower, params.dtype))
    result = torch.where(counts == 0, from_bits(params.fill, params.dtype, data), result)
    if data.is_floating_point() and not params.skip_nan:
        result = result.masked_fill(missing > 0, math.nan)
    return [result[0] if params.is_scalar else result]
