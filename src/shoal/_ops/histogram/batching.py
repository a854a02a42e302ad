"""Folds a `vmap` over bin edges. A batched search finds the bins, and they are then counted."""

import functools

from shoal._core.arrays import Array, Arrays
from shoal._core.dtypes import INT32, counter_dtype
from shoal._core.primitive import Batch, Caller, Primitive
from shoal._ops.histogram.op import (
    CHECK_EDGES,
    DIGITIZE,
    HISTOGRAM,
    LOCATE,
    CheckEdges,
    Digitize,
    Dimension,
    Histogram,
)
from shoal._ops.indexing.op import TAKE, Take
from shoal._ops.linear import cast_to, column
from shoal._ops.search.op import SEARCH, Search


def _search_bins(call: Caller, values: Array, edges: Array, flow: bool) -> Array:
    """Return the result of `LOCATE` for one dimension, in which each item has its own edges."""
    bins, xp = edges.shape[1] - 1, call.xp
    (passed,) = call(SEARCH, Search(True, counter_dtype(bins + 1)), edges, values, None)
    (is_above,) = call(SEARCH, Search(False, INT32), edges[:, -1:], values, None)
    passed = cast_to(call, xp.clip(passed, 0, bins), INT32)  # The last bin has both of its edges.
    return passed + is_above if flow else xp.where(is_above > 0, -1, passed - 1)


def _fold_locate(call: Caller, _: Primitive, params: Histogram, batch: Batch) -> Arrays:
    samples, edges = params.split(batch.stacks(call))[0], params.split(batch.inputs)[1]

    def locate(at: int) -> Array:
        values = samples[0][..., at] if params.packed else samples[at]
        if params.split(batch.is_mapped)[1][at]:
            return _search_bins(call, values, edges[at], params.flow)
        alone = Histogram(params.dimensions[at : at + 1], flow=params.flow)
        return call(LOCATE, alone, values, edges[at], None)[0]

    def extend(flat: Array, at: int) -> Array:
        bins = locate(at)
        return call.xp.where((flat < 0) | (bins < 0), -1, flat * params.grid[at] + bins)

    return [functools.reduce(extend, range(1, len(edges)), locate(0))]


def _fold_histogram(call: Caller, primitive: Primitive, params: Histogram, batch: Batch) -> Arrays:
    (bins,), total = _fold_locate(call, LOCATE, params, batch), Dimension(params.total_bins)
    counting = params._replace(dimensions=(total,), packed=False, integers=True, flow=False)
    return call(primitive, counting, bins, None, batch.stacks(call)[-1])


def _fold_digitize(call: Caller, _: Primitive, params: Digitize, batch: Batch) -> Arrays:
    """Search each item's bins in increasing order, and mirror the result if they decrease."""
    (x, bins), xp = batch.stacks(call), call.xp
    if not (count := bins.shape[1]):
        return call(SEARCH, params.search, bins, x, None)
    decreases = call(SEARCH, Search(False, INT32), bins[:, -1:], bins[:, :1], None)[0] > 0
    places = call.arange(count, bins)
    (bins,) = call(TAKE, Take(), bins, xp.where(decreases, count - 1 - places, places))
    (bins,) = call(CHECK_EDGES, CheckEdges("bins, read from its lesser end,"), bins)
    (found,) = call(SEARCH, params.search, bins, x, None)
    return [xp.where(column(decreases[:, 0], found.ndim), count - found, found)]


HISTOGRAM.fold, LOCATE.fold, DIGITIZE.fold = _fold_histogram, _fold_locate, _fold_digitize
