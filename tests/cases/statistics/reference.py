"""The statistics and their derivatives in plain NumPy. A block is the rows of one segment."""

from functools import partial

import numpy as np

from tests.cases.records import Operation
from tests.cases.segment import reference, skipping
from tests.cases.segment.reference import members_of, pull_back, push_forward
from tests.support.checks import is_float

OPS = ("softmax", "log_softmax", "logsumexp", "var", "std")


def _total(block):
    """In extended precision, so that the reference is good for float64 too."""
    return block.sum(0, np.longdouble).astype(float)


def _shifted(block):
    """Less the maximum: rows of inf give 0, and rows of -inf stay so."""
    peak = block.max(0)
    return np.where(
        (block == peak) & (peak > -np.inf), 0, block - np.where(peak == -np.inf, 0, peak)
    )


def _log_total(block):
    """The logsumexp less the maximum; 0 if every row is -inf."""
    return np.log(np.maximum(_total(np.exp(_shifted(block))), 1))


def _log_softmax(block):
    return _shifted(block) - _log_total(block)


def _softmax(block):
    powers = np.exp(_shifted(block))
    return powers / np.maximum(_total(powers), 1)


def _centred(block):
    shifted = block - block[0]
    return shifted - _total(shifted) / len(block)


def _summary(op, block, correction, fill_value=0):
    if op == "logsumexp":
        return block.max(0) + _log_total(block)
    if len(block) <= correction:
        return fill_value
    variance = _total(_centred(block) ** 2) / (len(block) - correction)
    return np.sqrt(variance) if op == "std" else variance


def _partials(op, correction, block):
    if op == "logsumexp":
        return _softmax(block)
    divisor = (len(block) - correction) * (_summary(op, block, correction) if op == "std" else 0.5)
    return _centred(block) / np.where(divisor > 0, divisor, np.inf)


@np.errstate(all="ignore")
def _summarize(op, data, fill_value=None, correction=0, **segments):
    (count, members), fill_value = members_of(data, **segments), fill_value or 0
    values = np.full((count, *data.shape[1:]), fill_value, float)
    for segment, rows in members.items():
        values[segment] = _summary(op, data[rows].astype(float), correction, fill_value)
    return _rounded(values, data)


def _rounded(values, data):
    return values.astype(data.dtype) if is_float(data.dtype) else values


@np.errstate(all="ignore")
def _chain(rule, op, vector, data, correction=0, **segments):
    return rule(partial(_partials, op, correction), vector, data, **segments)


@np.errstate(all="ignore")
def _by_block(function, vector, data, **segments):
    """The rows that `function(block, its rows of vector)` gives; 0 for those that are dropped."""
    result = np.zeros(data.shape)
    for rows in members_of(data, **segments)[1].values():
        result[rows] = function(data[rows].astype(float), vector[rows].astype(float))
    return result


def _normalize(function, data, **segments):
    return _rounded(_by_block(lambda block, _: function(block), data, data, **segments), data)


def _less_mean(block, vector):
    return vector - _total(_softmax(block) * vector)


def _less_share(block, vector):
    return vector - _softmax(block) * _total(vector)


def _softmax_change(block, vector):
    return _softmax(block) * _less_mean(block, vector)


def _operation(name, op):
    """An exponential loses a rounding for each unit of its argument, which is up to 8 in size."""
    if op in ("softmax", "log_softmax"):
        forward = partial(_normalize, _softmax if op == "softmax" else _log_softmax)
        products = [_softmax_change] * 2 if op == "softmax" else [_less_share, _less_mean]
        rules = [partial(_by_block, product) for product in products]
    else:
        forward = partial(_summarize, op)
        rules = [partial(_chain, rule, op) for rule in (pull_back, push_forward)]
    ulps, floor = (8, 1) if "log" in op else (32 if op == "var" else 16, 0)
    forward = skipping.forward(members_of, forward, "softmax" not in op, "softmax" in op)
    return Operation(name, forward, ulps, floor, {"data": reference.skipping_derivative(*rules)})


BY_NAME = {
    name: _operation(name, op) for op in OPS for name in (f"segment_{op}", f"unsorted_segment_{op}")
}
OPERATIONS = list(BY_NAME.values())
operation = partial(reference.operation, among=BY_NAME)
