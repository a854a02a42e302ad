"""The dtypes that CPU kernels compute in. Algorithms may import this without loading Numba."""

import ctypes
from typing import Any

import numpy as np

from shoal._core.dtypes import (
    FLOAT32,
    FLOAT64,
    UINT8,
    DType,
    bits_dtype,
    integer_range,
)

# The kernels' reductions that mark missing elements (see `lib/reducer.py`), and their plain forms.
MARKED = {f"marked_{op}": op for op in ("sum", "mean", "max", "min")}


def compare_dtype(dtype: DType) -> DType:
    """Return the dtype of the kernel that compares elements of `dtype`."""
    return UINT8 if dtype.kind == "bool" else dtype


def reduce_dtype(op: str, dtype: DType) -> DType:
    """Return the dtype of the kernel that reduces `dtype`. It avoids undefined signed overflow."""
    return compare_dtype(dtype) if dtype.is_float or op in ("max", "min") else bits_dtype(dtype)


def load_dtype(dtype: DType) -> DType:
    """Return the dtype that a load produces."""
    return FLOAT32 if dtype.is_float and dtype.size == 2 else dtype


def accumulator_dtype(op: str, dtype: DType) -> DType:
    """Return a dtype that can accumulate any number of terms. A float32 count stalls at 2^24."""
    return FLOAT64 if dtype.is_float and op not in ("max", "min") else load_dtype(dtype)


def has_exponent(op: str, dtype: DType) -> bool:
    """Return whether each accumulator has an int64 exponent, to avoid overflow and underflow."""
    return op == "prod" and dtype.is_float


def missing_mark(op: str, dtype: DType) -> int:
    """Return the mark of a missing element, which a column that has no valid one keeps."""
    return integer_range(dtype)[1] if MARKED.get(op, op) in ("max", "min") else 0


def view(address: int, count: int, dtype: DType) -> Any:
    """Return the `count` elements at `address` as a NumPy array that does not own them."""
    memory = (ctypes.c_char * (count * dtype.size)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype.name)
