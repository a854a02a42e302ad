"""The static arguments of the search primitive."""

from math import prod
from typing import NamedTuple

from shoal._core.dtypes import DType
from shoal._core.primitive import Spec


class Search(NamedTuple):
    """`(table, queries, sorter)` to `(positions,)`, in the shape of `queries`.

    `table` is `[*batch, n]`, and `queries` is `[*batch, ...]`. A position counts the entries of the
    query's row that are less than it, or with `right` not greater. Both are converted to their
    `promoted` type, and ordered as sorts order them.

    `sorter` is optional, of any integer type, and shaped like `table`. It lists each row's entries
    in ascending order; an index outside the row gives the value 0. If a row is not in order, its
    positions are still from 0 to n.
    """

    right: bool
    index_dtype: DType


def sizes_of(table: Spec, queries: Spec) -> tuple[int, int, int]:
    """The number of rows, the entries of each, and the queries of each."""
    *batch, length = table.shape
    return prod(batch), length, prod(queries.shape[len(batch) :])
