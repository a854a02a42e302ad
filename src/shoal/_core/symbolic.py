"""Sizes that are symbols, as they are while shoal or `torch.compile` traces a call."""

from collections.abc import Callable
from operator import eq
from typing import Any

# An adapter registers here how to assert a condition of its framework's symbolic class.
RUNTIME_ASSERTS: dict[type, Callable[[Any], bool]] = {}


class ShapeOnly:
    """A `size` in a call that is traced only to learn the shapes of its results."""

    def __init__(self, size: Any) -> None:
        self.size = size


def is_symbolic(value: Any) -> bool:
    return type(value).__name__ in ("Symbol", "SymInt")


def is_compiler_symbol(value: Any) -> bool:
    """Whether it is a symbol of `torch.compile`, for which each guard costs a compilation."""
    return type(value).__name__ == "SymInt"


def specialize(value: Any) -> Any:
    """`value`, with an integer for each symbol in it. What is traced then serves only those."""
    return tree_map(lambda leaf: int(leaf) if is_symbolic(leaf) else leaf, value)


def tree_map(function: Callable[[Any], Any], value: Any) -> Any:
    """Nested tuples, which may be named, with `function` applied to each item that is not one."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [tree_map(function, item) for item in value])
    return function(value)


def expect_true(condition: Any) -> bool:
    """A comparison of sizes that is expected to be true.

    If only data can decide it, it counts as true, and the compiled code checks it as it runs.
    """
    if type(condition) is bool:
        return condition
    # Under `torch.jit.trace`, which is refused later, it is a tensor.
    return RUNTIME_ASSERTS.get(type(condition), bool)(condition)


def same_shape(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    return len(first) == len(second) and all(map(expect_true, map(eq, first, second)))
