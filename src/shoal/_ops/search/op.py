"""The static arguments of the search primitive."""

from math import prod
from typing import NamedTuple

from shoal._core.arrays import Spec
from shoal._core.derivative import zero_derivative
from shoal._core.dtypes import FLOAT64, DType, check_integer, promote_types
from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Primitive
from shoal._ops.search.rounding import is_64bit_integer, lossless_dtype


class Search(NamedTuple):
    """`(table, queries, sorter)` to `(positions,)`, in the shape of `queries`.

    `table` is `[*batch, n]`, and `queries` is `[*batch, ...]`. A position counts the entries of the
    query's row that are less than it, or with `right` not greater. They are compared exactly,
    and ordered as sorts order them.

    `sorter` is optional, of any integer type, and shaped like `table`. It lists each row's entries
    in ascending order; reading an index outside the row is an error. If a row is not in order, its
    positions are still from 0 to n.
    """

    right: bool
    index_dtype: DType


def comparison_dtype(entry: DType, query: DType) -> tuple[DType, bool]:
    """A type that holds every entry, and whether queries must be rounded to it."""
    common = promote_types(entry, query)
    rounds = common is FLOAT64 and (is_64bit_integer(entry) or is_64bit_integer(query))
    return lossless_dtype(entry) if rounds else common, rounds


def slice_sizes(table: Spec, queries: Spec) -> tuple[int, int, int]:
    """The number of rows, the entries of each, and the queries of each."""
    *batch, length = table.shape
    return prod(batch), length, prod(queries.shape[len(batch) :])


def _infer(params: Search, table: Spec, queries: Spec, sorter: Spec | None) -> tuple[Spec, ...]:
    batch = table.shape[:-1]
    if queries.shape[: len(batch)] != batch:
        raise InvalidProblemError(
            f"values has shape {queries.shape}, and sorted_seq {table.shape}; with a table for "
            f"each row, values must start with the axes {batch}"
        )
    if sorter:
        check_integer(sorter.dtype, "sorter")
    if sorter and sorter.shape != table.shape:
        raise InvalidProblemError(
            f"sorter has shape {sorter.shape}; it must have that of sorted_seq, {table.shape}"
        )
    return (Spec(queries.shape, params.index_dtype),)


SEARCH = Primitive(
    "search",
    infer=_infer,
    derivative=zero_derivative,
    batch_axes=(0, 0, 0),
    output_batch_axis=0,
)
