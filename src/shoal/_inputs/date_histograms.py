"""Counts dates and durations, as integers between integer edges."""

from typing import Any

import numpy as np

from shoal._core.arrays import Array
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._inputs.call import Call
from shoal._inputs.time_units import (
    NAT,
    as_times,
    in_one_unit,
    may_hold_nat,
    shift,
    ticks,
    time_kind,
    view,
)
from shoal._interop.operands import is_chunked
from shoal._ops.histogram import bins as binning
from shoal._ops.histogram.api import histogram, name_columns
from shoal._ops.histogram.op import check_total_bins


def call(call: Call) -> Any:
    if not time_kind(*map(call.get, ("x", "y", "sample"))):
        return NotImplemented
    samples, bins, ranges = _dimensions(call)
    edges = {}
    for at, (name, sample) in enumerate(samples.items()):
        if kind := time_kind(sample):
            key = "" if call.operation == "histogram" else f"[{at}]"
            times = as_times(sample, kind, name)
            times, edges[at] = _with_edges(call, times, name, bins[at], ranges[at], key)
            # NaT is below every edge, but with `flow` it must count as above them, as NaN does.
            step = int(bool(call.get("flow")) and may_hold_nat(times))
            samples[name] = shift(ticks(times), -step)
            bins[at], ranges[at] = shift(ticks(edges[at]), -step), None
    if call.operation == "histogramdd":
        counts, found, *rest = call.run(sample=list(samples.values()), bins=bins, range=ranges)
        return counts, [edges.get(at, each) for at, each in enumerate(found)], *rest
    if call.operation == "histogram":
        counts, *rest = call.run(**samples, bins=bins[0], range=None)
    else:
        counts, *rest = call.run(**samples, bins=bins, range=ranges)
    return counts, *(edges.get(at, each) for at, each in enumerate(rest))


def _dimensions(call: Call) -> tuple[dict[str, Any], list[Any], list[Any]]:
    """Return each dimension's samples by name, and its entries of `bins` and `range`."""
    bins, ranges = call.get("bins", 10), call.get("range")
    if call.operation == "histogram":
        return {"x": call.get("x")}, [bins], [ranges]
    if call.operation == "histogram2d":
        samples, bins = {name: call.get(name) for name in "xy"}, binning.for_two_dimensions(bins)
    else:
        samples = name_columns(sample := call.get("sample"))
        if "sample" in samples and getattr(sample, "ndim", 1) == 2:
            samples = name_columns(list(sample.T))
    count = len(samples)
    bins = (
        binning.per_dimension(bins, count, "bins") if binning.is_sequence(bins) else [bins] * count
    )
    ranges = [None] * count if ranges is None else binning.per_dimension(ranges, count, "range")
    return samples, list(bins), list(ranges)


def _with_edges(
    call: Call, times: Array, name: str, bins: Any, ends: Any, key: str
) -> tuple[Array, Array]:
    """Return the samples and their bin edges in one unit. `key` follows `bins` in messages."""
    is_explicit = binning.is_sequence(bins)
    label = f"bins{key}" if is_explicit else f"range{key}"
    if not is_explicit and ends is None:
        ends = _extremes(times, name)
    given = as_times(bins if is_explicit else ends, times.dtype.kind, label)
    if is_chunked(given):
        raise UnsupportedError(f"{label} holds lazy times; pass the result of dask.compute")
    times, given = in_one_unit({name: times, label: given})
    if may_hold_nat(given) or (given.ndim == 1 and (given[:-1] > given[1:]).any()):
        raise InvalidProblemError(f"{label} is {given}; it must not decrease or hold NaT")
    if is_explicit:
        return times, given.copy()
    if given.shape != (2,):
        raise UnsupportedError(f"{label} has shape {given.shape}; it must be a pair")
    low, high = ticks(given).tolist()
    if isinstance(bins, str) and not key:
        ruled = call.to(histogram).without("flow", "density", "axis", "return_squares")
        bins = len(ruled.run(x=ticks(times), range=(low, high))[0])
    check_total_bins([count := binning.parse_num_bins(bins, f"bins{key}")])
    if high - low < count and call.get("density"):
        raise InvalidProblemError(
            f"{label} is {given}, so some of {count} bins have no width in {times.dtype}, and no "
            f"density; pass fewer bins, or cast {name} to a finer unit"
        )
    return times, view(_equal_edges(low, high, count), times.dtype)


def _extremes(times: Array, name: str) -> Array:
    if is_chunked(times):
        raise InvalidProblemError(f"range cannot be read from {name} without computing it; pass it")
    integers = ticks(times)
    low, high = (integers.min(), integers.max()) if times.size else (0, 1)
    if low == NAT:
        raise InvalidProblemError(f"{name} holds NaT, so its range is not finite; pass range")
    return np.array([low, high]).view(times.dtype)


def _equal_edges(low: int, high: int, count: int) -> Array:
    """Return equal edges, each rounded up. That moves no integer to another bin."""
    width, rest = divmod(high - low, count)
    steps = np.arange(count + 1, dtype=np.uint64)
    return (steps * width + (steps * rest + count - 1) // count).view(np.int64) + low
