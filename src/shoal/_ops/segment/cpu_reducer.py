"""The arithmetic of the five reductions, for the sorted and the unsorted CPU kernels.

A partial result is a row of `totals`. If positions are wanted, a row of `found` goes with it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._core.dtypes import FLOAT64, DType, integer_range
from shoal._cpu.compiler import inline
from shoal._cpu.intrinsics import select
from shoal._cpu.pointers import Pointer
from shoal._ops.segment.params import Op


class Reducer(NamedTuple):
    identity: Any
    absorb: Callable[[Pointer, Pointer, int, Any, int], None]
    result: Callable[[Any, int], Any]


def reducer(op: Op, accumulator: DType, located: bool) -> Reducer:
    """The steps of `op`. With `located`, they track where a maximum or a minimum was found."""
    extremum, largest = op in ("max", "min"), op == "max"
    product, mean = op == "prod", op == "mean"

    @inline
    def compare(totals: Pointer, found: Pointer, at: int, value: Any, position: int) -> None:
        # Only a strictly better value or the first NaN wins, and nothing displaces a NaN.
        total = totals[at]
        loses = value <= total if largest else value >= total
        stays = loses | (total != total)
        totals[at] = select(stays, total, value)
        if located:
            found[at] = select(stays, found[at], position)

    @inline
    def accumulate(totals: Pointer, found: Pointer, at: int, value: Any, position: int) -> None:
        totals[at] = totals[at] * value if product else totals[at] + value

    @inline
    def result(total: Any, count: int) -> Any:
        return np.float64(total) / count if mean else total

    return Reducer(_identity(op, accumulator), compare if extremum else accumulate, result)


def _identity(op: Op, dtype: DType) -> Any:
    if dtype.is_float:
        scalar: Any = np.float64 if dtype is FLOAT64 else np.float32
        least, greatest = -np.inf, np.inf
    else:
        scalar = np.dtype(dtype.name).type
        least, greatest = integer_range(dtype)
    return scalar({"max": least, "min": greatest, "prod": 1}.get(op, 0))
