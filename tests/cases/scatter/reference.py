"""Gathers and scatters in plain NumPy. A scatter is a reduction whose segments are the cells."""

from functools import partial

import numpy as np

from tests.cases.records import Derivative, Operation
from tests.cases.segment import reference as segment


def cells_of(input, axis, index):
    """The position in the flattened `input` that each element of `index` names; -1 for none."""
    inside = (index >= 0) & (index < input.shape[axis])
    places = [place[inside] for place in np.indices(index.shape)]
    places[axis] = index[inside].astype(int)
    cells = np.full(index.shape, -1)
    if inside.any():
        cells[inside] = np.ravel_multi_index(places, input.shape)
    return cells


def _gather(input, axis, index):
    return np.append(input, np.zeros(1, input.dtype))[cells_of(input, axis, index)]


def _segments(input, axis, index, updates, include_self=True, **_):
    """Which cells get an update, and the arguments that reduce those: `input`, then `updates`."""
    cells = cells_of(input, axis, index).ravel()
    touched = np.bincount(cells + 1, minlength=input.size + 1)[1:] > 0
    own = np.where(touched & include_self, np.arange(input.size), -1)
    ids = {"segment_ids": np.append(own, cells), "num_segments": input.size}
    return touched.reshape(input.shape), {"data": np.append(input, updates), **ids}


def _scatter(reduction, input, **arguments):
    touched, segments = _segments(input, **arguments)
    result = reduction.reference(dtype=input.dtype, **segments)
    return np.where(touched, result.reshape(input.shape), input)


def _vjp(reduction, by, cotangent, input, updates, **arguments):
    touched, segments = _segments(input, updates=updates, **arguments)
    gradient = reduction.derivatives["data"].vjp(cotangent.ravel(), **segments)
    if by == "updates":
        return gradient[input.size :].reshape(updates.shape)
    return np.where(touched, gradient[: input.size].reshape(input.shape), cotangent.astype(float))


def _jvp(reduction, by, tangent, input, updates, **arguments):
    touched, segments = _segments(input, updates=updates, **arguments)
    tangents = {"input": np.zeros(input.shape), "updates": np.zeros(updates.shape)}
    tangents[by] = tangent.astype(float)
    change = reduction.derivatives["data"].jvp(np.append(*tangents.values()), **segments)
    return np.where(touched, change.reshape(input.shape), tangents["input"])


def _operation(name, op):
    reduction = segment.operation(op, "unsorted")
    derivatives = {
        by: Derivative(partial(_vjp, reduction, by), partial(_jvp, reduction, by))
        for by in ("input", "updates")
    }
    return Operation(name, partial(_scatter, reduction), reduction.ulps, derivatives=derivatives)


def _gather_vjp(cotangent, input, axis, index):
    updates = cotangent.astype(float)
    return SCATTER_ADD.reference(np.zeros(input.shape), axis=axis, index=index, updates=updates)


def _gather_jvp(tangent, input, axis, index):
    return _gather(tangent.astype(float), axis, index)


GATHER = Operation(
    "gather", _gather, derivatives={"input": Derivative(_gather_vjp, _gather_jvp)}, keeps_bits=True
)
SCATTER_ADD = _operation("scatter_add", "sum")
SCATTER_REDUCE = {op: _operation("scatter_reduce", op) for op in segment.OPS}
BY_OP = {"gather": GATHER, "add": SCATTER_ADD, **SCATTER_REDUCE}
OPERATIONS = list(BY_OP.values())
