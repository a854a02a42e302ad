"""What stands for an array while a call is traced."""

from math import prod
from typing import TYPE_CHECKING, Any, NoReturn

from shoal._core.arrays import Array, Spec
from shoal._runtime.native import Word
from shoal._runtime.program import Reference
from shoal._runtime.symbols import UntraceableError

if TYPE_CHECKING:
    from shoal._interop.tracing.tracer import Tracer


class Placeholder(Reference):
    """It has a shape and a type, and can be reshaped. Any other use of it ends the trace.

    Attributes:
        example: For an argument, the array of the call that is traced. Any other array is dense.
        strides: Of an argument, in its framework's unit.
        word: The address of its Python object, if it has one yet.
    """

    def __init__(self, tracer: "Tracer", spec: Spec, example: Array = None) -> None:
        self.tracer, self.spec, self.example = tracer, spec, example
        self.shape, self.ndim = spec.shape, len(spec.shape)
        self.word: Word = None
        self.address: Word = None
        self.strides: tuple[int, ...] = ()

    @property
    def dtype(self) -> Any:
        return self.tracer.real.own_dtype(self.spec.dtype)

    def reshape(self, *shape: Any) -> "Placeholder":
        sizes = tuple(shape[0]) if shape and isinstance(shape[0], (tuple, list)) else shape
        if len(sizes) == 1 and sizes[0] == -1:
            sizes = (prod(self.shape),)
        return self.tracer.reshape(self, sizes)

    def __len__(self) -> int:
        return self.shape[0]

    def __getattr__(self, name: str) -> NoReturn:
        if hasattr(self.tracer.real.plain_types[0], name):
            _refuse()
        raise AttributeError(name)

    @classmethod
    def __torch_function__(cls, *_: Any, **__: Any) -> NoReturn:
        _refuse()


def _refuse(*_: Any) -> NoReturn:
    raise UntraceableError("the call uses one of a framework's own operations")


for _name in "add", "sub", "mul", "truediv", "floordiv", "mod", "and", "or", "xor", "pow":
    setattr(Placeholder, f"__{_name}__", _refuse)
    setattr(Placeholder, f"__r{_name}__", _refuse)
for _name in "lt", "le", "gt", "ge", "eq", "ne", "neg", "invert", "abs":
    setattr(Placeholder, f"__{_name}__", _refuse)
for _name in "getitem", "setitem", "iter", "bool", "index", "float":
    setattr(Placeholder, f"__{_name}__", _refuse)
