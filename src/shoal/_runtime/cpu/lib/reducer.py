"""The vector arithmetic of sum, mean, product, maximum and minimum.

A partial result is a `total` and an integer, `found`. For a maximum or a minimum, `found` is the
row that holds it; LLVM drops that work if a kernel does not store it. For a product of floats,
`found` is the exponent (see `scaled.py`).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._core.dtypes import FLOAT64, DType, integer_range
from shoal._runtime.cpu.elements import has_exponent
from shoal._runtime.cpu.lib.compiler import inline
from shoal._runtime.cpu.lib.integers import keep_branch, select
from shoal._runtime.cpu.lib.lanes import any_true
from shoal._runtime.cpu.lib.scaled import multiply


class Reducer(NamedTuple):
    identity: Any
    absorb: Callable[[Any, Any, Any, Any], tuple[Any, Any]]
    merge: Callable[[Any, Any, Any, Any], tuple[Any, Any]]


def reducer(op: str, accumulator: DType) -> Reducer:
    """Return the identity, and the steps that `absorb` a later row or `merge` a later total."""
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

    if has_exponent(op, accumulator):
        return Reducer(_identity(op, accumulator), scale, merge_scaled)
    absorb = compare if op in ("max", "min") else accumulate
    return Reducer(_identity(op, accumulator), absorb, absorb)


def _identity(op: str, dtype: DType) -> Any:
    if dtype.is_float:
        scalar: Any = np.float64 if dtype is FLOAT64 else np.float32
        least, greatest = -np.inf, np.inf
    else:
        scalar = np.dtype(dtype.name).type
        least, greatest = integer_range(dtype)
    return scalar({"max": least, "min": greatest, "prod": 1}.get(op, 0))
