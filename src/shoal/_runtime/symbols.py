"""Symbolic integers, which record their arithmetic and comparisons while Python code is traced.

A *word* is an integer or a symbol. The recorded instructions are those of `runner.py`.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, cast

from shoal._runtime import runner
from shoal._runtime.native import Word

Instruction = list[int]


class UntraceableError(Exception):
    """The traced code does something that a program cannot express."""


class Symbol:
    """An integer that differs from run to run, held in a register of a program.

    A symbol that is computed from the inputs has the `value` that it takes in the traced call.
    Comparing it returns a bool and adds a guard. Any use that needs a real integer *specializes*
    it, so that the program accepts only that value. Other symbols are known only at run time, and
    comparing one returns a symbol for `Program.when`. Most operators are added further down.
    """

    __slots__ = "definition", "env", "register", "value"
    __array_ufunc__ = None  # makes NumPy's scalars defer to this class's operators
    definition: tuple[int, int, int]  # the operation and the registers that it was computed from

    def __init__(self, env: "ShapeEnv", register: int, value: int | None) -> None:
        self.env, self.register, self.value = env, register, value

    def __index__(self) -> int:
        if self.value is None:
            raise UntraceableError("a value that is known only at run time decides what is traced")
        self.env.guard(_apply(runner.EQUAL, operator.eq, self, self.value))
        return self.value

    def __bool__(self: Any) -> bool:
        return bool(self != 0 if self.value is not None else int(self))

    def __hash__(self) -> int:
        return hash(int(self))

    def __repr__(self) -> str:
        return repr(int(self))

    def __neg__(self) -> Any:
        return _apply(runner.SUBTRACT, operator.sub, 0, self)

    def __abs__(self: Any) -> Any:
        return sym_max(self, -self)

    def __divmod__(self: Any, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __rpow__(self: Any, base: Any) -> Any:
        return 1 << self if base == 2 else base ** int(self)

    def bit_length(self) -> Any:
        """Return `int.bit_length`. A negative run-time value counts as unsigned."""
        size = self if self.value is None else abs(self)
        return _apply(runner.BIT_LENGTH, lambda a, _: a.bit_length(), size, 0)


class Address(Symbol):
    """The address of an operand that is present. It is always true, and cannot be specialized."""

    __slots__ = ()

    @classmethod
    def of(cls, word: Symbol) -> Any:
        return cls(word.env, word.register, word.value)

    def __bool__(self) -> bool:
        return True

    def __index__(self) -> int:
        raise UntraceableError("an address decides what is traced")


class ShapeEnv:
    """The part of a program that symbols write to: its registers, size arithmetic and guards."""

    def __init__(self, inputs: Sequence[int | None]) -> None:
        """`inputs` holds the values of the traced call, with None for one that is not known."""
        self._registers = [0] * (runner.INPUTS + len(inputs))
        self.inputs = [Symbol(self, at, value) for at, value in enumerate(inputs, runner.INPUTS)]
        self._constants: dict[int, int] = {}
        self._computed: dict[tuple[int, int, int], Symbol] = {}
        self._guarded: set[int] = set()
        self._arithmetic: list[Instruction] = []  # runs first, and includes the guards
        self._section: list[Instruction] = []  # receives the other instructions

    def compute(
        self, kind: type[Symbol], operation: int, a: Word, b: Word, value: int | None
    ) -> Word:
        """Return the symbol for `a OPERATION b`. If `value` is known, it is computed only once."""
        key = operation, self._register(a), self._register(b)
        if value is None:
            return self._emit(*key, kind=kind)
        if (symbol := self._computed.get(key)) is None:
            symbol = self._computed[key] = kind(self, len(self._registers), value)
            symbol.definition = key
            self._registers.append(0)
            self._arithmetic.append([operation, symbol.register, *key[1:]])
        return symbol

    def guard(self, condition: Word) -> None:
        """Accept only calls in which a comparison has the same result as in the traced call."""
        if isinstance(condition, Symbol) and condition.register not in self._guarded:
            self._guarded.add(condition.register)
            operation, *operands = condition.definition
            if operation != (runner.EQUAL if condition.value else runner.NOT_EQUAL):
                operands = [condition.register, self._register(condition.value)]
            self._arithmetic.append([runner.EXIT_UNLESS, runner.MISSED, *operands])

    def _register(self, word: Word) -> int:
        if isinstance(word, Symbol):
            return word.register
        if (found := self._constants.get(word)) is None:
            found = self._constants[word] = len(self._registers)
            self._registers.append(word)
        return found

    def _emit(self, operation: int, *operands: int, kind: type[Symbol] = Symbol) -> Word:
        self._section.append([operation, len(self._registers), *operands])
        self._registers.append(0)
        return kind(self, len(self._registers) - 1, None)


# The right identity of each operation that has one.
_IDENTITIES = dict.fromkeys((runner.ADD, runner.SUBTRACT, runner.OR, runner.SHIFT_LEFT), 0)
_IDENTITIES |= {runner.SHIFT_RIGHT: 0, runner.MULTIPLY: 1, runner.DIVIDE: 1}
_INT64_RANGE = range(-(2**63), 2**63)


def _apply(operation: int, function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """Return `function(a, b)`. If that involves a symbol, record it as the runner's `operation`."""
    left, right = isinstance(a, Symbol), isinstance(b, Symbol)
    if not (left or right):
        return function(a, b)
    if not (left and right):
        symbol, other = (a, b) if left else (b, a)
        if not isinstance(other, int):
            return function(int(a), b) if left else function(a, int(b))
        if other not in _INT64_RANGE:
            return _apply_out_of_range(operation, function, a, b)
        commutes = operation in (runner.ADD, runner.MULTIPLY, runner.OR)
        if (left or commutes) and _IDENTITIES.get(operation) == other:
            return symbol
        if operation == runner.MULTIPLY and not other:
            return 0
    values = a.value if left else a, b.value if right else b
    value = None if None in values else int(function(*values))
    if value is not None and value not in _INT64_RANGE:
        return _apply_out_of_range(operation, function, a, b)
    addresses = (type(a) is Address) + (type(b) is Address)
    is_address = addresses == 1 and operation in (runner.ADD, runner.SUBTRACT)
    return (a if left else b).env.compute(Address if is_address else Symbol, operation, a, b, value)


def _apply_out_of_range(operation: int, function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """Handle an operand or a result beyond int64. Any int64 compares with one as 0 does."""
    if runner.LESS <= operation <= runner.NOT_EQUAL:
        return function(*(0 if isinstance(each, Symbol) else each for each in (a, b)))
    return function(int(a), int(b))


def _arithmetic(name: str, operation: int) -> None:
    function = getattr(operator, f"__{name}__")
    setattr(Symbol, f"__{name}__", lambda a, b: _apply(operation, function, a, b))
    setattr(Symbol, f"__r{name}__", lambda b, a: _apply(operation, function, a, b))


def _comparison(name: str, operation: int, function: Any, reverse: bool = False) -> None:
    def compare(symbol: Symbol, other: Any) -> Any:
        if not isinstance(other, (Symbol, int, float)):
            return NotImplemented
        result = _apply(operation, function, *((other, symbol) if reverse else (symbol, other)))
        if not isinstance(result, Symbol) or result.value is None:
            return result
        symbol.env.guard(result)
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
_comparison("le", runner.LESS_EQUAL, operator.le)
_comparison("gt", runner.LESS, operator.lt, reverse=True)
_comparison("ge", runner.LESS_EQUAL, operator.le, reverse=True)
_comparison("eq", runner.EQUAL, operator.eq)
_comparison("ne", runner.NOT_EQUAL, operator.ne)


def sym_min(a: int, b: int) -> int:
    """Return `min(a, b)` without adding a guard."""
    return cast(int, _apply(runner.MIN, min, a, b))


def sym_max(a: int, b: int) -> int:
    """Return `max(a, b)` without adding a guard."""
    return cast(int, _apply(runner.MAX, max, a, b))


def gcd(a: int, b: int) -> int:
    """Return `math.gcd` of two sizes without specializing them."""
    return cast(int, _apply(runner.GCD, math.gcd, a, b))


def isqrt(size: int) -> int:
    """Return `math.isqrt` of a size without specializing it."""
    return cast(int, _apply(runner.ISQRT, lambda a, _: math.isqrt(a), size, 0))
