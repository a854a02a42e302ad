"""The rules of the segment reductions and their transposes. Floats are added in float64."""

import math

import torch
from torch import Tensor

from shoal._core.dtypes import DTYPES, FLOAT64
from shoal._ops.grouping.op import per_row
from shoal._ops.linear import dtype_of
from shoal._ops.segment import op
from shoal.export.aten._order import ordered
from shoal.export.aten._rules import Outputs, rule
from shoal.export.aten._segments import Segments
from shoal.export.aten._tensors import (
    cast,
    column,
    constant,
    from_bits,
    in_range,
    is_finite,
    or_spare,
    positions,
    previous,
    select,
    take,
    times_power_of_two,
    widen,
)


def balanced(factors: Tensor) -> tuple[Tensor, Tensor]:
    """Split float64 factors into mantissas and exponents, to multiply them without overflow.

    The exponents follow the logarithm of the running product. So the product of any consecutive
    mantissas is from 0.5 to 2 in magnitude, unless one of them is 0 or is not finite.
    """
    logs = factors.abs().log() / constant(math.log(2), factors)
    running = torch.where(is_finite(logs), logs, 0).cumsum(0).round()
    exponents = running - torch.where(positions(running) > 0, previous(running), 0)
    return times_power_of_two(factors, -exponents), exponents


def first_extremum(name: str, segments: Segments, rows: Tensor) -> Tensor:
    """Return the table of the first row that holds each "max" or "min", or N. NaN wins."""
    keys, count, places = ordered(rows), rows.shape[0], positions(rows)
    missing = keys.isnan() if keys.is_floating_point() else None
    keys = keys if missing is None else keys.masked_fill(missing, 0)
    found = torch.where(keys == segments.spread(segments.reduce("a" + name, keys)), places, count)
    found = found if missing is None else torch.where(missing, places - count, found)
    first = segments.reduce("amin", found)
    return torch.where(first < 0, first + count, first.clamp(max=count))


def accumulate(name: str, segments: Segments, rows: Tensor) -> Tensor:
    """Return the table of a "sum", a "mean" or a "prod", in float64 or int64."""
    if not rows.is_floating_point():
        return segments.reduce(name, rows.long())
    if name == "prod":
        order, segments = segments.sort()
        mantissas, exponents = balanced(select(rows.double(), order))
        products = segments.reduce("prod", mantissas)
        return times_power_of_two(products, segments.reduce("sum", exponents))
    sums = segments.reduce("sum", rows.double())
    return sums / segments.counts(rows.ndim).double() if name == "mean" else sums


def _gathered(segments: Segments, data: Tensor, indices: Tensor | None) -> tuple[Segments, Tensor]:
    """Gather the rows of a fused reduction, and skip those that are outside `data`."""
    if indices is None:
        return segments, data
    indices = per_row(indices).long()
    segments = segments.skipping(~in_range(indices, data.shape[0]))
    return segments, take(data, indices).to(data.dtype)


@rule(op.REDUCE, op.SPARSE_REDUCE)
def _reduce(
    params: op.Reduce, data: Tensor, ids: Tensor, row_indices: Tensor | None, weights: Tensor | None
) -> Outputs:
    num_rows = data.shape[0] if row_indices is None else row_indices.shape[-1]
    segments = Segments.of(params.order, ids, num_rows, params.num_segments)
    return _reduce_rows(params, *_gathered(segments, data, row_indices), weights)


@rule(op.REDUCE_ITEMS)
def _reduce_items(params: op.Reduce, data: Tensor, ids: Tensor) -> Outputs:
    ids = column(or_spare(ids, params.num_segments), data.ndim).expand_as(data)
    segments = Segments(ids.transpose(0, 1), params.num_segments)
    return [x.transpose(0, 1) for x in _reduce_rows(params, segments, data.transpose(0, 1), None)]


def _reduce_rows(
    params: op.Reduce, segments: Segments, rows: Tensor, weights: Tensor | None
) -> Outputs:
    name, dtype = params.op, params.dtype or dtype_of(rows)
    if params.skip_nan:
        segments = segments.skipping(widen(rows).isnan())
    if name == "count":
        name, rows = "sum", torch.ones_like(widen(rows))
    rows = widen(rows) != 0 if dtype is DTYPES["bool"] else rows
    if weights is not None:
        working = op.working_dtype(dtype, dtype_of(weights))
        working = FLOAT64 if name == "prod" and dtype.is_float else working
        rows = widen(cast(rows, working)) * column(widen(cast(weights, working)), rows.ndim)
        rows = cast(rows, working)
    if name in ("max", "min"):
        first = first_extremum(name, segments, rows)[:-1]
        return take(cast(rows, dtype), first, params.fill), first
    table = accumulate(name, segments, rows.double() if dtype.is_float else rows)
    if params.fill or name != "sum":
        fill = from_bits(params.fill, dtype, table).to(table.dtype)
        table = torch.where(segments.counts(rows.ndim) == 0, fill, table)
    return [table[:-1]]


@rule(op.BROADCAST)
def _broadcast(
    params: op.Broadcast, values: Tensor, ids: Tensor, named: Tensor | None, weights: Tensor | None
) -> Outputs:
    segments = Segments.of(params.order, ids, params.num_rows, values.shape[0])
    rows = take(values, segments.ids)
    if params.mean:
        return [rows.double() / segments.spread(segments.counts(rows.ndim)).double()]
    if named is not None:
        return [widen(rows).masked_fill(take(named, segments.ids).long() != positions(rows), 0)]
    if weights is not None:
        products = widen(rows) * column(widen(weights), rows.ndim)
        return [products.masked_fill(segments.is_skipped(rows.ndim), 0)]
    return [rows]


@rule(op.TAKE)
def _take(params: op.Take, data: Tensor, ids: Tensor, indices: Tensor) -> Outputs:
    return [take(data, indices)]


@rule(op.DOT)
def _dot(
    params: op.Dot, values: Tensor, ids: Tensor, data: Tensor, row_indices: Tensor | None
) -> Outputs:
    segments = Segments.of(params.order, ids, ids.shape[-1], values.shape[0])
    segments, rows = _gathered(segments, data, row_indices)
    products = take(values.double(), segments.ids) * rows.double()
    if params.head_axes:
        products = products.sum(list(range(rows.ndim - params.head_axes, rows.ndim)))
    return [products.masked_fill(segments.is_skipped(products.ndim), 0)]


@rule(op.DIVIDE)
def _divide(params: op.Divide, values: Tensor, divisors: Tensor) -> Outputs:
    divisors, fill = column(divisors, values.ndim), from_bits(params.fill, params.dtype, values)
    return [torch.where(divisors == 0, fill.to(values.dtype), values / divisors)]
