"""Reduces and scans the segments of dates and durations, in which NaT acts as NaN does."""

from typing import Any

import numpy as np

from shoal._core.arrays import Array, ValuesAndIndices
from shoal._core.errors import UnsupportedError
from shoal._inputs.call import Call, kinds_in, map_values
from shoal._inputs.time_units import NAT, fill_ticks, may_hold_nat, ticks, view
from shoal._interop.operands import is_chunked
from shoal._ops.lengths.api import segment_count
from shoal._ops.missing import SkipNaT
from shoal._ops.scan.api import segment_cummax, segment_cummin
from shoal._ops.segment.api import segment_min, segment_sum
from shoal._ops.segment.unsorted import unsorted_segment_min, unsorted_segment_sum
from shoal._ops.segment_sort.api import segment_quantile
from shoal._ops.segment_sort.quantiles import METHODS

_GREATEST_FLOAT = np.nextafter(2.0**63, 0)  # that int64 holds


def call(call: Call, times: Array) -> Any:
    operation, dtype = call.operation, times.dtype
    if not (reduce := _REDUCTIONS.get(operation)):
        return NotImplemented
    if is_sum := operation in ("segment_sum", "segment_cumsum"):
        if dtype.kind == "M":
            raise UnsupportedError("data holds dates, which have no sum; subtract a date from them")
        if call.get("dtype") is not None:
            raise UnsupportedError("data holds durations, whose sum keeps their type; omit dtype")
    if call.get("weights") is not None and operation not in ("segment_sum", "segment_mean"):
        raise UnsupportedError(f"data has type {dtype}, which takes weights only in a sum or mean")
    if is_sum and "f" in kinds_in(call.get("weights")):
        raise UnsupportedError("weights holds floats, but a sum of durations takes only integers")
    unit = np.dtype(dtype.str.replace("M", "m")) if operation == "segment_std" else dtype
    if operation != "segment_count" and call.takes("fill_value"):
        given = call.get("fill_value")
        call = call.replace(fill_value=0 if is_sum and given is None else fill_ticks(given, unit))
    # From here on, `skip_nan` is present only if there may be a NaT, and says what to do with it.
    skips, call = call.skips_nan, call.without("skip_nan").replace(data=ticks(times))
    result = reduce(call.replace(skip_nan=skips and SkipNaT) if may_hold_nat(times) else call)
    if operation == "segment_count":
        return result
    return map_values(result, lambda values: view(values, unit))


def _propagates(call: Call) -> bool:
    return call.get("skip_nan") is False


def _minimum(call: Call) -> Call:
    """Return the call whose result is NaT for just those segments that hold one."""
    minimum = call.to(segment_min, unsorted_segment_min)
    return minimum.without("weights").replace(fill_value=0)


def _with_nat(call: Call, result: Array) -> Array:
    return np.where(_minimum(call).run() == NAT, NAT, result) if _propagates(call) else result


def _max(call: Call) -> Any:
    if not (_propagates(call) and call.get("return_indices")):
        return _with_nat(call, call.run())
    greatest, least = call.run(), _minimum(call).run()
    pairs = zip(least, greatest, strict=True)
    return ValuesAndIndices(*(np.where(least.values == NAT, *pair) for pair in pairs))


def _sum(call: Call) -> Array:
    return _with_nat(call, call.run())


def _count(call: Call) -> Array:
    if call.get("rows") is None and not any(map(is_chunked, call.arguments.values())):
        return call.to(segment_count).without("fill_value").run()
    valid = call.get("data") != NAT  # A sum also takes `rows`, and works across chunks.
    summing = call.to(segment_sum, unsorted_segment_sum)
    return summing.without("fill_value", "skip_nan").run(data=valid)


@np.errstate(over="ignore")
def _mean(call: Call) -> Array:
    """Return the exact mean, rounded toward 0 as in NumPy and pandas."""
    if call.get("weights") is not None:
        return _in_floats(call)
    summing = call.to(segment_sum, unsorted_segment_sum)
    guess = call.run(fill_value=0).clip(NAT, _GREATEST_FLOAT).astype(np.int64)
    count = _count(call)
    # The sum and the product may wrap, but their difference is small, and so it is exact.
    excess, divisor = summing.run(fill_value=0) - guess * count, np.maximum(count, 1)
    mean = guess + excess // divisor
    mean = mean + ((mean < 0) & (excess % divisor != 0))
    return _with_nat(call, np.where(count == 0, call.get("fill_value"), mean))


@np.errstate(over="ignore")
def _in_floats(call: Call) -> Array:
    """Compute on each time's offset from the latest, which float64 rounds far less."""
    data = call.get("data")
    latest = data.max() if data.size else 0
    offsets = np.where(data == NAT, np.nan, -1.0 * view(latest - data, np.uint64))
    found = call.run(data=offsets, fill_value=-np.inf, skip_nan=call.get("skip_nan") is SkipNaT)
    whole = np.rint(np.where(np.isfinite(found), found, 0))
    # An offset may be beyond int64, but half of it is not. Adding it then wraps back into range.
    result = (whole // 2).astype(np.int64) * 2 + (whole % 2).astype(np.int64)
    if call.operation != "segment_std":
        result = latest + result
    result = np.where(np.isfinite(found), result, NAT)
    return np.where(found == -np.inf, call.get("fill_value"), result)


@np.errstate(over="ignore")
def _quantile(call: Call) -> Array:
    """Interpolate between the lower and the higher quantile, which are both exact."""
    if call.operation == "segment_median":
        call = call.to(segment_quantile).replace(q=0.5, method="midpoint")
    method = call.get("method", "linear")
    if not (isinstance(method, str) and method in METHODS and METHODS[method].interpolates):
        return _with_nat(call, call.run())
    if method not in ("linear", "midpoint"):
        return _in_floats(call)
    lower = call.run(method="lower")
    gap = view(call.run(method="higher") - lower, np.uint64)
    step = gap // 2
    if method == "linear":
        count, q = _count(call), np.asarray(call.get("q"), float)
        weight = (count - 1) * q.reshape(q.shape + (1,) * count.ndim) % 1
        # Each half is measured from its nearer end, so that no product can overflow.
        part = np.rint(gap * np.minimum(weight, 1 - weight)).astype(np.uint64)
        step = np.where(weight == 0.5, step, np.where(weight < 0.5, part, gap - part))
    return _with_nat(call, lower + view(step, np.int64))


def _cumsum(call: Call) -> Array:
    if not _propagates(call):
        return call.run()
    return np.where(call.to(segment_cummin).run() == NAT, NAT, call.run())


@np.errstate(over="ignore")
def _running_extreme(call: Call) -> Array:
    """Scan unsigned keys in which NaT is 0, which is also what a skipped row gets.

    A running maximum passes over 0, and a running minimum keeps it. Negation reverses the order of
    all times but NaT, so either scan can serve for the other.
    """
    scan = segment_cummin if _propagates(call) else segment_cummax
    data, reverses = call.get("data"), scan is not call.function
    keys = view(NAT - data if reverses else data - NAT, np.uint64)
    found = view(call.to(scan).without("skip_nan").run(data=keys), np.int64)
    if scan is segment_cummin and call.get("exclusive"):  # Its identity has every bit set.
        found = np.where(found == -1, 0, found)
    return NAT - found if reverses else found + NAT


_REDUCTIONS: dict[str, Any] = {
    **dict.fromkeys(["segment_min", "segment_first", "segment_last", "segment_count"], Call.run),
    **dict.fromkeys(["segment_median", "segment_quantile"], _quantile),
    **dict.fromkeys(["segment_cummax", "segment_cummin"], _running_extreme),
    "segment_max": _max,
    "segment_sum": _sum,
    "segment_cumsum": _cumsum,
    "segment_mean": _mean,
    "segment_std": _in_floats,
}
