"""Raw pointers for kernels, with `pointer[index]` and `pointer + offset`, and intrinsics.

There are no bounds checks, and a negative index does not wrap. A store converts to the pointer's
dtype. 16-bit floats are loaded as float32, and rounded once when they are stored.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, cast

from numba import types
from numba.extending import models, register_model

from shoal._core.dtypes import DType
from shoal._runtime.cpu.lib import halves
from shoal._runtime.cpu.lib.values import OPERATORS, Intrinsic

Pointer: TypeAlias = Any  # a value of a `PointerType`


class PointerType(types.Type):  # type: ignore[misc]
    def __init__(self, element: DType) -> None:
        self.element = element
        self.is_half = element.is_float and element.size == 2
        self.stored = types.uint16 if self.is_half else getattr(types, element.name)
        self.loaded = types.float32 if self.is_half else self.stored
        super().__init__(f"{element.name}*")

    def widen(self, builder: Any, stored: Any) -> Any:
        """Convert a scalar or a vector from the type `stored` to the type `loaded`."""
        return halves.widen(builder, stored, self.element) if self.is_half else stored


@register_model(PointerType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, pointer: PointerType) -> None:
        stored = manager.lookup(pointer.stored).get_data_type()
        super().__init__(manager, pointer, stored.as_pointer())


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Mark an intrinsic. As in Numba, it maps argument types to a signature and a generator."""
    return cast(Callable[..., Any], Intrinsic(definition))


def typed(signature: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make an intrinsic from a code generator that needs no types: `emit(builder, *values)`.

    `signature` maps the argument types to the intrinsic's signature.
    """

    def decorator(emit: Callable[..., Any]) -> Callable[..., Any]:
        def definition(typing: Any, *given: Any) -> Any:
            return signature(*given), lambda context, builder, _, args: emit(builder, *args)

        return intrinsic(definition)

    return decorator


def operator_for(operation: Any, left: type, signature: Callable[..., Any]) -> Callable[..., Any]:
    """Mark the code generator of an operator whose first operand is a `left`."""
    return lambda emit: OPERATORS.setdefault((operation, left), (signature, emit))[1]


@operator_for(operator.add, PointerType, lambda pointer, _: pointer(pointer, types.int64))
def _advance(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(args[0], [args[1]])


@operator_for(operator.getitem, PointerType, lambda source, _: source.loaded(source, types.int64))
def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return signature.args[0].widen(builder, builder.load(builder.gep(args[0], [args[1]])))


@operator_for(
    operator.setitem,
    PointerType,
    lambda pointer, _, value: types.void(pointer, types.int64, value),
)
def _store(context: Any, builder: Any, signature: Any, args: Any) -> None:
    pointer, _, given = signature.args
    if pointer.is_half:
        exact = given if isinstance(given, types.Float) else types.float64
        value = context.cast(builder, args[2], given, exact)
        stored = halves.narrow(builder, value, pointer.element)
    else:
        stored = context.cast(builder, args[2], given, pointer.stored)
    builder.store(stored, builder.gep(args[0], [args[1]]))
