"""Sorted search in plain NumPy."""

import numpy as np

from tests.table.records import Operation
from tests.table.sort.reference import ranks


@np.errstate(invalid="ignore")
def _searchsorted(sorted_seq, values, side="left", sorter=None, index_dtype=None):
    table, queries = (np.asarray(x) for x in (sorted_seq, values))
    if sorter is not None:
        inside = (sorter >= 0) & (sorter < table.shape[-1])
        table = np.take_along_axis(table, np.where(inside, sorter, 0).astype(int), -1)
    both = [x.astype("float32") if x.dtype == "bfloat16" else x for x in (table, queries)]
    ranked = ranks(np.append(*both))
    table, queries = map(np.reshape, np.split(ranked, [table.size]), (table.shape, queries.shape))
    positions = np.empty(queries.shape, index_dtype or "int64")
    for row in np.ndindex(table.shape[:-1]):
        positions[row] = np.searchsorted(table[row], queries[row], side)
    return positions


SEARCHSORTED = Operation("searchsorted", _searchsorted)
OPERATIONS = [SEARCHSORTED]
