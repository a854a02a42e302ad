"""The segment reductions and their derivatives in plain NumPy, one segment at a time."""

from collections import defaultdict
from functools import partial
from itertools import pairwise

import numpy as np

from tests.checks import is_float
from tests.table.records import Derivative, Operation

OPS = ("sum", "mean", "max", "min", "prod")


def members_of(data, segment_ids=None, num_segments=None, offsets=None, **_):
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


def _messages(data, rows=None, weights=None, **_):
    """`data[rows] * weights`, with zeros for the rows outside `data`."""
    wide = _widened(data)
    if rows is None and weights is None:
        return wide
    rows = np.arange(len(data)) if rows is None else rows
    inside = (rows >= 0) & (rows < len(data))
    messages = np.zeros((len(rows), *data.shape[1:]), wide.dtype)
    messages[inside] = wide[rows[inside]]
    if weights is not None:
        messages.T[..., inside] *= _widened(weights[inside].astype(data.dtype)).T
    return messages


@np.errstate(all="ignore")
def reduce(op, data, fill_value=0, return_indices=False, index_dtype=None, **segments):
    wide = _messages(data, **segments)
    count, members = members_of(wide, **segments)
    values = np.full((count, *data.shape[1:]), 1 if op == "prod" else fill_value, wide.dtype)
    indices = np.full(values.shape, len(wide), index_dtype or "int64")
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


def pull_back(partials, cotangent, data, **segments):
    """The gradient of the rows `data`, if `partials(block)` is the derivative of a segment."""
    gradient = np.zeros(data.shape)
    for segment, rows in members_of(data, **segments)[1].items():
        gradient[rows] = partials(_widened(data[rows])) * cotangent[segment].astype(float)
    return gradient


def push_forward(partials, tangent, data, **segments):
    count, members = members_of(data, **segments)
    change = np.zeros((count, *data.shape[1:]))
    for segment, rows in members.items():
        change[segment] = (partials(_widened(data[rows])) * _widened(tangent[rows])).sum(0)
    return change


def _vjp(op, by, cotangent, data, rows=None, weights=None, **segments):
    messages = _messages(data, rows, weights)
    gradient = pull_back(partial(_partials, op), cotangent, messages, **segments)
    if by == "weights":
        return (gradient * _messages(data, rows)).sum(tuple(range(weights.ndim, data.ndim)))
    gradient = _messages(gradient, weights=weights)
    return (
        gradient
        if rows is None
        else reduce("sum", gradient, segment_ids=rows, num_segments=len(data))
    )


def _jvp(op, by, tangent, data, rows=None, weights=None, **segments):
    factors = {"data": data, "rows": rows, "weights": weights}
    changes, messages = _messages(**factors | {by: tangent}), _messages(**factors)
    return push_forward(partial(_partials, op), changes, messages, **segments)


BY_NAME = {
    name: Operation(
        name,
        partial(reduce, op),
        ulps={"mean": 1, "prod": 4}.get(op, 0),
        derivatives={
            by: Derivative(partial(_vjp, op, by), partial(_jvp, op, by))
            for by in ("data", "weights")
        },
    )
    for op in OPS
    for name in (f"segment_{op}", f"unsorted_segment_{op}")
}
OPERATIONS = list(BY_NAME.values())


def operation(op, order, among=BY_NAME):
    """`order` is "sorted" or "offsets"; or "unsorted", "deterministic" or "grouped"."""
    return among[f"segment_{op}" if order in ("sorted", "offsets") else f"unsorted_segment_{op}"]
