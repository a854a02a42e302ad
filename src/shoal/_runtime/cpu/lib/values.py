"""The values of a kernel that is being compiled, and the operations on them.

A value is `Typed` if it is known only at run time. A tuple of values is a Python tuple, and any
other object is a compile-time constant. Scalars have Numba's types, promotion rules and code.
"""

import contextlib
import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numba
import numpy as np
from numba import types

from shoal._runtime.cpu.numba_internals import CONTEXT, scalar_generator, scalar_signature

Value: TypeAlias = Any

# The signature and the code generator of an operator, by the class of its first operand's type.
OPERATORS: dict[tuple[Any, type], tuple[Callable[..., Any], Callable[..., Any]]] = {}


@dataclass(frozen=True, eq=False, slots=True)
class Typed:
    type: Any
    code: Any  # the LLVM value


@dataclass(frozen=True, eq=False)
class Intrinsic:
    """A function whose `definition` maps argument types to a signature and a code generator."""

    definition: Callable[..., Any]


def type_of(value: Value, literal: bool = False) -> Any:
    """Return a value's type. If `literal`, that of a constant integer or bool holds the value."""
    if isinstance(value, Typed):
        return value.type
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([type_of(item, literal) for item in value], type(value))
    return _constant_type(value, literal)


@functools.lru_cache(maxsize=None, typed=True)
def _constant_type(constant: Any, literal: bool) -> Any:
    is_literal = literal and type(constant) in (int, bool)
    return types.literal(constant) if is_literal else numba.typeof(constant)


def code_of(builder: Any, value: Value, wanted: Any) -> Any:
    """Convert a value to the type `wanted`, and return its LLVM value."""
    if isinstance(value, tuple):
        items = [code_of(builder, *pair) for pair in zip(value, wanted, strict=True)]
        return CONTEXT.make_tuple(builder, wanted, items)
    given = type_of(value)
    if isinstance(value, Typed):
        code = value.code
    else:
        code = CONTEXT.get_constant_generic(builder, given, value)
    return CONTEXT.cast(builder, code, given, types.unliteral(wanted))


def value_of(builder: Any, code: Any, kind: Any) -> Value:
    """Undo `code_of`."""
    if isinstance(kind, types.BaseTuple):
        items = (value_of(builder, builder.extract_value(code, at), x) for at, x in enumerate(kind))
        return tuple.__new__(getattr(kind, "instance_class", tuple), items)
    if isinstance(kind, types.Literal):
        return kind.literal_value
    return None if kind == types.void else Typed(kind, code)


def apply(builder: Any, function: Any, *operands: Value) -> Value:
    """Emit a call of an intrinsic, an operator, a built-in function or a NumPy scalar type."""
    is_intrinsic = isinstance(function, Intrinsic)
    if not is_intrinsic and (folded := _fold(function, operands)) is not None:
        return folded
    signature, emit = _resolve(function, *(type_of(value, is_intrinsic) for value in operands))
    args = [code_of(builder, *pair) for pair in zip(operands, signature.args, strict=True)]
    return value_of(builder, emit(CONTEXT, builder, signature, args), signature.return_type)


def _fold(function: Any, operands: tuple[Value, ...]) -> Value:
    """Return the result of a function of Python's numbers, or None to leave it to the kernel."""
    if function is not operator.invert and all(type(x) in (bool, int, float) for x in operands):
        with contextlib.suppress(ArithmeticError, ValueError):
            result = function(*operands)
            if type(result) is not int or -(2**63) <= result < 2**63:
                return result
    return None


@functools.cache
def _resolve(function: Any, *operands: Any) -> tuple[Any, Callable[..., Any]]:
    """Return the signature and the code generator of a call."""
    if isinstance(function, Intrinsic):
        signature, emit = function.definition(None, *operands)
        return signature, emit
    if operands and (function, type(operands[0])) in OPERATORS:
        signature, emit = OPERATORS[function, type(operands[0])]
        return signature(*operands), emit
    if (result := _converted_type(function, *operands)) is not None:
        return result(result), lambda context, builder, signature, args: args[0]
    if signature := scalar_signature(function, *operands):
        return signature, scalar_generator(function, signature)
    name = getattr(function, "__name__", function)
    raise TypeError(f"a kernel cannot call {name}({', '.join(map(str, operands))})")


def _converted_type(function: Any, *operands: Any) -> Any:
    """Return the type that a conversion such as `int` or `np.float32` gives, or else None."""
    if function is bool:
        return types.boolean
    if function is int:
        return operands[0] if isinstance(operands[0], types.Integer) else types.int64
    if function is float:
        return operands[0] if isinstance(operands[0], types.Float) else types.float64
    is_scalar_type = isinstance(function, type) and issubclass(function, np.generic)
    return numba.from_dtype(np.dtype(function)) if is_scalar_type else None
