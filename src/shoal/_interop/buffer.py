"""An array as it lies in memory, and the checks on one that a kernel is to write."""

from collections.abc import Callable, Collection, Mapping, Sequence
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from shoal._core.arrays import Array, Spec, noncontiguous_strides
from shoal._core.errors import InvalidProblemError
from shoal._core.symbolic import specialize
from shoal._runtime.symbols import sym_max, sym_min

# Whether two strided arrays meet is a hard problem. After this many steps they are taken to.
_OVERLAP_STEPS = 10_000


class Buffer(NamedTuple):
    address: int
    spec: Spec
    device: str
    plain: bool  # its elements hold their values, in native byte order, whole elements apart
    writable: bool
    owner: object  # keeps the memory alive
    stream: int | None = None  # on which its library orders work on it, if a plan must follow that

    @property
    def addressable(self) -> bool:
        return self.plain and self.address % self.spec.dtype.size == 0


def with_byte_strides(spec: Spec, byte_strides: Sequence[int] | None) -> tuple[Spec, bool]:
    """`spec` with its strides, and whether they are whole elements."""
    shape, dtype, _ = spec
    if byte_strides is None or not spec.nbytes:
        return spec, True
    if not noncontiguous_strides(shape, byte_strides, dtype.size):
        return spec, True
    steps = [step * (size > 1) for size, step in zip(shape, byte_strides, strict=True)]
    strides = noncontiguous_strides(shape, [step // dtype.size for step in steps])
    return Spec(shape, dtype, strides), not any(step % dtype.size for step in steps)


def check_written(buffers: Mapping[str, Buffer], written: Collection[str]) -> None:
    """What is written is writable, and shares no memory with itself or any other operand."""
    for name in written:
        target = buffers[name]
        if not target.writable:
            raise InvalidProblemError(f"{name} is read-only; it must be writable")
        if target.spec.strides and _overlaps_itself(target.spec):
            raise InvalidProblemError(
                f"{name} has strides {target.spec.strides}, in elements, so that it may overlap "
                "itself; each element must have memory of its own"
            )
        for other_name, other in buffers.items():
            if other_name != name and _overlap(target, other):
                raise InvalidProblemError(f"{name} overlaps {other_name}; they must be separate")


def check_out(
    locate: Callable[[Array, str], Buffer], out: Array, inputs: Mapping[str, Array]
) -> tuple[Buffer, bool]:
    """The memory of `out`, and whether it is that of the first input. None stands for no memory."""
    buffers = {name: locate(array, name) for name, array in inputs.items() if array is not None}
    first = next(iter(inputs))
    target = buffers[first] if out is inputs[first] else locate(out, "out")
    if is_first := first in buffers and buffers[first][:4] == target[:4]:
        del buffers[first]
    check_written({**buffers, "out": target}, ["out"])
    return target, is_first


def _overlaps_itself(spec: Spec) -> bool:
    """False if each axis steps past all that the finer ones reach."""
    reach = 0
    for step, size in sorted(zip(map(abs, spec.full_strides), spec.shape, strict=True)):
        if size > 1 and step <= reach:
            return True
        reach += step * (size - 1)
    return False


def _overlap(first: Buffer, second: Buffer) -> bool:
    (low, high), (other_low, other_high) = _reach(first.spec), _reach(second.spec)
    gap = second.address - first.address
    # Under tracing this is one guard, whichever of them lies first.
    if not (high and other_high and sym_min(high - other_low - gap, gap + other_high - low) > 0):
        return False
    if not (first.spec.strides or second.spec.strides):
        return True
    try:
        return np.shares_memory(_outline(first), _outline(second), _OVERLAP_STEPS)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _reach(spec: Spec) -> tuple[int, int]:
    """The range of bytes that an array lies in, from its first element."""
    if not spec.nbytes:
        return 0, 0
    ends = [
        step * (size - 1) * spec.dtype.size
        for size, step in zip(spec.shape, spec.full_strides, strict=True)
    ]
    return sum(sym_min(end, 0) for end in ends), sum(
        sym_max(end, 0) for end in ends
    ) + spec.dtype.size


def _outline(buffer: Buffer) -> np.ndarray:
    """A NumPy array at the buffer's addresses, which may be a GPU's and must not be read."""
    spec, size = specialize(buffer.spec), buffer.spec.dtype.size
    interface = {"version": 3, "data": (int(buffer.address), True), "typestr": f"V{size}"}
    interface |= {"shape": spec.shape, "strides": tuple(step * size for step in spec.full_strides)}
    return np.asarray(SimpleNamespace(__array_interface__=interface))
