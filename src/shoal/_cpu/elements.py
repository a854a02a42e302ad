"""How algorithms see the elements that kernels work on. Importing this does not import Numba."""

import ctypes
from typing import Any

import numpy as np

from shoal._core.dtypes import DTYPES, UINT8, DType


def bits_of(dtype: DType) -> DType:
    """The type that copies elements of `dtype`, and whose arithmetic wraps."""
    return DTYPES[f"uint{8 * dtype.size}"]


def ordered_as(dtype: DType) -> DType:
    """The type of the kernels that compare elements of `dtype`."""
    return UINT8 if dtype.kind == "bool" else dtype


def view(address: int, count: int, dtype: DType) -> Any:
    """The `count` elements at `address`, as a NumPy array that does not keep them alive."""
    memory = (ctypes.c_char * (count * dtype.size)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype.name)
