"""The rule of the segmented scans.

ONNX has only a plain cumulative sum, in which one segment's NaN or magnitude would spoil the next.
So this is Hillis and Steele's scan, with one pass over the rows for each bit of their number.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from shoal._core.dtypes import identity_of, scalar_bits
from shoal._ops.scan.op import SCAN, Scan
from shoal.export.aten._order import dense_ranks, doubling_steps, stable_order
from shoal.export.aten._reductions import balanced
from shoal.export.aten._rules import Outputs, rule
from shoal.export.aten._segments import Segments
from shoal.export.aten._tensors import (
    cast,
    column,
    positions,
    previous,
    select,
    take,
    times_power_of_two,
    unpermute,
    widen,
)


def _scanned(combine: Callable[[Tensor, Tensor], Tensor], x: Tensor, places: Tensor) -> Tensor:
    """Scan sorted rows, given the position of each in its segment."""
    steps, places = doubling_steps(x.shape[0] - 1, column(places, x.ndim))
    for step in steps:
        x = torch.where(places < step, x, combine(previous(x, step), x))
    return x


def _running_extremum(params: Scan, x: Tensor, places: Tensor) -> Tensor:
    """Sort the rows from the best to the worst, and scan their positions in that order."""
    ranks = dense_ranks(x, descending=params.op == "max")
    if x.is_floating_point():
        ranks = torch.where(widen(x).isnan(), x.shape[0] + 1 if params.skip_nan else -1, ranks)
    order = stable_order(ranks)
    best = _scanned(torch.minimum, unpermute(positions(x).expand_as(order), order), places)
    return select(widen(x), select(order, best))


def _running_total(params: Scan, x: Tensor, places: Tensor) -> Tensor:
    combine = torch.add if params.op == "sum" else torch.mul
    if not x.is_floating_point():
        return _scanned(combine, x.long(), places)
    x = x.double()
    x = x.masked_fill(x.isnan(), int(params.op == "prod")) if params.skip_nan else x
    if params.op == "sum":
        return _scanned(combine, x, places)
    mantissas, exponents = balanced(x)
    products = _scanned(combine, mantissas, places)
    return times_power_of_two(products, _scanned(torch.add, exponents, places))


@rule(SCAN)
def _scan(params: Scan, data: Tensor, ids: Tensor) -> Outputs:
    given = Segments.of_rows(params, data, ids).renumbered()
    order, segments = given._replace(ids=given.ids.flip(0) if params.reverse else given.ids).sort()
    order = data.shape[0] - 1 - order if params.reverse else order
    x, places = select(widen(data), order).to(data.dtype), segments.places()
    running = _running_total if params.op in ("sum", "prod") else _running_extremum
    x = cast(running(params, x, places), params.dtype)
    if params.exclusive:
        identity = identity_of(params.op, params.dtype, params.skip_nan)
        earlier = torch.where(places > 0, positions(places) - 1, -1)
        x = take(x, earlier, scalar_bits(identity, params.dtype, "the identity"))
    sorted_rows = unpermute(positions(order), order)
    return [take(x, sorted_rows.masked_fill(given.is_skipped(1), -1))]
