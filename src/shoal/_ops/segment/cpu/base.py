"""What the CPU algorithms share. They name their kernels, since importing one imports Numba."""

import ctypes
from typing import Any

import numpy as np

from shoal._core.algorithm import Algorithm
from shoal._core.dtypes import DTYPES, DType
from shoal._core.primitive import Spec
from shoal._cpu.jit import Kernel
from shoal._ops.segment.params import Op, Order, disorder


def kernel_in(name: str, *variant: Any) -> Kernel:
    return Kernel(f"{__package__}.{name}", *variant)


def bits_of(dtype: DType) -> DType:
    """The type that copies elements of `dtype`, and whose arithmetic wraps."""
    return DTYPES[f"uint{8 * dtype.size}"]


class Segmented(Algorithm):
    """An algorithm whose second operand assigns rows to segments."""

    def __init__(self, op: Op, order: Order, ids: Spec, rows: int, segments: int) -> None:
        self._op, self._order, self._ids = op, order, ids
        self._rows, self._segments = rows, segments
        self._limits = (0, rows) if order == "offsets" else (-1, segments)
        self._first_decrease = kernel_in("ids.first_decrease", ids.dtype)

    def check(self, queue: Any, *operands: int) -> None:
        if self._order == "unsorted":
            return
        ids, ((size,), dtype) = operands[1], self._ids
        if at := self._first_decrease(ids, size, *self._limits):
            pair = ctypes.string_at(ids + (at - 1) * dtype.size, 2 * dtype.size)
            previous, value = np.frombuffer(pair, dtype.name).tolist()
            raise disorder(self._op, self._order, at, value, previous)
