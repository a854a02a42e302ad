"""The stand-in for an array while a call is traced."""

from math import prod
from typing import Any, NoReturn

from shoal._core.arrays import Array, Spec
from shoal._interop.base import Framework
from shoal._interop.registry import adapter_for
from shoal._runtime.native import Word
from shoal._runtime.program import Reference
from shoal._runtime.symbols import UntraceableError


def end_trace(*_: Any, **__: Any) -> NoReturn:
    raise UntraceableError("the call reads values, or uses a framework's own operations")


class Placeholder(Reference):
    """An array that has a shape and a dtype, and can be reshaped. Any other use ends the trace.

    An argument's placeholder has the real array as its `example`. An array that the call creates
    has no example, and is contiguous unless it `is_permuted`.
    """

    def __init__(self, tracer: Any, spec: Spec, example: Array = None) -> None:
        self.tracer, self.spec, self.example = tracer, spec, example
        self.shape, self.ndim = spec.shape, len(spec.shape)
        self.word: Word = None  # the address of its Python object, once it has one
        self.address: Word = None  # the address of its data, once that is known
        self.strides: tuple[int, ...] = ()  # an argument's strides, in its framework's unit
        self.is_permuted = False

    @property
    def dtype(self) -> Any:
        return self.tracer.eager.native_dtype(self.spec.dtype)

    def reshape(self, *shape: Any) -> Array:
        sizes = tuple(shape[0]) if shape and isinstance(shape[0], (tuple, list)) else shape
        if len(sizes) == 1 and sizes[0] == -1:
            sizes = (prod(self.shape),)
        return self.tracer.reshape(self, sizes)

    def __len__(self) -> int:
        return self.shape[0]

    def __getattr__(self, name: str) -> NoReturn:
        if hasattr(self.tracer.eager.plain_types[0], name):
            end_trace()
        raise AttributeError(name)

    __torch_function__: Any = classmethod(end_trace)


def framework_of(array: Any) -> Framework | None:
    """Return the adapter of an array, the tracer of a placeholder, or None for anything else."""
    return array.tracer if type(array) is Placeholder else adapter_for(array.__class__)


# Python looks up operators on the class, so `__getattr__` does not see them.
_BINARY = "add", "sub", "mul", "truediv", "floordiv", "mod", "and", "or", "xor", "pow"
_COMPARISONS = "lt", "le", "gt", "ge", "eq", "ne"
_OTHERS = "neg", "invert", "abs", "getitem", "setitem", "iter", "bool", "index", "float"
for _name in *_BINARY, *(f"r{name}" for name in _BINARY), *_COMPARISONS, *_OTHERS:
    setattr(Placeholder, f"__{_name}__", end_trace)
