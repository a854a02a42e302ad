"""Tensors as memory: the part of the adapter that knows nothing of autograd or tracing."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from shoal._core.dtypes import DTYPES, INT64, UINT64, DType, array_dtype
from shoal._core.errors import UnsupportedError
from shoal._core.primitive import Array, Spec
from shoal._core.sizes import PROBLEMS_KEPT
from shoal._core.strides import unless_dense
from shoal._cpu.pages import MIN_HUGE_BYTES, prefer_huge_pages
from shoal._frameworks.direct import Direct
from shoal._frameworks.memory import Buffer
from shoal._frameworks.recording import spoil

_TO_TORCH = {dtype: getattr(torch, name) for name, dtype in DTYPES.items()}
_torch_device = functools.cache(torch.device)


@functools.cache
def _device_name(device: torch.device) -> str:
    if device.type not in ("cpu", "cuda"):
        raise UnsupportedError(f"a tensor is on {device}; it must be on the CPU or on CUDA")
    return "cpu" if device.type == "cpu" else str(device)


@functools.lru_cache(maxsize=PROBLEMS_KEPT)
def _spec(shape: torch.Size, dtype: torch.dtype, argument: str) -> Spec:
    return Spec(tuple(shape), array_dtype(dtype, argument))


@functools.lru_cache(maxsize=PROBLEMS_KEPT)
def _strided(spec: Spec, strides: tuple[int, ...]) -> Spec:
    return Spec(spec.shape, spec.dtype, unless_dense(spec.shape, strides))


def _as_bytes(array: Array) -> Array:
    """A GPU faults on an unaligned element unless it is copied as bytes."""
    return array[..., None].view(torch.uint8)


def _in_huge_pages(memory: Any, size: int) -> Any:
    prefer_huge_pages(memory.data_ptr(), size)
    return memory


def _paged(allocate: Callable[[], Any], size: int, device: str) -> Callable[[], Any]:
    if device != "cpu" or size < MIN_HUGE_BYTES:
        return allocate
    return lambda: _in_huge_pages(allocate(), size)


class WrapperError(UnsupportedError):
    """A subclass that holds another tensor, as PyTorch Geometric's `Index` does."""


class Tensors(Direct):
    name = "PyTorch"
    plain_types = torch.Tensor, torch.nn.Parameter
    dtype_type = torch.dtype

    def spec(self, array: Array, argument: str) -> Spec:
        if array.layout is not torch.strided or array.is_nested:
            raise UnsupportedError(f"{argument} is a sparse or nested tensor; it must be dense")
        try:
            return _spec(array.shape, array.dtype, argument)
        except TypeError:  # a symbolic size has no hash
            return _spec.__wrapped__(array.shape, array.dtype, argument)

    def total_dtype(self, dtype: DType) -> DType:
        """PyTorch can do almost nothing with uint64, and int64 holds the other types' sums."""
        return UINT64 if dtype is UINT64 else INT64

    def device(self, array: Array) -> str:
        return _device_name(array.device)

    def address(self, array: Array) -> int:
        address: int = array.data_ptr()
        if not address and array.numel():
            raise WrapperError(f"a {type(array).__name__} has no memory of its own to read")
        return address

    def buffer(self, array: Array, argument: str) -> Buffer:
        spec = self.spec(array, argument)
        if not array.is_contiguous():
            spec = _strided(spec, array.stride())
        if array._is_zerotensor():
            return Buffer(0, spec, self.device(array), False, False, array)
        plain = not array.is_neg()
        return Buffer(self.address(array), spec, self.device(array), plain, True, array)

    def is_dense(self, array: Array) -> bool:
        # A negated view and autograd's stand-in for zeros do not hold their values in memory.
        odd = array.data_ptr() % array.itemsize or array.is_neg() or array._is_zerotensor()
        return not odd and array.is_contiguous()

    def densified(self, array: Array) -> Array:
        if array.data_ptr() % array.itemsize:
            return self.copy(_as_bytes(array)).view(array.dtype)[..., 0]
        return self.copy(array)

    def aligned(self, array: Array) -> Array:
        return self.densified(array) if array.data_ptr() % array.itemsize else array

    def adopt(self, values: Any, device: str) -> Array:
        if isinstance(values, np.ndarray):
            values = values.view(values.dtype.str)  # torch knows only one of NumPy's two uint64
        return torch.as_tensor(values, device=device)

    def allocator(self, spec: Spec, device: str) -> Callable[[], Array]:
        # Separate sizes are parsed faster than a tuple.
        sizes, dtype = spec.shape or [()], _TO_TORCH[spec.dtype]
        empty = functools.partial(torch.empty, *sizes, dtype=dtype, device=_torch_device(device))
        return _paged(empty, spec.nbytes, device)

    def empty(self, spec: Spec, device: str) -> Array:
        """It may be fake, and its sizes symbols."""
        return torch.empty(spec.shape, dtype=_TO_TORCH[spec.dtype], device=device)

    def empty_like(self, array: Array) -> Array:
        made = torch.empty_like(array, memory_format=torch.contiguous_format)
        return _in_huge_pages(made, made.nbytes) if made.is_cpu else made

    def scratch(self, size: int, device: str) -> Callable[[], Any]:
        """A storage is made faster than a tensor, and deterministic mode does not fill it."""
        storage = functools.partial(torch.UntypedStorage, size, device=_torch_device(device))
        return _paged(storage, size, device)

    own_address: Any = operator.methodcaller("data_ptr")

    def sign(self, array: Array, signature: list[Any]) -> int:
        if array.requires_grad and torch.is_grad_enabled():
            return 0
        try:
            address: int = array.data_ptr()
            signature += array.dtype, array.shape, array.stride(), array.device, address % 8
        except RuntimeError:  # it is sparse or nested
            return 0
        return 0 if array.is_neg() else address

    def _cast(self, array: Array, dtype: DType) -> Array:
        return array.to(_TO_TORCH[dtype])

    def _bytes_of(self, array: Array) -> Array:
        return array.view(torch.uint8)

    def copy(self, array: Array) -> Array:
        return array.clone(memory_format=torch.contiguous_format)

    def assign(self, target: Array, source: Array) -> None:
        if (target.data_ptr() | source.data_ptr()) % target.itemsize:
            target, source = _as_bytes(target), _as_bytes(self.dense(source))
        target.copy_(source)

    def moveaxis(self, array: Array, source: int, destination: int) -> Array:
        return array.movedim(source, destination)

    def streams(self, device: str) -> Callable[[], int]:
        if device == "cpu":
            return super().streams(device)
        # The public torch.cuda.current_stream takes as long as a launch.
        return functools.partial(torch._C._cuda_getCurrentRawStream, _torch_device(device).index)

    def is_captured(self, array: Array) -> bool:
        return bool(array.is_cuda and torch.cuda.is_current_stream_capturing())

    def mark_written(self, array: Array) -> None:
        torch.autograd.graph.increment_version(array)

    def mixes_precision(self, array: Array) -> bool:
        spoil()
        return torch.is_autocast_enabled(array.device.type)

    def wants_determinism(self) -> bool:
        return torch.are_deterministic_algorithms_enabled()


TENSORS = Tensors()
