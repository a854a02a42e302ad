"""The adapter for CuPy."""

import functools
import operator
import os
from collections.abc import Callable
from typing import Any

import cupy

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import FLOAT32, FLOAT64, DType, parse_dtype
from shoal._interop.buffer import Buffer, with_byte_strides
from shoal._interop.tracing.eager import EagerFramework
from shoal._interop.tracing.tracer import Tracer
from shoal._runtime.cuda.queue import LEGACY_STREAM, PER_THREAD_STREAM
from shoal._runtime.native import Word
from shoal._runtime.program import Program, Reference
from shoal._runtime.symbols import Address

# In this mode CuPy launches on the thread's own stream even while its null stream is current.
_PER_THREAD = int(os.environ.get("CUPY_CUDA_PER_THREAD_DEFAULT_STREAM", "0"))
_NULL_STREAM = PER_THREAD_STREAM if _PER_THREAD else LEGACY_STREAM

# These kernels replace CuPy's own casts, which flush float32 subnormals to zero.
_widen = cupy.ElementwiseKernel(
    "float32 x",
    "float64 y",
    'double wide; asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(x)); y = wide',
    "shoal_widen",
)
_narrow = cupy.ElementwiseKernel(
    "float64 x",
    "float32 y",
    'float near; asm("cvt.rn.f32.f64 %0, %1;" : "=f"(near) : "d"(x)); y = near',
    "shoal_narrow",
)


@functools.cache
def _ordinal(device: str) -> int:
    return int(device.removeprefix("cuda:"))


class _CuPy(EagerFramework):
    name = "CuPy"
    stacks_lists = True
    plain_types = (cupy.ndarray,)
    reader = operator.attrgetter("data.ptr", "data.device_id", "shape", "strides", "dtype")
    allocator = cupy.ndarray  # it allocates in the context that the program has made current
    tracer_class = Tracer

    def spec(self, array: Array, argument: str) -> Spec:
        if not array.dtype.isnative:  # CuPy itself would misread it, so this raises
            parse_dtype(array.dtype.str, argument)
        return super().spec(array, argument)

    def device(self, array: Array) -> str:
        return f"cuda:{array.device.id}"

    def buffer(self, array: Array, argument: str) -> Buffer:
        strides = None if array.flags.c_contiguous else array.strides
        spec, plain = with_byte_strides(self.spec(array, argument), strides)
        return Buffer(array.data.ptr, spec, self.device(array), plain, True, array)

    def is_contiguous(self, array: Array) -> bool:
        return bool(array.flags.c_contiguous and array.data.ptr % array.itemsize == 0)

    def contiguous(self, array: Array) -> Array:
        with array.device:
            if array.data.ptr % array.itemsize == 0:
                return array.copy()
            # A GPU faults on misaligned elements unless they are copied as bytes.
            return array[..., None].view("uint8").copy().view(array.dtype)[..., 0]

    def aligned(self, array: Array) -> Array:
        return self.contiguous(array) if array.data.ptr % array.itemsize else array

    def cast(self, array: Array, dtype: DType) -> Array:
        array = self.aligned(array)
        with array.device:
            if array.dtype == "float32" and dtype is FLOAT64:
                return _widen(array)
            if array.dtype == "float64" and dtype is FLOAT32:
                return _narrow(array)
            return super().cast(array, dtype)

    def copy(self, array: Array) -> Array:
        with array.device:
            return array.copy()

    def assign(self, target: Array, source: Array) -> None:
        if not self.buffer(target, "out").addressable or source.data.ptr % source.itemsize:
            target, source = (array[..., None].view("uint8") for array in (target, source))
        with target.device:
            target[...] = source

    def asarray(self, values: Any, device: str) -> Array:
        with cupy.cuda.Device(_ordinal(device)):
            return cupy.asarray(values)

    def empty(self, spec: Spec, device: str) -> Array:
        with cupy.cuda.Device(_ordinal(device)):
            return cupy.ndarray(spec.shape, self.native_dtype(spec.dtype))

    def emit_data_ptr(self, program: Program, array: Reference) -> Word:
        return Address.of(program.python_word(operator.attrgetter("data.ptr"), array))

    def ones(self, spec: Spec, device: str) -> Array:
        with cupy.cuda.Device(_ordinal(device)):
            return super().ones(spec, device)

    def stream_getter(self, device: str) -> Callable[[], int]:
        ordinal = _ordinal(device)
        return lambda: cupy.cuda.get_current_stream(ordinal).ptr or _NULL_STREAM

    def is_capturing(self, array: Array) -> bool:
        return bool(cupy.cuda.get_current_stream(array.device.id).is_capturing())


ADAPTER = _CuPy()
