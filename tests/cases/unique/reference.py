"""`unique` and `unique_consecutive` in plain Python, one item at a time."""

from collections import defaultdict
from functools import partial
from itertools import groupby

import numpy as np

from tests.cases.records import Derivative, Operation
from tests.cases.sort.reference import ranks

SWITCHES = ("return_index", "return_inverse", "return_counts")


def _items(x, axis):
    return x.ravel() if axis is None else np.moveaxis(x, axis, 0)


def _equal_items(keys):
    members = defaultdict(list)
    for position, key in enumerate(keys):
        members[key].append(position)
    return [members[key] for key in sorted(members)]


def _runs(keys):
    return [list(run) for _, run in groupby(range(len(keys)), keys.__getitem__)]


def _unique(
    classify,
    array,
    x,
    axis=None,
    size=None,
    fill_value=0,
    index_dtype=None,
    equal_nan=True,
    **switches,
):
    """The results for `x`, with the values taken from `array`."""
    items = _items(array, axis)
    keys = [tuple(item.ravel().tolist()) for item in _items(ranks(x), axis)]
    if not equal_nan:
        apart = [(item != item).any() for item in _items(x, axis)]
        keys = [(*key, at if apart[at] else -1) for at, key in enumerate(keys)]
    classes = classify(keys)
    size, dtype = len(classes) if size is None else size, index_dtype or "int64"
    values = np.full((size, *items.shape[1:]), fill_value, array.dtype)
    first, counts = np.full(size, len(items), dtype), np.zeros(size, dtype)
    inverse = np.empty(len(items), dtype)
    for number, members in enumerate(classes):
        inverse[members] = number
        if number < size:
            values[[number]] = items[members[:1]]
            first[number], counts[number] = members[0], len(members)
    if axis is None:
        inverse = inverse.reshape(x.shape)
    else:
        values = np.moveaxis(values, 0, axis)
    extras = zip(SWITCHES, (first, inverse, counts), strict=True)
    wanted = [output for name, output in extras if switches.get(name)]
    return (values, *wanted) if wanted else values


def _taken(classify, array, x, fill, axis=None, size=None, equal_nan=True, **_):
    return _unique(classify, array, x, axis, size, fill, equal_nan=equal_nan)


def _vjp(classify, cotangent, x, **options):
    gradient = np.zeros(x.size + 1)  # spare places point at the last
    sources = _taken(classify, np.arange(x.size).reshape(x.shape), x, x.size, **options)
    gradient[sources] = cotangent
    return gradient[:-1].reshape(x.shape)


def _operation(name, classify):
    return Operation(
        name,
        lambda x, **options: _unique(classify, x, x, **options),
        derivatives={
            "x": Derivative(
                partial(_vjp, classify),
                lambda tangent, x, **options: _taken(
                    classify, tangent.astype(float), x, 0, **options
                ),
            )
        },
        keeps_bits=True,
    )


UNIQUE = _operation("unique", _equal_items)
CONSECUTIVE = _operation("unique_consecutive", _runs)
OPERATIONS = [UNIQUE, CONSECUTIVE]
