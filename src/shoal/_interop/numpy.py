"""The adapter for NumPy."""

import functools
from typing import Any

import numpy as np

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import DType, array_dtype
from shoal._interop.buffer import Buffer, with_byte_strides
from shoal._interop.eager import EagerFramework
from shoal._runtime import entry
from shoal._runtime.native import Word
from shoal._runtime.program import Program, Reference
from shoal._runtime.symbols import Address


@functools.cache
def numpy_dtype(dtype: DType) -> Any:
    # NumPy knows the name bfloat16 once ml_dtypes, which such an input came from, is imported.
    return np.dtype(dtype.name)


class _NumPy(EagerFramework):
    name = "NumPy"
    plain_types = (np.ndarray,)
    reader = entry.NDARRAY

    def own_dtype(self, dtype: DType) -> Any:
        return numpy_dtype(dtype)

    def spec(self, array: Array, argument: str) -> Spec:
        return Spec(array.shape, array_dtype(array.dtype, argument))

    def device(self, array: Array) -> str:
        return "cpu"

    def buffer(self, array: Array, argument: str) -> Buffer:
        strides = None if array.flags.c_contiguous else array.strides
        spec, whole = with_byte_strides(self.spec(array, argument), strides)
        plain = whole and array.dtype.isnative
        return Buffer(array.ctypes.data, spec, "cpu", plain, self.is_writable(array), array)

    def is_contiguous(self, array: Array) -> bool:
        flags = array.flags
        return bool(flags.c_contiguous and flags.aligned and array.dtype.isnative)

    def contiguous(self, array: Array) -> Array:
        return np.array(array, array.dtype.newbyteorder("="), order="C")

    def asarray(self, values: Any, device: str) -> Array:
        return np.asarray(values)

    def is_writable(self, array: Array) -> bool:
        return bool(array.flags.writeable)

    def empty(self, spec: Spec, device: str) -> Array:
        return np.empty(spec.shape, numpy_dtype(spec.dtype))

    def allocate(self, program: Program, spec: Spec, device: str) -> tuple[Word, Word]:
        array = program.python(np.empty, spec.shape, numpy_dtype(spec.dtype))
        return array.word, self.locate(program, array)

    def locate(self, program: Program, array: Reference) -> Word:
        return Address.of(program.load(array.word + 8 * entry.DATA))


ADAPTER: EagerFramework = _NumPy()
