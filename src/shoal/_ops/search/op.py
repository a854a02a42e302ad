"""The search primitive: static parameters and checks."""

from math import prod
from typing import NamedTuple

from shoal._core.arrays import Spec
from shoal._core.derivative import zero_derivative
from shoal._core.dtypes import DType, check_integer
from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Primitive


class Search(NamedTuple):
    """Maps `(seq, queries, sorter)` to `(positions,)`, which has the shape of `queries`.

    `seq` is `[*batch, n]`, and `queries` is `[*batch, ...]`. A position is the lower bound of a
    query in its slice of `seq`, or with `right` the upper bound. Comparisons are exact, and use the
    order of `sort`. If a slice is not sorted, its positions are still from 0 to n.

    `sorter` is optional, has any integer dtype, and is shaped like `seq`. It lists the elements of
    each slice in ascending order. Reading an index that is out of range is an error.
    """

    right: bool
    index_dtype: DType


def slice_sizes(seq: Spec, queries: Spec) -> tuple[int, int, int]:
    """Return the number of slices, the length of each, and the number of queries for each."""
    *batch, length = seq.shape
    return prod(batch), length, prod(queries.shape[len(batch) :])


def _infer(params: Search, seq: Spec, queries: Spec, sorter: Spec | None) -> tuple[Spec, ...]:
    batch = seq.shape[:-1]
    if queries.shape[: len(batch)] != batch:
        raise InvalidProblemError(
            f"values has shape {queries.shape}, and sorted_seq {seq.shape}; with a sequence for "
            f"each row, values must start with the axes {batch}"
        )
    if sorter:
        check_integer(sorter.dtype, "sorter")
    if sorter and sorter.shape != seq.shape:
        raise InvalidProblemError(
            f"sorter has shape {sorter.shape}; it must have that of sorted_seq, {seq.shape}"
        )
    return (Spec(queries.shape, params.index_dtype),)


SEARCH = Primitive(
    "search", infer=_infer, derivative=zero_derivative, batch_axes=(0, 0, 0), output_batch_axis=0
)
