"""The segment reductions and their derivatives in plain NumPy, one segment at a time."""

from collections import defaultdict
from functools import partial
from itertools import pairwise

import numpy as np

from tests.cases.records import Derivative, Operation
from tests.cases.segment import skipping
from tests.support.checks import is_float

OPS = ("sum", "mean", "max", "min", "prod")


def members_of(data, segment_ids=None, num_segments=None, offsets=None, skipped=(), **_):
    """The number of segments, and the rows of each one that has any."""
    if offsets is not None:
        bounds = [min(max(bound, 0), len(data)) for bound in offsets.tolist()]
        num_segments, segment_ids = len(bounds) - 1, np.full(len(data), -1)
        for segment, span in enumerate(pairwise(bounds)):
            segment_ids[slice(*span)] = segment
    if num_segments is None:
        num_segments = max([-1, *segment_ids.tolist()]) + 1
    members = defaultdict(list)
    for row, segment in enumerate(segment_ids.tolist()):
        if 0 <= segment < num_segments and row not in skipped:
            members[segment].append(row)
    return num_segments, {segment: np.array(rows) for segment, rows in members.items()}


def _widened(data):
    return data.astype(float) if is_float(data.dtype) else data


def _outside(data, rows):
    """The positions in `rows` that name no row of `data`."""
    return set() if rows is None else set(np.flatnonzero((rows < 0) | (rows >= len(data))).tolist())


def _messages(data, rows=None, weights=None):
    """`data[rows] * weights`, with zeros for the rows outside `data`."""
    wide = _widened(data)
    if rows is None and weights is None:
        return wide
    rows = np.arange(len(data)) if rows is None else rows
    inside = (rows >= 0) & (rows < len(data))
    messages = np.zeros((len(rows), *data.shape[1:]), wide.dtype)
    messages[inside] = wide[rows[inside]]
    if weights is not None:
        messages.T[..., inside] *= weights[inside].astype(wide.dtype).T
    return messages


def _result_type(op, data, weights):
    if op == "mean" and not is_float(data.dtype):
        return np.dtype(float)
    if is_float(data.dtype) or (op in ("max", "min") and weights is None):
        return data.dtype
    return np.zeros(0, np.result_type(data, data if weights is None else weights)).sum().dtype


@np.errstate(all="ignore")
def reduce(
    op,
    data,
    rows=None,
    weights=None,
    dtype=None,
    fill_value=None,
    return_indices=False,
    index_dtype=None,
    **segments,
):
    dtype = dtype or _result_type(op, data, weights)
    wide = _messages(data.astype(float if is_float(dtype) else dtype), rows, weights)
    count, members = members_of(wide, skipped=_outside(data, rows), **segments)
    fill_value = int(op == "prod") if fill_value is None else fill_value
    values = np.full((count, *data.shape[1:]), fill_value, wide.dtype)
    indices = np.full(values.shape, len(wide), index_dtype or "int64")
    for segment, own in members.items():
        values[segment] = np.asarray(getattr(wide[own], op)(axis=0)).astype(wide.dtype)
        if op == "mean" and weights is not None:
            sums = wide[own].sum(0)[None], _widened(weights[own]).sum(0)[None]
            values[segment] = _over(*sums, fill_value)[0]
        if return_indices:
            indices[segment] = own[getattr(wide[own], f"arg{op}")(axis=0)]
    values = values.astype(dtype)
    return (values, indices) if return_indices else values


@np.errstate(all="ignore")
def _over(table, divisors, fill_value=0):
    """`fill_value` where the divisor, which may lack trailing axes, is 0."""
    return np.where(divisors.T == 0, fill_value, table.T / divisors.T).T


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


def _mean_and_divisors(data, rows, weights, **segments):
    """The weighted means and the sums of the weights, in float64."""
    ones = np.ones((len(data), *weights.shape[1:]))
    totals = [reduce("sum", x, rows, weights, "float64", **segments) for x in (data, ones)]
    return _over(*totals), totals[1]


@np.errstate(all="ignore")
def _vjp(op, by, cotangent, data, rows=None, weights=None, dtype=None, **segments):
    messages, skipped = _messages(data, rows, weights), _outside(data, rows)
    kept = pull_back(np.ones_like, np.ones(cotangent.shape), messages, skipped=skipped, **segments)
    factors = _messages(data, rows)
    if op == "mean" and weights is not None:
        mean, divisors = _mean_and_divisors(data, rows, weights, **segments)
        op, cotangent = "sum", _over(_widened(cotangent), divisors)
        factors = factors - pull_back(np.ones_like, mean, messages, **segments)
    gradient = pull_back(partial(_partials, op), cotangent, messages, skipped=skipped, **segments)
    if by == "weights":
        return np.where(kept, gradient * factors, 0).sum(tuple(range(weights.ndim, data.ndim)))
    gradient = np.where(kept, _messages(gradient, weights=weights), 0)
    return (
        gradient
        if rows is None
        else reduce("sum", gradient, segment_ids=rows, num_segments=len(data))
    )


def _jvp(op, by, tangent, data, rows=None, weights=None, dtype=None, **segments):
    factors = {"data": data, "rows": rows, "weights": weights}
    changes, messages = _messages(**factors | {by: tangent}), _messages(**factors)
    push = partial(push_forward, data=messages, skipped=_outside(data, rows), **segments)
    if op != "mean" or weights is None:
        return push(partial(_partials, op), changes)
    mean, divisors = _mean_and_divisors(**factors, **segments)
    if by == "weights":
        changes -= _messages(pull_back(np.ones_like, mean, messages, **segments), weights=tangent)
    return _over(push(np.ones_like, changes), divisors)


def _typed(result, arguments, backend):
    """PyTorch widens small unsigned integers to int64."""
    widened = result.dtype == "uint64" and arguments["data"].dtype != "uint64"
    return result.astype("int64") if widened and backend.framework == "torch" else result


def _truth(op, data, fill_value=None, **options):
    fill_value = op == "min" if fill_value is None else fill_value
    return reduce(op, data != 0, fill_value=fill_value, **options)


def skipping_derivative(vjp, jvp, by="data"):
    return Derivative(*(skipping.product(members_of, f, by, f is vjp) for f in (vjp, jvp)))


BY_NAME = {
    name: Operation(
        name,
        skipping.forward(members_of, partial(reduce, op), op not in ("sum", "prod")),
        ulps={"mean": 1, "prod": 4}.get(op, 0),
        derivatives={
            by: skipping_derivative(partial(_vjp, op, by), partial(_jvp, op, by), by)
            for by in ("data", "weights")
        },
        typed=_typed,
    )
    for op in OPS
    for name in (f"segment_{op}", f"unsorted_segment_{op}")
}
LOGICAL = {
    name: Operation(name, skipping.forward(members_of, partial(_truth, op), False))
    for word, op in (("any", "max"), ("all", "min"))
    for name in (f"segment_{word}", f"unsorted_segment_{word}")
}
OPERATIONS = [*BY_NAME.values(), *LOGICAL.values()]


def operation(op, order, among=BY_NAME):
    """`order` is "sorted" or "offsets"; or "unsorted", "deterministic" or "grouped"."""
    return among[f"segment_{op}" if order in ("sorted", "offsets") else f"unsorted_segment_{op}"]
