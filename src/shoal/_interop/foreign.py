"""Describes an array that has no adapter, through DLPack or the CUDA array interface.

DLPack capsules are read with ctypes because a plan must work without any GPU framework, and
`numpy.from_dlpack` accepts neither GPU memory nor bfloat16.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._core.arrays import Spec, noncontiguous_strides
from shoal._core.dtypes import parse_dtype
from shoal._core.errors import UnsupportedError
from shoal._core.interrupts import defer_interrupts
from shoal._interop.buffer import Buffer, with_byte_strides
from shoal._runtime.cuda.queue import LEGACY_STREAM
from shoal._runtime.devices import DEVICES

_DLPACK_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_DLPACK_HOST, _DLPACK_CUDA = (1, 3), (2, 13)  # pageable and pinned; device and managed
_DLPACK_READ_ONLY, _DLPACK_COPIED = 1, 2


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _DLManagedTensorVersioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _DLTensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def foreign_buffer(array: Any, argument: str, empty_device: str, stream: int) -> Buffer:
    """Describe `array` for work on `stream`. One with a null address is on `empty_device`."""
    if hasattr(array, "__cuda_array_interface__"):
        return _from_cuda_interface(array, argument, empty_device)
    if hasattr(array, "__dlpack__") and not isinstance(array, np.ndarray):
        return dlpack_buffer(array, argument, stream)
    raise UnsupportedError(
        f"{argument} is a {type(array).__name__}; it must be a NumPy, PyTorch or CuPy array, "
        "or offer DLPack or the CUDA array interface"
    )


@functools.cache
@defer_interrupts()
def _load_device_of() -> Callable[[int], str]:
    from shoal._runtime.cuda.driver import device_of

    return device_of


def _from_cuda_interface(array: Any, argument: str, empty_device: str) -> Buffer:
    interface = array.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise UnsupportedError(f"{argument} has a mask; it must be a plain array")
    dtype, (address, read_only) = np.dtype(interface["typestr"]), interface["data"]
    spec = Spec(tuple(interface["shape"]), parse_dtype(dtype, argument))
    spec, whole = with_byte_strides(spec, interface.get("strides"))
    device = _load_device_of()(address) if address else empty_device
    # Numba names no stream for an array on the default one, even while a kernel is writing it.
    stream = interface.get("stream") or LEGACY_STREAM
    return Buffer(address, spec, device, whole and dtype.isnative, not read_only, array, stream)


def dlpack_buffer(array: Any, argument: str, stream: int, no_sync: int | None = -1) -> Buffer:
    """Describe `array` through DLPack, whose producer makes `stream` wait until it is ready.

    A capturing stream cannot wait for work outside its graph, so `no_sync` is passed in its place.
    """
    device_type, ordinal = array.__dlpack_device__()
    if device_type not in _DLPACK_HOST + _DLPACK_CUDA:
        raise UnsupportedError(f"{argument} is on DLPack device {device_type}; use the CPU or CUDA")
    on_host = device_type in _DLPACK_HOST
    device, consumer = "cpu" if on_host else f"cuda:{ordinal}", None
    if not on_host:
        gpu: Any = DEVICES[device]
        consumer = no_sync if gpu.is_capturing(stream) else stream or LEGACY_STREAM
    try:
        capsule = array.__dlpack__(stream=consumer, max_version=(1, 0))
    except TypeError:  # a producer from before DLPack 1.0
        capsule = array.__dlpack__(stream=consumer)
    tensor, writable = _read_capsule(capsule)
    kind = _DLPACK_KINDS.get(tensor.code, "unknown")
    element = kind if kind == "bool" else f"{kind}{tensor.bits}"
    element += f"x{tensor.lanes}" if tensor.lanes != 1 else ""
    spec = Spec(tuple(tensor.shape[: tensor.ndim]), parse_dtype(element, argument))
    if tensor.strides:
        strides = noncontiguous_strides(spec.shape, tensor.strides[: tensor.ndim])
        spec = spec._replace(strides=strides)
    return Buffer(tensor.data + tensor.byte_offset, spec, device, True, writable, capsule)


def _read_capsule(capsule: Any) -> tuple[_DLTensor, bool]:
    """Return the tensor, which lives as long as the capsule, and whether it is writable."""
    name = _capsule_name(capsule)
    pointer = capsule_pointer(capsule, name)
    if name != b"dltensor_versioned":
        return _DLTensor.from_address(pointer), True
    managed = _DLManagedTensorVersioned.from_address(pointer)
    return managed.tensor, not managed.flags & (_DLPACK_READ_ONLY | _DLPACK_COPIED)
