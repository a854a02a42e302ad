"""How algorithms see the elements that kernels work on. Importing this does not import Numba."""

import ctypes
from typing import Any

import numpy as np

from shoal._core.dtypes import DTYPES, FLOAT32, FLOAT64, UINT8, DType


def bits_dtype(dtype: DType) -> DType:
    """The type that copies elements of `dtype`, and whose arithmetic wraps."""
    return DTYPES[f"uint{8 * dtype.size}"]


def compare_dtype(dtype: DType) -> DType:
    """The type of the kernels that compare elements of `dtype`."""
    return UINT8 if dtype.kind == "bool" else dtype


def reduce_dtype(op: str, dtype: DType) -> DType:
    """The type of the kernels that reduce elements of `dtype`. Signed overflow is undefined."""
    return compare_dtype(dtype) if dtype.is_float or op in ("max", "min") else bits_dtype(dtype)


def load_dtype(dtype: DType) -> DType:
    """The type that elements are loaded as."""
    return FLOAT32 if dtype.is_float and dtype.size == 2 else dtype


def accumulator_dtype(op: str, dtype: DType) -> DType:
    """The type of the totals that take any number of terms. A float32 sum stalls at 2^24 ones."""
    return FLOAT64 if dtype.is_float and op not in ("max", "min") else load_dtype(dtype)


def has_exponent(op: str, dtype: DType) -> bool:
    """Whether each total has an int64 exponent beside it, so that it cannot leave its range."""
    return op == "prod" and dtype.is_float


def view(address: int, count: int, dtype: DType) -> Any:
    """The `count` elements at `address`, as a NumPy array that does not keep them alive."""
    memory = (ctypes.c_char * (count * dtype.size)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype.name)
