"""The adapter for NumPy."""

from typing import Any

import numpy as np

from shoal._core.arrays import Array, Spec
from shoal._interop.buffer import Buffer, with_byte_strides
from shoal._interop.tracing.eager import EagerFramework
from shoal._interop.tracing.tracer import Tracer
from shoal._runtime import entry
from shoal._runtime.native import Word
from shoal._runtime.program import Program, Reference
from shoal._runtime.symbols import Address


class _NumPy(EagerFramework):
    name = "NumPy"
    plain_types = (np.ndarray,)
    reader = entry.NDARRAY
    allocator = staticmethod(np.empty)
    tracer_class = Tracer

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
        return np.empty(spec.shape, self.native_dtype(spec.dtype))

    def emit_data_ptr(self, program: Program, array: Reference) -> Word:
        return Address.of(program.load(array.word + 8 * entry.DATA))


ADAPTER = _NumPy()
