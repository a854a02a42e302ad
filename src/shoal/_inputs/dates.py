"""Runs the functions that order or move dates and durations on their int64 views."""

from typing import Any

import numpy as np

from shoal._core.arrays import Array
from shoal._core.errors import UnsupportedError
from shoal._inputs import date_histograms, date_reductions
from shoal._inputs.call import Call, map_values
from shoal._inputs.time_units import (
    NAT,
    as_times,
    fill_ticks,
    in_one_unit,
    may_hold_nat,
    shift,
    ticks,
    time_kind,
    view,
)

_RETURN_POSITIONS = {"argsort", "segment_argsort", "segment_rank"}
_ORDER = {"sort", "topk", "kthvalue", "unique", "unique_consecutive", *_RETURN_POSITIONS}
_ORDER |= {"segment_sort", "segment_topk"}


def call(call: Call) -> Any:
    operation = call.operation
    if operation in ("searchsorted", "digitize"):
        return _search(call)
    if operation in ("histogram", "histogram2d", "histogramdd"):
        return date_histograms.call(call)
    name = next((x for x in ("data", "x", "input", "padded") if x in call.arguments), "")
    if not (kind := time_kind(call.get(name))):
        return NotImplemented
    times = as_times(call.get(name), kind, name)
    if operation in _ORDER:
        return _order(call, name, times)
    if operation in ("to_padded", "from_padded"):
        fill = fill_ticks(call.get("fill_value"), times.dtype)
        result = call.run(**{name: ticks(times)}, fill_value=fill)
        return map_values(result, lambda values: view(values, times.dtype))
    if operation == "gather":
        return _gather(call, times)
    return date_reductions.call(call, times)


def _order(call: Call, name: str, times: Array) -> Any:
    """Sort or select, with NaT as the greatest value."""
    step = int(may_hold_nat(times))
    if step and not call.get("equal_nan", True):
        raise UnsupportedError(f"{name} may hold NaT, which always equals NaT; omit equal_nan")
    if call.takes("fill_value"):
        fill = np.array(fill_ticks(call.get("fill_value"), times.dtype))
        call = call.replace(fill_value=int(shift(fill, -step)))
    result = call.run(**{name: shift(ticks(times), -step)})
    if call.operation in _RETURN_POSITIONS:
        return result
    return map_values(result, lambda values: view(shift(values, step), times.dtype))


def _gather(call: Call, times: Array) -> Array:
    """An index that is out of range reads NaT, because 0 would be a date like any other."""
    result, index = call.run(input=ticks(times)), np.asarray(call.get("index"))
    result[(index < 0) | (index >= times.shape[call.get("axis")])] = NAT
    return view(result, times.dtype)


def _search(call: Call) -> Any:
    names = ("x", "bins") if call.operation == "digitize" else ("sorted_seq", "values")
    if not (kind := time_kind(*map(call.get, names))):
        return NotImplemented
    arrays = in_one_unit({name: as_times(call.get(name), kind, name) for name in names})
    step = int(any(map(may_hold_nat, arrays)))
    return call.run(**{name: shift(ticks(x), -step) for name, x in zip(names, arrays, strict=True)})
