"""Checks on the arrays and the stream that a plan is given."""

from collections.abc import Collection
from math import prod
from typing import Any

from shoal._core import errors
from shoal._core.arrays import Spec, Strides, noncontiguous_strides
from shoal._core.dtypes import UINT8
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._interop import framework_of
from shoal._interop.base import MutableFramework
from shoal._interop.buffer import Buffer
from shoal._interop.foreign import foreign_buffer
from shoal._runtime.cuda.queue import LEGACY_STREAM


def buffer_of(array: Any, name: str, device: str, stream: int, strided: bool = False) -> Buffer:
    """Return the memory of an array, and check that kernels on `device` can address it."""
    if framework := framework_of(array):
        buffer = framework.export(array, name, stream)
    else:
        buffer = foreign_buffer(array, name, device, stream)
    if buffer.device != device:
        raise InvalidProblemError(f"{name} is on {buffer.device}, but the plan is for {device}")
    if not buffer.plain:
        raise InvalidProblemError(
            f"{name} is byte-swapped, lazily negated, or strided by part of an element; "
            "pass a copy in native byte order"
        )
    if buffer.spec.strides and not strided:
        raise InvalidProblemError(f"{name} is strided; it must be C-contiguous")
    if buffer.address % buffer.spec.dtype.size:
        raise errors.MisalignedOperandError(
            f"{name} starts at {buffer.address:#x}; "
            f"it must start at a multiple of {buffer.spec.dtype.size} bytes"
        )
    return buffer


def check_spec(name: str, got: Spec, needed: Spec) -> None:
    """Check that an operand has the plan's dtype, and its shape or that shape flattened."""
    if got.dtype is not needed.dtype:
        raise UnsupportedError(f"{name} has type {got.dtype}; the plan needs {needed.dtype}")
    size = prod(needed.shape)
    if got.shape not in (needed.shape, (size,)):
        message = f"{name} has shape {got.shape}; the plan needs {needed.shape}"
        if prod(got.shape) < size:
            raise errors.BufferTooSmallError(message, size, prod(got.shape))
        raise InvalidProblemError(message)


def unflattened_strides(got: Spec, needed: Spec) -> Strides | None:
    """Return the strides of an operand that passed `check_spec`, in the plan's shape."""
    if got.strides is None or got.shape == needed.shape:
        return got.strides
    strides = [got.strides[0] * stride for stride in needed.full_strides]
    return noncontiguous_strides(needed.shape, strides)


def check_workspace(workspace: Buffer | None, needed: int) -> None:
    if workspace is not None and workspace.spec.dtype is not UINT8:
        raise UnsupportedError(f"workspace has type {workspace.spec.dtype}; it must be uint8")
    got = 0 if workspace is None else workspace.spec.nbytes
    if got < needed:
        message = f"workspace has {got} bytes; the plan needs {needed}"
        raise errors.WorkspaceTooSmallError(message, needed, got)


def stream_handle(stream: Any, output: Any, device: str) -> int:
    """Return the handle of `stream`, or by default of the current stream of `output`'s library."""
    if stream is None:
        if device == "cpu":
            return 0
        if framework := framework_of(output):
            return framework.stream_getter(device)() if framework.device(output) == device else 0
        return getattr(output, "__cuda_array_interface__", {}).get("stream") or 0
    if device == "cpu":
        raise InvalidProblemError(f"stream is {stream!r}; it must be None on the CPU")
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    if type(stream) is not int or stream < 0:
        raise UnsupportedError(f"stream is {stream!r}; it must be a CUDA stream or its handle")
    return stream


def other_streams(buffers: Collection[Buffer], handle: int, is_explicit: bool) -> set[int]:
    """Return the streams, other than `handle`, on which other work may use the operands.

    A caller who passes a stream must order it with the current streams of PyTorch and CuPy.
    """
    streams = {buffer.stream for buffer in buffers if buffer.stream is not None}
    devices = {} if is_explicit else {framework_of(each.owner): each.device for each in buffers}
    if len(devices) > 1:
        streams |= {
            framework.stream_getter(device)() or LEGACY_STREAM
            for framework, device in devices.items()
            if isinstance(framework, MutableFramework)
        }
    return streams - {handle or LEGACY_STREAM}
