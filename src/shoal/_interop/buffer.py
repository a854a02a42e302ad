"""Describes the memory of an array, and checks that an output aliases no other operand."""

from collections.abc import Callable, Collection, Mapping, Sequence
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from shoal._core.arrays import Array, Spec, noncontiguous_strides
from shoal._core.errors import InvalidProblemError
from shoal._core.symbolic import specialize
from shoal._runtime.symbols import sym_max, sym_min

# Whether strided arrays overlap is a hard problem. After this much work they are assumed to.
_MAX_OVERLAP_WORK = 10_000


class Buffer(NamedTuple):
    address: int
    spec: Spec
    device: str
    plain: bool  # memory holds the actual values, in native byte order, whole elements apart
    writable: bool
    owner: object  # keeps the memory alive
    stream: int | None = None  # the producer's stream, if a plan must be ordered with it

    @property
    def addressable(self) -> bool:
        """Whether a kernel that accepts strides can use the memory without a copy."""
        return self.plain and self.address % self.spec.dtype.size == 0


def with_byte_strides(spec: Spec, byte_strides: Sequence[int] | None) -> tuple[Spec, bool]:
    """Return `spec` with these strides, and whether they are all whole numbers of elements."""
    shape, dtype, _ = spec
    if byte_strides is None or not spec.nbytes:
        return spec, True
    if not noncontiguous_strides(shape, byte_strides, dtype.size):
        return spec, True
    steps = [step * (size > 1) for size, step in zip(shape, byte_strides, strict=True)]
    strides = noncontiguous_strides(shape, [step // dtype.size for step in steps])
    return Spec(shape, dtype, strides), not any(step % dtype.size for step in steps)


def check_written(buffers: Mapping[str, Buffer], written: Collection[str]) -> None:
    """Check that each `written` buffer is writable, and overlaps neither itself nor another."""
    for name in written:
        target = buffers[name]
        if not target.writable:
            raise InvalidProblemError(f"{name} is read-only; it must be writable")
        if target.spec.strides and _may_overlap_itself(target.spec):
            raise InvalidProblemError(
                f"{name} has strides {target.spec.strides}, in elements, so that it may overlap "
                "itself; each element must have memory of its own"
            )
        for other_name, other in buffers.items():
            if other_name != name and _may_overlap(target, other):
                raise InvalidProblemError(f"{name} overlaps {other_name}; they must be separate")


def check_out(
    describe: Callable[[Array, str], Buffer], out: Array, inputs: Mapping[str, Array]
) -> tuple[Buffer, bool]:
    """Check `out` against the inputs that are not None.

    Return its buffer, and whether it aliases the first input exactly, which is allowed.
    """
    buffers = {name: describe(array, name) for name, array in inputs.items() if array is not None}
    first = next(iter(inputs))
    target = buffers[first] if out is inputs[first] else describe(out, "out")
    if aliases_first := first in buffers and buffers[first][:4] == target[:4]:
        del buffers[first]
    check_written({**buffers, "out": target}, ["out"])
    return target, aliases_first


def _may_overlap_itself(spec: Spec) -> bool:
    """Return False if each stride exceeds the span of all the axes with smaller strides."""
    span = 0
    for stride, size in sorted(zip(map(abs, spec.full_strides), spec.shape, strict=True)):
        if size > 1 and stride <= span:
            return True
        span += stride * (size - 1)
    return False


def _may_overlap(first: Buffer, second: Buffer) -> bool:
    (low, high), (other_low, other_high) = _byte_bounds(first.spec), _byte_bounds(second.spec)
    gap = second.address - first.address
    # Under tracing this is a single guard, which holds whichever buffer comes first in memory.
    if not (high and other_high and sym_min(high - other_low - gap, gap + other_high - low) > 0):
        return False
    if not (first.spec.strides or second.spec.strides):
        return True
    try:
        return np.shares_memory(_numpy_view(first), _numpy_view(second), _MAX_OVERLAP_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _byte_bounds(spec: Spec) -> tuple[int, int]:
    """Return the range of bytes that an array spans, relative to its first element."""
    if not spec.nbytes:
        return 0, 0
    axes, itemsize = zip(spec.shape, spec.full_strides, strict=True), spec.dtype.size
    ends = [stride * (size - 1) * itemsize for size, stride in axes]
    return sum(sym_min(end, 0) for end in ends), sum(sym_max(end, 0) for end in ends) + itemsize


def _numpy_view(buffer: Buffer) -> np.ndarray:
    """Return a NumPy array at the buffer's addresses. Never read it: they may be a GPU's."""
    spec, size = specialize(buffer.spec), buffer.spec.dtype.size
    interface = {"version": 3, "data": (int(buffer.address), True), "typestr": f"V{size}"}
    interface |= {"shape": spec.shape, "strides": tuple(step * size for step in spec.full_strides)}
    return np.asarray(SimpleNamespace(__array_interface__=interface))
