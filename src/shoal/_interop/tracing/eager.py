"""The base of the adapters whose arrays a program reads and allocates: NumPy, PyTorch and CuPy."""

import functools
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from shoal._core.arrays import Array, Arrays, Spec
from shoal._core.dtypes import DTYPES, UINT8, DType
from shoal._core.errors import UnsupportedError
from shoal._core.primitive import Primitive, PrimitiveCall
from shoal._interop.base import MutableFramework
from shoal._interop.tracing.function import TracedFunction
from shoal._runtime.native import Word
from shoal._runtime.program import Program, Reference

# Whoever made a bfloat16 input has imported ml_dtypes, which teaches NumPy that name.
_numpy_dtype = functools.cache(np.dtype)


class NoStorageError(UnsupportedError):
    """An array has no memory because it wraps another, as PyTorch Geometric's `Index` does."""


class EagerFramework(MutableFramework):
    plain_types: tuple[Any, ...]  # the array classes that override nothing, the base class first
    reader: int | Callable[[Array], tuple[Any, ...]]  # how `_runtime/entry.py` reads its arrays
    allocator: Callable[..., Array]  # the default `emit_empty` calls it with a shape and a dtype
    tracer_class: type[MutableFramework]

    def emit_empty(self, program: Program, spec: Spec, device: str) -> tuple[Word, Word]:
        """Add an allocation. Return the addresses of the array's Python object and of its data."""
        array = program.python(self.allocator, spec.shape, self.native_dtype(spec.dtype))
        return array.word, self.emit_data_ptr(program, array)

    @abstractmethod
    def emit_data_ptr(self, program: Program, array: Reference) -> Word:
        """Add instructions that load the address of an array's data."""

    def native_dtype(self, dtype: DType) -> Any:
        """Return the framework's own object for a dtype."""
        return _numpy_dtype(dtype.name)

    def is_writable(self, array: Array) -> bool:
        return True

    def is_capturing(self, array: Array) -> bool:
        """Return whether the current stream of the array's device is capturing a CUDA graph."""
        return False

    def to_list(self, array: Array) -> Any:
        """Wait for the array, and return `array.tolist()`."""
        return array.tolist()

    def is_plain_contiguous(self, array: Array) -> bool:
        return type(array) in self.plain_types and self.is_contiguous(array)

    def normalize_bools(self, array: Array) -> Array:
        """Make every true byte 1, because kernels compare bools as bytes. Pillow's true is 255."""
        return self.cast(array.view(self.native_dtype(UINT8)), DTYPES["bool"])

    def to_concrete(self, array: Array) -> Array | None:
        if self.is_capturing(array):
            return None
        return array if self.is_contiguous(array) else self.contiguous(array)

    def apply(
        self, primitive: Primitive, params: Any, inputs: Arrays, deterministic: bool
    ) -> Arrays:
        """Run one primitive as its own program, for a call that could not be traced as a whole."""
        return _EXECUTE.call((primitive, params, deterministic, None, *inputs), {})

    def execute(self, call: PrimitiveCall, inputs: Arrays, out: Array = None) -> Arrays:
        return _EXECUTE.call((call.primitive, call.params, call.deterministic, out, *inputs), {})


def _execute(
    primitive: Primitive, params: Any, deterministic: bool, out: Array, *inputs: Array
) -> Arrays:
    tracer: MutableFramework = (inputs[0] if out is None else out).tracer
    return tracer.execute(PrimitiveCall(primitive, params, deterministic), inputs, out)


def raise_no_storage(*_: Any) -> NoReturn:
    raise NoStorageError("an input has no memory of its own to read")


_EXECUTE = TracedFunction(_execute, raise_no_storage, always=True)
