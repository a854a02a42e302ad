"""Helpers for sizes that may be symbols, as they are when shoal or a compiler traces."""

from collections.abc import Callable
from operator import eq, le
from typing import Any

from shoal._core.errors import UnsupportedError

# An adapter registers here how to assert a condition of its framework's symbolic class.
RUNTIME_ASSERTS: dict[type, Callable[[Any], bool]] = {}
# It registers here a function that turns a traced array into a symbol, or else returns None.
INTEGER_READERS: list[Callable[[Any], int | None]] = []


class ShapeOnly:
    """Wraps a size in a call that is traced only to infer the shapes of its results."""

    def __init__(self, size: Any) -> None:
        self.size = size


def is_symbolic(value: Any) -> bool:
    return type(value).__name__ in ("Symbol", "SymInt", "_DimExpr")


def is_compiler_symbol(value: Any) -> bool:
    """Return whether it is a symbol of `torch.compile`, where each guard costs a compilation."""
    return type(value).__name__ == "SymInt"


def is_jax_symbol(value: Any) -> bool:
    """Return whether it is a symbolic size of `jax.export`.

    Such a size has no guards. It equals only the same expression, and `<` raises if the answer
    depends on its value.
    """
    return type(value).__name__ == "_DimExpr"


def check_constant(value: Any, argument: str, remedy: str = "it must be a constant") -> None:
    """Refuse a symbolic size of JAX where the host needs the number itself."""
    if is_jax_symbol(value):
        raise UnsupportedError(f"{argument} is the symbolic size {value}; {remedy}")


def specialize(value: Any) -> Any:
    """Replace each symbol in `value` by its integer. The trace is then valid only for those."""
    return tree_map(lambda leaf: int(leaf) if is_symbolic(leaf) else leaf, value)


def tree_map(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` to each leaf of nested tuples, which may be named tuples."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [tree_map(function, item) for item in value])
    return function(value)


def expect_true(condition: Any) -> bool:
    """Evaluate a comparison of sizes that should be true.

    If it depends on data, assume that it is true. The compiled code then checks it at run time.
    """
    if type(condition) is bool:
        return condition
    # Under `torch.jit.trace`, which is refused later, the condition is a tensor.
    return RUNTIME_ASSERTS.get(type(condition), bool)(condition)


def is_undecided(size: int, limit: int) -> bool:
    """Return whether `size <= limit` depends on the values of JAX's symbolic sizes."""
    if is_jax_symbol(size) or is_jax_symbol(limit):
        try:
            le(size, limit)
        except Exception as error:
            if type(error).__name__ == "InconclusiveDimensionOperation":
                return True
            raise
    return False


def expect_at_most(size: int, limit: int) -> bool:
    """Like `expect_true(size <= limit)`, but also assume what `jax.export` cannot decide.

    An exported call runs its shape rule again once the sizes are known. So use this only in a shape
    rule, or for a limit that every axis meets, since JAX holds symbolic sizes in int32.
    """
    return is_undecided(size, limit) or expect_true(size <= limit)


def exceeds(size: int, limit: int) -> bool:
    """Test a product of sizes in a shape rule. A compiler's symbol is tested when the graph runs.

    A guard would gain nothing, and Dynamo fails on one that has a nested tensor's batch size.
    """
    return not (is_compiler_symbol(size) or is_jax_symbol(size)) and size >= limit


def same_shape(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    return len(first) == len(second) and all(map(expect_true, map(eq, first, second)))
