"""Rounds numbers on the host, so that comparing them in another dtype changes no result.

Let x have the dtype T, and let e be any number. Then `e <= x` is unchanged if e is rounded up to T,
and `x <= e` is unchanged if e is rounded down to T.
"""

import sys
from typing import Any, NamedTuple

import numpy as np

from shoal._core.dtypes import FLOAT64, INT64, UINT64, DType, integer_range, promote_types

# float64 holds every integer below this exactly, and rounds no larger integer to one of them.
EXACT_INTEGER_LIMIT = 2**53


class Rounded(NamedTuple):
    """Rounded numbers. Those `below` or `above` an integer dtype are clamped. NaN is above."""

    values: Any
    below: Any
    above: Any


def is_64bit_integer(dtype: DType) -> bool:
    """Return whether `dtype` has values that float64 does not hold."""
    return dtype is INT64 or dtype is UINT64


def lossless_dtype(dtype: DType) -> DType:
    """Return the 64-bit dtype that holds every value of `dtype`."""
    return dtype if is_64bit_integer(dtype) else FLOAT64


def comparison_dtype(element: DType, query: DType) -> tuple[DType, bool]:
    """Return a dtype that holds every element, and whether queries must be rounded to it."""
    common = promote_types(element, query)
    rounds = common is FLOAT64 and (is_64bit_integer(element) or is_64bit_integer(query))
    return lossless_dtype(element) if rounds else common, rounds


@np.errstate(all="ignore")
def round_directed(values: Any, dtype: DType, up: Any) -> Rounded:
    """Round 64-bit or Python numbers to `lossless_dtype(dtype)`. `up` may differ for each."""
    if is_64bit_integer(dtype):
        least, greatest = integer_range(dtype)
        below, above = values < least, ~(values < greatest + 1)
        inside = np.where(below | above, 0, values)
        if values.dtype.kind in "fO":
            inside = np.where(up, -(-inside // 1), inside // 1)
        whole = inside.astype(dtype.name)
        whole[below], whole[above] = least, greatest
        return Rounded(whole, below, above)
    if values.dtype == object:
        largest = sys.float_info.max
        huge = (abs(values) > largest) & (abs(values) < np.inf)
        near = np.where(huge, np.where(values > 0, largest, -largest), values).astype(float)
    else:
        near = values.astype(float)
    if values.dtype.kind != "f" and (abs(near) >= EXACT_INTEGER_LIMIT).any():
        exact = values.astype(object)  # Python compares an integer with a float exactly
        short = np.where(up, near < exact, near > exact)
        near = np.where(short, np.nextafter(near, np.where(up, np.inf, -np.inf)), near)
    return Rounded(near, *np.zeros((2, *values.shape), bool))
