"""The adapter for NumPy."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._core.dtypes import DType, array_dtype
from shoal._core.primitive import Array, Spec
from shoal._frameworks.direct import Direct
from shoal._frameworks.memory import Buffer, laid_out


@functools.cache
def numpy_dtype(dtype: DType) -> Any:
    # NumPy knows the name bfloat16 once ml_dtypes, which such an input came from, is imported.
    return np.dtype(dtype.name)


class _NumPy(Direct):
    name = "NumPy"
    plain_types = (np.ndarray,)

    def spec(self, array: Array, argument: str) -> Spec:
        return Spec(array.shape, array_dtype(array.dtype, argument))

    def device(self, array: Array) -> str:
        return "cpu"

    def address(self, array: Array) -> int:
        address: int = array.ctypes.data
        return address

    def buffer(self, array: Array, argument: str) -> Buffer:
        strides = None if array.flags.c_contiguous else array.strides
        spec, whole = laid_out(self.spec(array, argument), strides)
        plain = whole and array.dtype.isnative
        return Buffer(self.address(array), spec, "cpu", plain, array.flags.writeable, array)

    def is_dense(self, array: Array) -> bool:
        flags = array.flags
        return bool(flags.c_contiguous and flags.aligned and array.dtype.isnative)

    def densified(self, array: Array) -> Array:
        return np.array(array, array.dtype.newbyteorder("="), order="C")

    def adopt(self, values: Any, device: str) -> Array:
        return np.asarray(values)

    def allocator(self, spec: Spec, device: str) -> Callable[[], Array]:
        return functools.partial(np.empty, spec.shape, numpy_dtype(spec.dtype))

    def empty_like(self, array: Array) -> Array:
        return np.empty(array.shape, array.dtype)

    def sign(self, array: Array, signature: list[Any]) -> int:
        signature += array.dtype, array.shape, array.strides, array.flags.num
        return self.address(array) if array.size else 0


ADAPTER: Direct = _NumPy()
