"""Framework-independent dtypes, and the rules that convert between them."""

import functools
import numbers
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.symbolic import check_constant, expect_at_most, is_symbolic

INT32_MAX = 2**31 - 1
INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1
# Kernels use 32-bit counters up to this size, which leaves room to step one tile past the end.
INT32_COUNTER_LIMIT = 2**30


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """A dtype. There is one instance of each, so compare them with `is`."""

    name: str
    kind: Literal["float", "int", "uint", "bool"]
    size: int

    def __repr__(self) -> str:
        return self.name

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")


DTYPES = {
    dtype.name: dtype
    for dtype in (
        DType("bool", "bool", 1),
        DType("bfloat16", "float", 2),
        *(DType(f"float{8 * size}", "float", size) for size in (2, 4, 8)),
        *(DType(f"int{8 * size}", "int", size) for size in (1, 2, 4, 8)),
        *(DType(f"uint{8 * size}", "uint", size) for size in (1, 2, 4, 8)),
    )
}
BFLOAT16, FLOAT32, FLOAT64 = DTYPES["bfloat16"], DTYPES["float32"], DTYPES["float64"]
INT32, INT64 = DTYPES["int32"], DTYPES["int64"]
UINT8, UINT32, UINT64 = DTYPES["uint8"], DTYPES["uint32"], DTYPES["uint64"]

# What to do about the dtypes that no kernel reads, by the start of their names.
_REMEDIES = {
    ("object", "str", "bytes", "StringDType"): (
        "factorize labels into integers, as pandas.factorize does, or cast numbers with astype"
    ),
    ("complex",): (
        "complex numbers can only be summed, averaged or moved, so pass real ones, such as their "
        "magnitudes"
    ),
    ("datetime64", "timedelta64"): (
        "dates and durations can only be ordered, averaged or moved, so pass numbers; ids are "
        "the inverse that unique returns"
    ),
}


def parse_dtype(dtype: Any, argument: str) -> DType:
    """Return the `DType` for a name, a NumPy dtype or a framework's dtype."""
    found = DTYPES.get(name := _name_of(dtype))
    if found is None:
        remedies = (text for starts, text in _REMEDIES.items() if name.startswith(starts))
        remedy = next(remedies, f"shoal knows {', '.join(DTYPES)}")
        raise UnsupportedError(f"{argument} has type {name}; {remedy}")
    return found


# The dtype of an array is always hashable, so that lookup can be cached.
array_dtype = functools.cache(parse_dtype)


def _name_of(dtype: Any) -> str:
    name = getattr(dtype, "name", None) or getattr(dtype, "__name__", None) or str(dtype)
    return name.rpartition(".")[2]


def check_integer(dtype: DType, argument: str) -> None:
    if not dtype.is_integer:
        raise UnsupportedError(f"{argument} has type {dtype}; it must have an integer type")


def parse_index_dtype(requested: Any, default: DType, largest: int) -> DType:
    """Return the dtype of an index output that must hold values up to `largest`."""
    name = default.name if requested is None else _name_of(requested)
    if name not in ("int32", "int64"):
        raise UnsupportedError(f"index_dtype is {name}; it must be int32 or int64")
    dtype = DTYPES[name]
    if dtype is INT32 and not expect_at_most(largest, INT32_MAX):
        raise InvalidProblemError(f"index_dtype is int32, but positions reach {largest}; use int64")
    return dtype


def counter_dtype(*sizes: int) -> DType:
    """Return the integer dtype with which a kernel counts up to these sizes."""
    return INT32 if all(expect_at_most(size, INT32_COUNTER_LIMIT) for size in sizes) else INT64


def bits_dtype(dtype: DType) -> DType:
    """Return the unsigned dtype of the same size, for copies and for arithmetic that wraps."""
    return DTYPES[f"uint{8 * dtype.size}"]


def opmath_dtype(dtype: DType) -> DType:
    """Return the dtype of at least 32 bits that holds every value of `dtype`."""
    return dtype if dtype.size >= 4 else DTYPES[f"{dtype.kind.replace('bool', 'uint')}32"]


@functools.cache
def promote_types(first: DType, second: DType) -> DType:
    """Promote as NumPy does. When mixed with another dtype, bfloat16 counts as float32."""
    if first is second:
        return first
    names = (FLOAT32.name if dtype is BFLOAT16 else dtype.name for dtype in (first, second))
    return DTYPES[np.promote_types(*names).name]


def scalar_bits(value: Any, dtype: DType, argument: str) -> int:
    """Convert `value` to `dtype`, and return its bits as an int64 kernel argument."""
    if type(value) is int and value == 0:
        return 0
    is_time = isinstance(value, (np.datetime64, np.timedelta64))  # `item` may make it an integer
    if isinstance(value, np.generic) and not is_time:
        value = value.item()
    elif is_symbolic(value):
        check_constant(value, argument)
        value = int(value)
    if is_time or not isinstance(value, numbers.Real):
        raise UnsupportedError(f"{argument} is a {type(value).__name__}; it must be a real number")
    if dtype.is_float:
        try:
            element = _round(float(value), dtype)
        except OverflowError as error:
            raise InvalidProblemError(f"{argument} is too large for a float; use inf") from error
    else:
        low, high = integer_range(dtype)
        if not (low <= value <= high and value == int(value)):  # type: ignore[operator,call-overload]
            raise InvalidProblemError(
                f"{argument} is {value}; {dtype} holds whole numbers from {low} to {high}"
            )
        element = np.array(value, dtype.name).tobytes()
    return int.from_bytes(element.ljust(8, b"\0"), "little", signed=True)


def float_of_bits(bits: int, dtype: DType) -> float:
    """Undo `scalar_bits` for float32 or float64."""
    return float(np.frombuffer(int(bits).to_bytes(8, "little", signed=True), dtype.name)[0])


@functools.cache
def integer_range(dtype: DType) -> tuple[int, int]:
    """Return the minimum and the maximum of an integer dtype or of bool."""
    if dtype.kind == "bool":
        return 0, 1
    limits = np.iinfo(np.dtype(dtype.name).type)
    return limits.min, limits.max


def identity_of(op: str, dtype: DType, skip_nan: bool = False) -> float:
    """Return the value that leaves a "max", a "min", a "prod" or else a sum unchanged.

    For an extremum with `skip_nan`, that is a missing value.
    """
    least, greatest = (-np.inf, np.inf) if dtype.is_float else integer_range(dtype)
    if skip_nan:
        least = greatest = np.nan if dtype.is_float else least
    return {"max": least, "min": greatest, "prod": 1}.get(op, 0)


def _round(value: float, dtype: DType) -> bytes:
    with np.errstate(over="ignore"):
        if dtype is not BFLOAT16:
            return np.array(value, dtype.name).tobytes()
        bits = int(np.float32(value).view(np.uint32))
    nearest_even = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return (nearest_even if value == value else 0x7FC0).to_bytes(2, "little")
