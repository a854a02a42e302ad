"""The pointers that kernels address memory with: `pointer[index]` and `pointer + offset`.

Nothing is checked, and a negative index does not wrap. A store converts to the element type.
Elements of a 16-bit float type are read as float32, and rounded once when they are written.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, cast

from numba import extending, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from shoal._core.dtypes import DType
from shoal._runtime.cpu.lib import halves

Pointer: TypeAlias = Any  # a value of a `PointerType`


class PointerType(types.Type):  # type: ignore[misc]
    def __init__(self, element: DType) -> None:
        self.element = element
        self.is_half = element.is_float and element.size == 2
        self.stored = types.uint16 if self.is_half else getattr(types, element.name)
        self.loaded = types.float32 if self.is_half else self.stored
        super().__init__(f"{element.name}*")


@register_model(PointerType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, pointer: PointerType) -> None:
        stored = manager.lookup(pointer.stored).get_data_type()
        super().__init__(manager, pointer, stored.as_pointer())


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a function from argument types to a signature and the code that emits the body."""
    return cast(Callable[..., Any], extending.intrinsic(prefer_literal=True)(definition))


def declare(operation: Any, left: type, signature: Callable[..., Any]) -> None:
    """Type `operation` as `signature(*operand types)` where its first operand is a `left`."""

    @infer_global(operation)
    class Template(AbstractTemplate):  # type: ignore[misc]
        def generic(self, operands: Any, keywords: Any) -> Any:
            return signature(*operands) if isinstance(operands[0], left) else None


declare(operator.add, PointerType, lambda pointer, _: pointer(pointer, types.int64))
declare(operator.getitem, PointerType, lambda pointer, _: pointer.loaded(pointer, types.int64))
declare(
    operator.setitem,
    PointerType,
    lambda pointer, _, value: types.void(pointer, types.int64, types.unliteral(value)),
)


@lower_builtin(operator.add, PointerType, types.int64)  # type: ignore[untyped-decorator]
def _advance(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(args[0], [args[1]])


@lower_builtin(operator.getitem, PointerType, types.int64)  # type: ignore[untyped-decorator]
def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    pointer = signature.args[0]
    stored = builder.load(builder.gep(args[0], [args[1]]))
    return halves.widen(builder, stored, pointer.element) if pointer.is_half else stored


@lower_builtin(operator.setitem, PointerType, types.int64, types.Any)  # type: ignore[untyped-decorator]
def _store(context: Any, builder: Any, signature: Any, args: Any) -> None:
    pointer, _, given = signature.args
    if pointer.is_half:
        exact = given if isinstance(given, types.Float) else types.float64
        value = context.cast(builder, args[2], given, exact)
        stored = halves.narrow(builder, value, pointer.element)
    else:
        stored = context.cast(builder, args[2], given, pointer.stored)
    builder.store(stored, builder.gep(args[0], [args[1]]))
