"""Sorted search in plain NumPy."""

import numpy as np

from tests.cases.records import Operation
from tests.cases.sort.reference import ranks
from tests.support.checks import is_float


@np.errstate(invalid="ignore")
def exact(values):
    """As Python's own numbers, which compare exactly."""
    return (values.astype(float) if is_float(values.dtype) else values).astype(object)


@np.errstate(over="ignore")
def compared(given, other):
    """The array that `given` stands for beside `other`, whose precision a Python float takes."""
    if isinstance(given, np.ndarray):
        return given

    def one(x):
        if type(x) is not float or not (isinstance(other, np.ndarray) and is_float(other.dtype)):
            return x.item() if isinstance(x, np.generic) else x
        return near if np.isfinite(near := float(other.dtype.type(x))) else x

    return np.vectorize(one, [object])(np.array(given, object))


@np.errstate(invalid="ignore")
def _searchsorted(sorted_seq, values, side="left", sorter=None, index_dtype=None):
    table, queries = compared(sorted_seq, values), compared(values, sorted_seq)
    if sorter is not None:
        table = np.take_along_axis(table, np.asarray(sorter, int), -1)
    if table.dtype == queries.dtype != object:
        ranked = ranks(np.append(table, queries))
    else:
        both = np.append(exact(table), exact(queries))
        ranked = np.full(both.shape, both.size)
        ranked[both == both] = ranks(both[both == both])
    table, queries = map(np.reshape, np.split(ranked, [table.size]), (table.shape, queries.shape))
    positions = np.empty(queries.shape, index_dtype or "int64")
    for row in np.ndindex(table.shape[:-1]):
        positions[row] = np.searchsorted(table[row], queries[row], side)
    return positions


SEARCHSORTED = Operation("searchsorted", _searchsorted)
OPERATIONS = [SEARCHSORTED]
