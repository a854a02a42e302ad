"""The scans and their derivatives in plain NumPy, one segment at a time."""

from functools import partial

import numpy as np

from tests.cases.records import Derivative, Operation
from tests.cases.segment.reference import BY_NAME, members_of
from tests.support.checks import is_float

UFUNCS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


def _identity(op, dtype):
    if is_float(dtype):
        least, greatest = -np.inf, np.inf
    else:
        least, greatest = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return {"sum": 0, "prod": 1, "max": least, "min": greatest}[op]


def _delayed(rows, first=0):
    """Each row's predecessor."""
    return np.concatenate([np.full_like(rows[:1], first), rows[:-1]])


@np.errstate(all="ignore")
def _by_segment(function, arrays, reverse=False, **segments):
    """Apply `function` to the rows of each segment, in the order in which they are scanned."""
    result = np.zeros_like(arrays[0])
    for rows in members_of(arrays[0], **segments)[1].values():
        rows = rows[::-1] if reverse else rows
        result[rows] = function(*(array[rows] for array in arrays))
    return result


def _accumulate(op, x, exclusive, skip_nan):
    """The scan of one segment."""
    start = _identity(op, x.dtype)
    if not (skip_nan and is_float(x.dtype)):
        scanned = UFUNCS[op].accumulate(x, 0, x.dtype)
    elif op in ("max", "min"):
        scanned, start = getattr(np, f"f{op}").accumulate(x, 0), np.nan
    else:
        scanned = getattr(np, f"nancum{op}")(x, 0)
    return _delayed(scanned, start) if exclusive else scanned


def scan(op, data, exclusive=False, dtype=None, skip_nan=False, **segments):
    widens = op in ("sum", "prod") and not is_float(data.dtype)
    dtype = np.dtype(dtype or (np.zeros(0, data.dtype).sum().dtype if widens else data.dtype))
    accumulate = partial(_accumulate, op, exclusive=exclusive, skip_nan=skip_nan)
    with np.errstate(all="ignore"):
        wide = data.astype(float if is_float(dtype) else dtype)
        return _by_segment(accumulate, [wide], **segments).astype(dtype)


def _steps(op, x, skip_nan):
    """The derivatives of each inclusive result by the one before it, and by its own row."""
    before, skipped = _accumulate(op, x, True, skip_nan), np.isnan(x) & skip_nan
    if op in ("sum", "prod"):
        by_previous, by_row = (x, before) if op == "prod" else (1.0, 1.0)
        return np.where(skipped, 1, by_previous), np.where(skipped, 0, by_row)
    wins = x > before if op == "max" else x < before
    if skip_nan:
        wins = (wins | np.isnan(before)) & ~skipped
    else:
        wins = (wins | np.isnan(x)) & ~np.isnan(before)
        wins[0] = True
    return 1.0 - wins, 1.0 * wins


def _jvp(op, tangent, data, exclusive=False, dtype=None, skip_nan=False, **segments):
    def push(tangent, x):
        by_previous, by_row = _steps(op, x, skip_nan)
        change = by_row * tangent
        for at in range(1, len(x)):
            change[at] += by_previous[at] * change[at - 1]
        return _delayed(change) if exclusive else change

    return _by_segment(push, [tangent.astype(float), data.astype(float)], **segments)


def _vjp(op, cotangent, data, exclusive=False, dtype=None, skip_nan=False, **segments):
    def pull(cotangent, x):
        by_previous, by_row = _steps(op, x, skip_nan)
        total = _delayed(cotangent[::-1])[::-1] if exclusive else cotangent
        for at in range(len(x) - 1, 0, -1):
            total[at - 1] += by_previous[at] * total[at]
        return by_row * total

    return _by_segment(pull, [cotangent.astype(float), data.astype(float)], **segments)


SCANS = {
    op: Operation(
        f"segment_cum{op}",
        partial(scan, op),
        ulps=4 * (op == "prod"),
        derivatives={"data": Derivative(partial(_vjp, op), partial(_jvp, op))},
        typed=BY_NAME["segment_sum"].typed,
    )
    for op in UFUNCS
}
OPERATIONS = list(SCANS.values())
