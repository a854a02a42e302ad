"""Integers that stand for the registers of a program while Python code is traced into it."""

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from shoal._runtime import runner

if TYPE_CHECKING:
    from shoal._runtime.program import Program


class UntraceableError(Exception):
    """The code does something that a program cannot."""


class Symbol:
    """An integer that differs from run to run.

    One that follows from the arguments has the `value` of the call that is being traced. Comparing
    it gives a bool and adds a guard, and any use that needs a real integer *pins* it: the program
    then serves only that value. Any other is known only at run time. Comparing that gives a symbol,
    for `Program.when`. Most operators are added at the end of this file.
    """

    __slots__ = "program", "register", "value"
    __array_ufunc__ = None  # NumPy's scalars leave arithmetic to it

    def __init__(self, program: "Program", register: int, value: int | None) -> None:
        self.program, self.register, self.value = program, register, value

    def __index__(self) -> int:
        if self.value is None:
            raise UntraceableError("a value that is known only at run time decides what is traced")
        self.program.guard(apply(runner.EQUAL, operator.eq, self, self.value))
        return self.value

    def __bool__(self: Any) -> bool:
        return bool(self != 0 if self.value is not None else int(self))

    def __hash__(self) -> int:
        return hash(int(self))

    def __repr__(self) -> str:
        return repr(int(self))

    def __neg__(self) -> Any:
        return apply(runner.SUBTRACT, operator.sub, 0, self)

    def __abs__(self: Any) -> Any:
        return sym_max(self, -self)

    def __divmod__(self: Any, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __rpow__(self: Any, base: Any) -> Any:
        return 1 << self if base == 2 else base ** int(self)

    def bit_length(self) -> Any:
        """At run time, a negative word counts as unsigned."""
        size = self if self.value is None else abs(self)
        return apply(runner.BIT_LENGTH, lambda a, _: a.bit_length(), size, 0)


class Address(Symbol):
    """Of an operand that is present, so it is true. A program is never pinned to one."""

    __slots__ = ()

    @classmethod
    def of(cls, word: Symbol) -> Any:
        return cls(word.program, word.register, word.value)

    def __bool__(self) -> bool:
        return True

    def __index__(self) -> int:
        raise UntraceableError("an address decides what is traced")


# The right operand that leaves the left one as it is.
_IDENTITIES = dict.fromkeys((runner.ADD, runner.SUBTRACT, runner.OR, runner.SHIFT_LEFT), 0)
_IDENTITIES |= {runner.SHIFT_RIGHT: 0, runner.MULTIPLY: 1, runner.DIVIDE: 1}
_WORDS = range(-(2**63), 2**63)


def apply(operation: int, function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """`function(a, b)`, which the runner's `operation` computes."""
    left, right = isinstance(a, Symbol), isinstance(b, Symbol)
    if not (left or right):
        return function(a, b)
    if not (left and right):
        symbol, other = (a, b) if left else (b, a)
        if not isinstance(other, int):
            return function(int(a), b) if left else function(a, int(b))
        if other not in _WORDS:
            return _beyond(operation, function, a, b)
        commutes = operation in (runner.ADD, runner.MULTIPLY, runner.OR)
        if (left or commutes) and _IDENTITIES.get(operation) == other:
            return symbol
        if operation == runner.MULTIPLY and not other:
            return 0
    values = a.value if left else a, b.value if right else b
    value = None if None in values else int(function(*values))
    if value is not None and value not in _WORDS:
        return _beyond(operation, function, a, b)
    addresses = (type(a) is Address) + (type(b) is Address)
    is_address = addresses == 1 and operation in (runner.ADD, runner.SUBTRACT)
    program = (a if left else b).program
    return program.compute(Address if is_address else Symbol, operation, a, b, value)


def _beyond(operation: int, function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """For an operand or a result that no word holds. All words compare alike with the former."""
    if runner.LESS <= operation <= runner.UNEQUAL:
        return function(*(0 if isinstance(each, Symbol) else each for each in (a, b)))
    return function(int(a), int(b))


def _arithmetic(name: str, operation: int) -> None:
    function = getattr(operator, f"__{name}__")
    setattr(Symbol, f"__{name}__", lambda a, b: apply(operation, function, a, b))
    setattr(Symbol, f"__r{name}__", lambda b, a: apply(operation, function, a, b))


def _comparison(name: str, operation: int, function: Any, reverse: bool = False) -> None:
    def compare(symbol: Symbol, other: Any) -> Any:
        if not isinstance(other, (Symbol, int, float)):
            return NotImplemented
        result = apply(operation, function, *((other, symbol) if reverse else (symbol, other)))
        if not isinstance(result, Symbol) or result.value is None:
            return result
        symbol.program.guard(result)
        return bool(result.value)

    setattr(Symbol, f"__{name}__", compare)


for _name, _operation in {
    **{"add": runner.ADD, "sub": runner.SUBTRACT, "mul": runner.MULTIPLY, "mod": runner.REMAINDER},
    **{"floordiv": runner.DIVIDE, "lshift": runner.SHIFT_LEFT, "rshift": runner.SHIFT_RIGHT},
    **{"and": runner.AND, "or": runner.OR, "xor": runner.XOR},
}.items():
    _arithmetic(_name, _operation)
Symbol.__truediv__ = lambda a, b: int(a) / b  # type: ignore[operator]
Symbol.__rtruediv__ = lambda b, a: a / int(b)  # type: ignore[attr-defined]
_comparison("lt", runner.LESS, operator.lt)
_comparison("le", runner.AT_MOST, operator.le)
_comparison("gt", runner.LESS, operator.lt, reverse=True)
_comparison("ge", runner.AT_MOST, operator.le, reverse=True)
_comparison("eq", runner.EQUAL, operator.eq)
_comparison("ne", runner.UNEQUAL, operator.ne)


def sym_min(a: int, b: int) -> int:
    """`min`, without a guard."""
    result: int = apply(runner.LESSER, min, a, b)
    return result


def sym_max(a: int, b: int) -> int:
    """`max`, without a guard."""
    result: int = apply(runner.GREATER, max, a, b)
    return result


def gcd(a: int, b: int) -> int:
    """`math.gcd` of two sizes, without pinning them."""
    result: int = apply(runner.GCD, math.gcd, a, b)
    return result


def isqrt(size: int) -> int:
    """`math.isqrt`, without pinning the size."""
    result: int = apply(runner.ISQRT, lambda a, _: math.isqrt(a), size, 0)
    return result
