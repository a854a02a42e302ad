"""Sorting and selection in plain NumPy. Each function is the positions that it takes from `x`."""

import numpy as np

from tests.cases.records import Derivative, Operation
from tests.support.checks import is_float


@np.errstate(invalid="ignore")
def ranks(x):
    """Integers in the order of `x`: one for both zeros, and the greatest for every NaN."""
    comparable = x.astype(float) if is_float(x.dtype) else x
    return np.unique(comparable.ravel(), return_inverse=True)[1].reshape(x.shape)


def _order(x, axis, descending=False):
    return np.argsort(-ranks(x) if descending else ranks(x), axis, kind="stable")


def _first(x, axis, k, largest=True):
    return _order(x, axis, largest).take(np.arange(k), axis)


def _kth(x, axis, k):
    return _order(x, axis).take([k - 1], axis)


def _operation(name, choose):
    def take(array, x, axis=-1, index_dtype=None, **options):
        positions = choose(x, axis, **options).astype(index_dtype or "int64")
        results = np.take_along_axis(array, positions, axis), positions
        return tuple(result.squeeze(axis) if choose is _kth else result for result in results)

    def vjp(cotangent, x, **options):
        gradient = np.zeros(x.size)
        gradient[take(np.arange(x.size).reshape(x.shape), x, **options)[0]] = cotangent
        return gradient.reshape(x.shape)

    def jvp(tangent, **arguments):
        return take(tangent.astype(float), **arguments)[0]

    return Operation(
        name,
        lambda x, **options: take(x, x, **options),
        derivatives={"x": Derivative(vjp, jvp)},
        keeps_bits=True,
    )


SORT = _operation("sort", _order)
ARGSORT = Operation("argsort", lambda **arguments: SORT.reference(**arguments)[1])
TOPK = _operation("topk", _first)
KTHVALUE = _operation("kthvalue", _kth)
OPERATIONS = [SORT, ARGSORT, TOPK, KTHVALUE]
