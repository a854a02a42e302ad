"""The vector arithmetic of sum, mean, product, maximum and minimum.

A partial result is a `total` and an integer, `found`. For a maximum or a minimum, `found` is the
row that holds it; LLVM drops that work if a kernel does not store it. For a product of floats,
`found` is the exponent (see `scaled.py`).

The reductions in `MARKED` also find the columns that have no valid element. A missing element comes
as the identity, and each lane has a *mark* in place of its row. For a sum or a mean, the mark is 1
or 0, and `found` counts the valid elements. For a maximum or a minimum it is the row, or
`missing_mark`, which is greater than any row.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._core.dtypes import DType, identity_of
from shoal._runtime.cpu.elements import MARKED, has_exponent, load_dtype
from shoal._runtime.cpu.lib.compiler import inline
from shoal._runtime.cpu.lib.integers import keep_branch, minimum, select
from shoal._runtime.cpu.lib.lanes import any_true
from shoal._runtime.cpu.lib.scaled import multiply


class Reducer(NamedTuple):
    identity: Any
    absorb: Callable[[Any, Any, Any, Any], tuple[Any, Any]]
    merge: Callable[[Any, Any, Any, Any], tuple[Any, Any]]


def reducer(op: str, accumulator: DType) -> Reducer:
    """Return the identity, and the steps that `absorb` a later row or `merge` a later total."""
    marked, op = op in MARKED, MARKED.get(op, op)
    largest, product = op == "max", op == "prod"

    @inline
    def compare(total: Any, found: Any, value: Any, row: Any) -> tuple[Any, Any]:
        # NaN propagation: the first NaN wins, and no comparison replaces it.
        if any_true(value != value):
            keep_branch()
            first = (value != value) & (total == total)
            total, found = select(first, value, total), select(first, row, found)
        wins = value > total if largest else value < total
        return select(wins, value, total), select(wins, row, found)

    @inline
    def accumulate(total: Any, found: Any, value: Any, row: Any) -> tuple[Any, Any]:
        return total * value if product else total + value, found

    @inline
    def scale(total: Any, found: Any, value: Any, row: Any) -> Any:
        return multiply(total, found, value)

    @inline
    def merge_scaled(total: Any, found: Any, value: Any, exponent: Any) -> Any:
        return multiply(total, found + exponent, value)

    @inline
    def compare_marked(total: Any, found: Any, value: Any, mark: Any) -> tuple[Any, Any]:
        # The minimum records a first valid element that only ties with the identity.
        return compare(total, minimum(found, mark), value, mark)

    @inline
    def add_marked(total: Any, found: Any, value: Any, mark: Any) -> tuple[Any, Any]:
        return total + value, found + mark

    if has_exponent(op, accumulator):
        return Reducer(_identity(op, accumulator), scale, merge_scaled)
    absorb: Callable[..., tuple[Any, Any]] = add_marked if marked else accumulate
    if op in ("max", "min"):
        absorb = compare_marked if marked else compare
    return Reducer(_identity(op, accumulator), absorb, absorb)


def _identity(op: str, dtype: DType) -> Any:
    return np.dtype(load_dtype(dtype).name).type(identity_of(op, dtype))
