"""Converts *literals*, which are lists and scalars, for exact comparison with an array.

A Python integer is exact, whatever its size. A Python float is a weak-typed scalar: it takes the
precision of the array, as in `x >= 0.7`.
"""

import contextlib
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from shoal._core.arrays import Array
from shoal._core.dtypes import BFLOAT16, FLOAT64, INT64, UINT64, DType, array_dtype
from shoal._core.errors import InvalidProblemError
from shoal._interop import as_arrays
from shoal._interop.base import Framework
from shoal._ops.search.rounding import EXACT_INTEGER_LIMIT


def is_literal(value: Any) -> bool:
    return isinstance(value, (list, tuple, range, numbers.Number))


def to_exact_array(given: Any, name: str, precision: DType = FLOAT64) -> Any:
    """Convert a literal to NumPy without rounding any integer, as objects if no dtype can do that.

    Python floats are rounded to `precision`.
    """
    _, (array,) = as_arrays((name,), given, exactly=True)
    if array.dtype not in (float, object):
        array_dtype(array.dtype, name)
        return array
    leaves = _leaves([given])
    kinds, flat = set(map(type, leaves)), array.reshape(-1)
    if not all(issubclass(kind, (numbers.Integral, float, np.generic)) for kind in kinds):
        array_dtype(array.dtype, name)
    if array.dtype == object or (kinds != {float} and (abs(flat) >= EXACT_INTEGER_LIMIT).any()):
        flat = np.array([x.item() if isinstance(x, np.generic) else x for x in leaves], object)
    if float in kinds and precision.is_float and precision is not FLOAT64:
        weak = slice(None) if kinds == {float} else np.array([type(x) is float for x in leaves])
        flat[weak] = round_to_nearest(flat[weak].astype(float), precision)
    return cast_if_exact(flat, (FLOAT64, INT64, UINT64)).reshape(array.shape)


def _leaves(values: Any) -> Sequence[Any]:
    if not isinstance(values, (list, tuple, range)):
        return [values] if type(values) in (int, float) else list(np.asarray(values).flat)
    if set(map(type, values)) <= {int, float}:
        return values
    return [leaf for each in values for leaf in _leaves(each)]


def cast_if_exact(values: Any, dtypes: Sequence[DType]) -> Any:
    """Cast an object array to the first of `dtypes` that holds all its numbers, if there is one."""
    for dtype in dtypes if values.dtype == object else ():
        with contextlib.suppress(OverflowError, ValueError), np.errstate(invalid="ignore"):
            converted = values.astype(dtype.name)
            if ((converted == values) | (values != values)).all():
                return converted
    return values


def require_dtype(values: Any, name: str) -> Any:
    """Return a result of `to_exact_array`, or raise if it is an object array."""
    if values.dtype == object:
        raise InvalidProblemError(
            f"{name} has numbers that none of float64, int64 and uint64 holds together; "
            "pass an array of the type that they should have"
        )
    return values


def as_literal(values: Any) -> Any:
    """Convert a NumPy array to NumPy scalars, which keep their dtype in any framework."""
    return list(values) if values.ndim else values[()]


def preserve_integers(given: Any, name: str) -> Any:
    """Give a literal a dtype that rounds none of its integers. An array passes through."""
    if not is_literal(given):
        return given
    values = require_dtype(to_exact_array(given, name), name)
    return as_literal(values) if values.size else given


@np.errstate(all="ignore")
def round_to_nearest(values: Any, dtype: DType) -> Any:
    """Round float64s to the nearest values of a float dtype, except those that would overflow."""
    if dtype is BFLOAT16:
        bits = values.astype("float32").view("uint32")
        near = ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16 << 16).view("float32")
    else:
        near = values.astype(dtype.name)
    return np.where(np.isfinite(near) & np.isfinite(values), near, values)


def round_weak_typed(framework: Framework, array: Array, dtype: DType) -> Array:
    """Round `array` to `dtype` if it is a weak-typed JAX array that stands for a Python float."""
    if not getattr(array, "weak_type", False):
        return array
    own = framework.spec(array, "an operand").dtype
    narrows = own.is_float and dtype.is_float and dtype.size < own.size
    return framework.cast(array, dtype) if narrows else array
