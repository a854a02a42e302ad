"""The segment reductions and their derivatives in plain NumPy, one segment at a time."""

from collections import defaultdict
from functools import partial
from itertools import pairwise

import numpy as np

from tests.checks import is_float
from tests.table.records import Operation

OPS = ("sum", "mean", "max", "min", "prod")


def _members(data, segment_ids=None, num_segments=None, offsets=None, **_):
    """The number of segments, and the rows of each one that has any."""
    if offsets is not None:
        bounds = [min(max(bound, 0), len(data)) for bound in offsets.tolist()]
        spans = enumerate(pairwise(bounds))
        return len(bounds) - 1, {at: np.arange(*span) for at, span in spans if span[0] < span[1]}
    if num_segments is None:
        num_segments = max([-1, *segment_ids.tolist()]) + 1
    members = defaultdict(list)
    for row, segment in enumerate(segment_ids.tolist()):
        if 0 <= segment < num_segments:
            members[segment].append(row)
    return num_segments, {segment: np.array(rows) for segment, rows in members.items()}


def _widened(data):
    return data.astype(float) if is_float(data.dtype) else data


@np.errstate(all="ignore")
def reduce(op, data, fill_value=0, return_indices=False, index_dtype=None, **segments):
    count, members = _members(data, **segments)
    wide = _widened(data)
    values = np.full((count, *data.shape[1:]), 1 if op == "prod" else fill_value, wide.dtype)
    indices = np.full(values.shape, len(data), index_dtype or "int64")
    for segment, rows in members.items():
        values[segment] = np.asarray(getattr(wide[rows], op)(axis=0)).astype(wide.dtype)
        if return_indices:
            indices[segment] = rows[getattr(wide[rows], f"arg{op}")(axis=0)]
    values = values.astype(data.dtype)
    return (values, indices) if return_indices else values


def _partials(op, block):
    """The derivative of one segment's result by each of its elements."""
    if op == "prod":
        ones = np.ones_like(block[:1])
        before = np.cumprod(np.concatenate([ones, block[:-1]]), axis=0)
        after = np.cumprod(np.concatenate([ones, block[:0:-1]]), axis=0)[::-1]
        return before * after
    if op in ("max", "min"):
        return np.indices(block.shape)[0] == getattr(block, f"arg{op}")(axis=0)
    return np.full(block.shape, 1 / len(block) if op == "mean" else 1)


def vjp(op, cotangent, data, **segments):
    gradient = np.zeros(data.shape)
    for segment, rows in _members(data, **segments)[1].items():
        gradient[rows] = _partials(op, _widened(data[rows])) * cotangent[segment].astype(float)
    return gradient


def jvp(op, tangent, data, **segments):
    count, members = _members(data, **segments)
    change = np.zeros((count, *data.shape[1:]))
    for segment, rows in members.items():
        change[segment] = (_partials(op, _widened(data[rows])) * _widened(tangent[rows])).sum(0)
    return change


BY_NAME = {
    name: Operation(
        name,
        partial(reduce, op),
        ulps={"mean": 1, "prod": 4}.get(op, 0),
        differentiable="data",
        vjp=partial(vjp, op),
        jvp=partial(jvp, op),
    )
    for op in OPS
    for name in (f"segment_{op}", f"unsorted_segment_{op}")
}
OPERATIONS = list(BY_NAME.values())


def operation(op, order):
    """`order` is "sorted", "offsets", "unsorted" or "deterministic", which is unsorted too."""
    return BY_NAME[f"segment_{op}" if order in ("sorted", "offsets") else f"unsorted_segment_{op}"]
