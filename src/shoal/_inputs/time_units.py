"""Converts dates and durations to NumPy arrays of one unit, and those to integers and back."""

import contextlib
import datetime
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from shoal._core.arrays import Array
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._inputs.call import MAX_DEPTH, kinds_in
from shoal._interop.operands import is_chunked

NAT = np.iinfo(np.int64).min
_TYPES: dict[str, Any] = {"M": np.datetime64, "m": np.timedelta64}
_NOUNS = {"M": "dates", "m": "durations"}


def time_kind(*values: Any) -> str | None:
    """Return "M" if any of the values holds dates, or else "m" if any holds durations."""
    kinds = kinds_in(values)
    return next((kind for kind in _TYPES if kind in kinds), None)


def as_times(value: Any, kind: str, name: str) -> Array:
    """Return an array, a list or a scalar as a NumPy or Dask array of the given kind."""
    if isinstance(value, np.ndarray) or is_chunked(value):
        if value.dtype.kind != kind:
            raise UnsupportedError(f"{name} has type {value.dtype}; it must hold {_NOUNS[kind]}")
        return value if value.dtype.isnative else value.astype(value.dtype.newbyteorder())
    return _from_literal(value, kind, name, MAX_DEPTH)


def _from_literal(value: Any, kind: str, name: str, depth: int) -> Array:
    if isinstance(value, (list, tuple)) and depth:
        items = [_from_literal(item, kind, name, depth - 1) for item in value]
        dtype = _finest({f"{name}[{at}]": x for at, x in enumerate(items)}) if items else f"{kind}8"
        try:
            return np.array([cast(item, np.dtype(dtype), name) for item in items], dtype)
        except InvalidProblemError:
            raise
        except ValueError as error:
            raise InvalidProblemError(f"{name} does not make an array: {error}") from error
    if isinstance(value, np.ndarray):
        return as_times(value, kind, name)
    if isinstance(value, (float, datetime.date)) and value != value:  # NaN, or pandas' NaT
        return np.array("NaT", f"{kind}8")
    if getattr(value, "tzinfo", None):
        raise UnsupportedError(f"{name} has a time zone, which NumPy's dates lack; remove it first")
    if time_kind(value) == kind or (isinstance(value, str) and (kind == "M" or value == "NaT")):
        with contextlib.suppress(ValueError):
            # NumPy would drop the nanoseconds of a pandas scalar.
            return np.array(_TYPES[kind](getattr(value, "asm8", value)))
    raise UnsupportedError(f"{name} holds {value!r}; it must hold {_NOUNS[kind]}")


def in_one_unit(arrays: Mapping[str, Array]) -> list[Array]:
    """Cast arrays to the unit of the largest if that is exact, or else to the finest unit."""
    finest = _finest(arrays)
    largest = max(arrays.values(), key=lambda x: np.inf if is_chunked(x) else x.size).dtype
    if all(x.dtype == largest for x in arrays.values() if is_chunked(x)):
        with contextlib.suppress(InvalidProblemError):
            return [cast(array, largest, name) for name, array in arrays.items()]
    return [cast(array, finest, name) for name, array in arrays.items()]


def _finest(arrays: Mapping[str, Array]) -> Any:
    dtypes = {array.dtype: name for name, array in arrays.items()}
    try:
        return np.result_type(*dtypes)
    except (TypeError, OverflowError) as error:
        found = " and ".join(f"{name} has type {dtype}" for dtype, name in dtypes.items())
        raise UnsupportedError(f"{found}, which have no common unit; cast them") from error


def cast(times: Array, dtype: Any, name: str) -> Array:
    """Change the unit, and raise where NumPy would round or wrap."""
    if times.dtype == dtype:
        return times
    if is_chunked(times):
        task = functools.partial(cast, dtype=dtype, name=name)
        return times.map_blocks(task, meta=times._meta.astype(dtype))
    with contextlib.suppress(OverflowError, TypeError, ValueError):
        result = times.astype(dtype, casting="same_kind")
        is_generic = np.datetime_data(times.dtype)[0] == "generic"
        if is_generic or np.array_equal(ticks(result.astype(times.dtype)), ticks(times)):
            return result
    raise InvalidProblemError(f"{name} has a value that {dtype} does not hold; use one unit")


def fill_ticks(value: Any, dtype: Any) -> int:
    """Return a `fill_value` in the unit of `dtype`. None means NaT."""
    if value is None:
        return NAT
    if type(value) is int and value == 0 and dtype.kind == "m":
        return 0
    if (fill := as_times(value, dtype.kind, "fill_value")).ndim or is_chunked(fill):
        raise UnsupportedError("fill_value is an array; it must be one date or duration")
    return int(ticks(cast(fill, dtype, "fill_value")))


def ticks(times: Array) -> Array:
    """View times as int64, in which NaT is the least value."""
    return view(times, np.int64)


def view(array: Array, dtype: Any) -> Array:
    """View elements as another dtype of their size. Dask's own `view` needs an axis."""
    if is_chunked(array):
        return array.map_blocks(view, dtype, meta=np.empty((0,) * array.ndim, dtype))
    return np.asarray(array).view(dtype)


def may_hold_nat(times: Array) -> bool:
    return is_chunked(times) or bool(ticks(times).min(initial=0) == NAT)


@np.errstate(over="ignore")
def shift(integers: Array, step: int) -> Array:
    """Add a step, and wrap. -1 makes NaT the greatest value, and keeps the order of the others."""
    return view(integers + step, np.int64) if step else integers
