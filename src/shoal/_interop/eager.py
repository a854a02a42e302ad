"""The adapters whose arrays a program reads and allocates."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import DTYPES, DType
from shoal._core.errors import UnsupportedError
from shoal._core.primitive import Primitive
from shoal._interop.base import MutableFramework
from shoal._interop.tracing.function import TracedFunction
from shoal._interop.tracing.tracer import Tracer
from shoal._runtime.native import Word
from shoal._runtime.program import Program, Reference


class WrapperError(UnsupportedError):
    """An array that only holds another, as PyTorch Geometric's `Index` does."""


class EagerFramework(MutableFramework):
    plain_types: tuple[type, ...]  # of arrays that are nothing but their memory
    reader: int | Callable[[Array], tuple[Any, ...]]  # of its arrays, for `entry.py`
    tracer = Tracer

    @abstractmethod
    def own_dtype(self, dtype: DType) -> Any:
        """The framework's object for a type."""

    @abstractmethod
    def allocate(self, program: Program, spec: Spec, device: str) -> tuple[Word, Word]:
        """Add an allocation, and give the addresses of the array's object and of its elements."""

    @abstractmethod
    def locate(self, program: Program, array: Reference) -> Word:
        """Add what finds the address of an array's elements."""

    def is_writable(self, array: Array) -> bool:
        return True

    def is_plain_contiguous(self, array: Array) -> bool:
        return type(array) in self.plain_types and self.is_contiguous(array)

    def cast(self, array: Array, dtype: DType) -> Array:
        return super().cast(self.aligned(array), dtype)

    def zeros_and_ones(self, array: Array) -> Array:
        """Kernels compare bools as bytes, but any byte other than 0 is true: Pillow's is 255."""
        return self.cast(array.view(self.own_dtype(DTYPES["uint8"])), DTYPES["bool"])

    def to_concrete(self, array: Array) -> Array | None:
        if self.is_captured(array):
            return None
        return array if self.is_contiguous(array) else self.contiguous(array)

    def is_captured(self, array: Array) -> bool:
        """Whether work on the array's stream is going into a CUDA graph."""
        return False

    def execute(
        self,
        primitive: Primitive,
        params: Any,
        inputs: Sequence[Array],
        deterministic: bool,
        out: Array = None,
    ) -> Sequence[Array]:
        outputs: Sequence[Array] = _EXECUTE.call(
            (primitive, params, deterministic, out, *inputs), {}
        )
        return outputs


def _execute(
    primitive: Primitive, params: Any, deterministic: bool, out: Array, *inputs: Array
) -> Sequence[Array]:
    tracer: Tracer = (inputs[0] if out is None else out).tracer
    return tracer.execute(primitive, params, inputs, deterministic, out)


def unreadable(*_: Any) -> None:
    raise WrapperError("an input has no memory of its own to read")


_EXECUTE = TracedFunction(_execute, unreadable, always=True)
