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


def scan(op, data, exclusive=False, dtype=None, **segments):
    widens = op in ("sum", "prod") and not is_float(data.dtype)
    dtype = np.dtype(dtype or (np.zeros(0, data.dtype).sum().dtype if widens else data.dtype))

    def accumulate(rows):
        scanned = UFUNCS[op].accumulate(rows, 0, rows.dtype)
        return _delayed(scanned, _identity(op, dtype)) if exclusive else scanned

    with np.errstate(all="ignore"):
        wide = data.astype(float if is_float(dtype) else dtype)
        return _by_segment(accumulate, [wide], **segments).astype(dtype)


def _steps(op, x):
    """The derivatives of each inclusive result by the one before it, and by its own row."""
    before = _delayed(UFUNCS[op].accumulate(x, 0), _identity(op, x.dtype))
    if op in ("sum", "prod"):
        return (x, before) if op == "prod" else (np.ones_like(x), np.ones_like(x))
    wins = ((x > before if op == "max" else x < before) | np.isnan(x)) & ~np.isnan(before)
    wins[0] = True
    return 1.0 - wins, 1.0 * wins


def _jvp(op, tangent, data, exclusive=False, dtype=None, **segments):
    def push(tangent, x):
        by_previous, by_row = _steps(op, x)
        change = by_row * tangent
        for at in range(1, len(x)):
            change[at] += by_previous[at] * change[at - 1]
        return _delayed(change) if exclusive else change

    return _by_segment(push, [tangent.astype(float), data.astype(float)], **segments)


def _vjp(op, cotangent, data, exclusive=False, dtype=None, **segments):
    def pull(cotangent, x):
        by_previous, by_row = _steps(op, x)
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
