"""The arguments `skip_nan` and `fill_value`, which the segment functions share."""

from typing import Any

from shoal._core.dtypes import DType, scalar_bits
from shoal._core.options import as_bool


class SkipNaT:
    """This class itself is the `skip_nan` of a call on the int64 view of dates or durations.

    Such a call skips the least int64, which is NumPy's NaT.
    """


def skips(skip_nan: Any, data: DType) -> bool:
    """Return the `skip_nan` of a primitive, which is false if the data cannot miss a value."""
    return skip_nan is SkipNaT or (as_bool(skip_nan, "skip_nan") and data.is_float)


def fill_bits(fill_value: Any, skip_nan: Any, result: DType, identity: int | None = None) -> int:
    """Return the bits that a segment without a valid value gets.

    A sum and a product default to their `identity`. Other results default to 0, or with `skip_nan`
    to NaN if they are floats.
    """
    if fill_value is None:
        marks_missing = skip_nan and result.is_float and identity is None
        fill_value = float("nan") if marks_missing else identity or 0
    return scalar_bits(fill_value, result, "fill_value")
