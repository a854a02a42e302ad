"""Validation of sizes and axes, and the arithmetic of tiles and workspaces."""

import contextlib
import operator
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from shoal._core.arrays import Spec
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.symbolic import INTEGER_READERS, exceeds, expect_at_most, is_symbolic, is_undecided

MAX_RANK = 8
# Sizes and byte counts are below this, so kernels can add two of them in an int64.
SIZE_LIMIT = 2**62
# No result has this many bytes. It is the whole address space of a process on most systems.
MEMORY_LIMIT = 2**47
# Every part of a workspace starts on a cache line.
WORKSPACE_ALIGNMENT = 128
# The capacity of each in-memory cache that is keyed by a problem.
CACHE_ENTRIES = 1024


def as_size(value: Any, argument: str, least: int = 0) -> int:
    """Return `value` as a Python integer or a symbol, and check that it is at least `least`."""
    if type(value) is int and least <= value < SIZE_LIMIT:
        return value
    size = as_integer(value, argument)
    if is_undecided(least, size):  # JAX could not compile an array of a negative size
        raise InvalidProblemError(
            f"{argument} is {size}, which may be less than {least}; give symbolic_shape the "
            f"constraint '{size} >= {least}'"
        )
    if not (expect_at_most(least, size) and expect_at_most(size, SIZE_LIMIT - 1)):
        raise InvalidProblemError(f"{argument} is {size}; it must be from {least} to 2^62 - 1")
    return size


def as_shape(value: Any, argument: str) -> tuple[int, ...]:
    if not isinstance(value, Sequence):
        raise UnsupportedError(f"{argument} is {value!r}; it must be a sequence of sizes")
    shape = tuple(as_size(size, f"a size in {argument}") for size in value)
    check_rank(shape, argument)
    return shape


def as_axis(value: Any, shape: tuple[int, ...], argument: str = "axis") -> int:
    """Return `value` as a non-negative axis of `shape`."""
    axis, rank = int(as_integer(value, argument)), len(shape)
    if not -rank <= axis < rank:
        allowed = f"from {-rank} to {rank - 1}" if rank else "None"
        raise InvalidProblemError(
            f"{argument} is {axis}; for the shape {shape} it must be {allowed}"
        )
    return axis % rank


def as_integer(value: Any, argument: str) -> int:
    if type(value) is int or is_symbolic(value):
        return cast(int, value)
    for read in INTEGER_READERS:
        if (symbol := read(value)) is not None:
            return symbol
    if not (isinstance(value, bool) or (isinstance(value, np.ndarray) and np.ma.is_masked(value))):
        with contextlib.suppress(TypeError):
            return operator.index(value)
    traced = "Tracer" in type(value).__name__
    hint = f" that jax.jit does not trace, as with static_argnames={argument!r}" * traced
    raise UnsupportedError(f"{argument} is {value!r}; it must be an integer{hint}")


def check_rank(shape: tuple[int, ...], argument: str, least: int = 1) -> None:
    if not least <= len(shape) <= MAX_RANK:
        raise InvalidProblemError(
            f"{argument} has shape {shape}; it must have {least} to {MAX_RANK} axes"
        )


def check_result_size(result: Spec, argument: str, size: int) -> None:
    """Refuse a result that no memory could hold, and name the size that causes it."""
    if exceeds(result.nbytes, MEMORY_LIMIT):
        raise InvalidProblemError(
            f"{argument} is {size}; no memory holds a result of shape {result.shape}"
        )


def ceil_div(size: int, step: int) -> int:
    return -(-size // step)


def round_up(size: int, step: int) -> int:
    return ceil_div(size, step) * step


def next_power_of_2(least: int) -> int:
    """Return the smallest power of two that is at least `least`."""
    return 1 << max(least - 1, 0).bit_length()


def prev_power_of_2(most: int) -> int:
    """Return the largest power of two that is at most `most`, or 0 if there is none."""
    return next_power_of_2(most + 1) // 2


class Arena:
    """A bump allocator that lays out the parts of a workspace."""

    def __init__(self) -> None:
        self.size = 0

    def take(self, size: int) -> int:
        """Reserve `size` bytes and return their offset."""
        offset = self.size
        self.size += round_up(size, WORKSPACE_ALIGNMENT)
        return offset
