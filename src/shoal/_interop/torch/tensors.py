"""The half of the adapter that treats tensors as memory, and ignores autograd and tracing."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch

from shoal._core.arrays import Array, Spec, contiguous_strides, noncontiguous_strides
from shoal._core.dtypes import DTYPES, INT64, UINT64, DType, array_dtype
from shoal._core.errors import UnsupportedError
from shoal._core.sizes import CACHE_ENTRIES, SIZE_LIMIT
from shoal._interop.buffer import Buffer
from shoal._interop.foreign import capsule_pointer
from shoal._interop.torch import internals
from shoal._interop.torch.tracer import TensorTracer
from shoal._interop.tracing.eager import EagerFramework, NoStorageError
from shoal._runtime.cpu.pages import MIN_HUGE_BYTES, prefer_huge_pages
from shoal._runtime.native import Word
from shoal._runtime.program import Program, Reference
from shoal._runtime.symbols import Address

# DLPack's exchange API is a table of C functions. The one in its sixth word describes a tensor.
_EXCHANGE = capsule_pointer(torch.Tensor.__dlpack_c_exchange_api__, b"dlpack_exchange_api")
_TO_TORCH = {dtype: getattr(torch, name) for name, dtype in DTYPES.items()}
_torch_device = functools.cache(torch.device)


@functools.cache
def _device_name(device: torch.device) -> str:
    if device.type not in ("cpu", "cuda", "meta"):
        raise UnsupportedError(f"a tensor is on {device}; it must be on the CPU or on CUDA")
    return "cpu" if device.type == "cpu" else str(device)


@functools.lru_cache(maxsize=CACHE_ENTRIES)
def _spec(shape: torch.Size, dtype: torch.dtype, argument: str) -> Spec:
    return Spec(tuple(shape), array_dtype(dtype, argument))


@functools.lru_cache(maxsize=CACHE_ENTRIES)
def _strided(spec: Spec, strides: tuple[int, ...]) -> Spec:
    return Spec(spec.shape, spec.dtype, noncontiguous_strides(spec.shape, strides))


def _as_bytes(array: Array) -> Array:
    """View a tensor as bytes, because a GPU faults when it copies misaligned elements."""
    return array[..., None].view(torch.uint8)


def _empty_on(device: torch.device, shape: Any, strides: Any, dtype: torch.dtype) -> Array:
    with torch.cuda.device(device):
        return internals.empty_strided_cuda(shape, strides, dtype)


class Tensors(EagerFramework):
    name, xp = "PyTorch", torch
    plain_types = torch.Tensor, torch.nn.Parameter
    reader = ctypes.c_int64.from_address(_EXCHANGE + 5 * 8).value
    tracer_class = TensorTracer

    def native_dtype(self, dtype: DType) -> Any:
        return _TO_TORCH[dtype]

    def spec(self, array: Array, argument: str) -> Spec:
        if array.is_nested:
            raise UnsupportedError(
                f"{argument} is a nested tensor, which only a segment function or to_padded "
                "takes, as its data; pass a dense tensor, such as its values()"
            )
        if array.layout is not torch.strided:
            raise UnsupportedError(f"{argument} is a sparse tensor; it must be dense")
        try:
            return _spec(array.shape, array.dtype, argument)
        except TypeError:  # a symbolic size has no hash
            return _spec.__wrapped__(array.shape, array.dtype, argument)

    def is_nested(self, array: Array) -> bool:
        return internals.is_nested(array)

    def sum_dtype(self, dtype: DType) -> DType:
        """Avoid uint64, which PyTorch barely supports. The other dtypes' sums fit in int64."""
        return UINT64 if dtype is UINT64 else INT64

    def device(self, array: Array) -> str:
        return _device_name(array.device)

    def knows_device(self, array: Array) -> bool:
        return not (array.is_meta or torch.compiler.is_exporting())

    def to_concrete(self, array: Array) -> Array | None:
        return None if array.is_meta else super().to_concrete(array)

    def is_plain_contiguous(self, array: Array) -> bool:
        return not array.is_meta and super().is_plain_contiguous(array)

    def size_at_run_time(
        self, integers: Array, offset: int = 0, least: int = 0, most: int | None = None
    ) -> int | None:
        if not torch.compiler.is_exporting() or internals.are_transforms_active():
            return None
        values = integers.flatten().long()
        if integers.dtype is torch.uint64:
            values = values.masked_fill(values < 0, SIZE_LIMIT)
        floor = values.new_full((1,), least - offset)  # there may be no integers
        size: Any = (torch.cat([values, floor]).amax(0).clamp(max=SIZE_LIMIT) + offset).item()
        internals.check(size >= least)
        if most is not None:  # then PyTorch knows that a slice of this size is whole
            internals.check(size <= most)
        return cast(int, size)

    def buffer(self, array: Array, argument: str) -> Buffer:
        spec = self.spec(array, argument)
        if not array.is_contiguous():
            spec = _strided(spec, array.stride())
        if internals.is_zero_tensor(array):
            return Buffer(0, spec, self.device(array), False, False, array)
        if not (address := array.data_ptr()) and array.numel():
            raise NoStorageError(f"a {type(array).__name__} has no memory of its own to read")
        return Buffer(address, spec, self.device(array), not array.is_neg(), True, array)

    def is_contiguous(self, array: Array) -> bool:
        # A lazily negated view and a zero tensor do not hold their values in memory.
        if array.data_ptr() % array.itemsize or array.is_neg() or internals.is_zero_tensor(array):
            return False
        return bool(array.is_contiguous())

    def contiguous(self, array: Array) -> Array:
        if array.data_ptr() % array.itemsize:
            return self.copy(_as_bytes(array)).view(array.dtype)[..., 0]
        return self.copy(array)

    def aligned(self, array: Array) -> Array:
        return self.contiguous(array) if array.data_ptr() % array.itemsize else array

    def asarray(self, values: Any, device: str) -> Array:
        if isinstance(values, np.ndarray):
            values = values.view(values.dtype.str)  # PyTorch knows only one of NumPy's two uint64s
        return torch.as_tensor(values, device=device)

    def emit_empty(self, program: Program, spec: Spec, device: str) -> tuple[Word, Word]:
        empty = internals.empty_strided_cpu
        if device != "cpu":
            empty = internals.empty_strided_cuda
            if torch.cuda.device_count() > 1:
                empty = functools.partial(_empty_on, _torch_device(device))
        strides = contiguous_strides(spec.shape)
        array = program.python(empty, spec.shape, strides, _TO_TORCH[spec.dtype])
        address = self.emit_data_ptr(program, array)
        if device == "cpu":
            with program.when(spec.nbytes // MIN_HUGE_BYTES):
                program.python(prefer_huge_pages, address, spec.nbytes)
        return array.word, address

    def emit_data_ptr(self, program: Program, array: Reference) -> Word:
        return Address.of(program.python_word(torch.Tensor.data_ptr, array))

    def empty(self, spec: Spec, device: str) -> Array:
        """Go through the dispatcher, since the tensor may be fake and its sizes symbolic."""
        return torch.empty(spec.shape, dtype=_TO_TORCH[spec.dtype], device=device)

    def cast(self, array: Array, dtype: DType) -> Array:
        return self.aligned(array).to(_TO_TORCH[dtype])

    def copy(self, array: Array) -> Array:
        return array.clone(memory_format=torch.contiguous_format)

    def assign(self, target: Array, source: Array) -> None:
        if (target.data_ptr() | source.data_ptr()) % target.itemsize:
            target, source = _as_bytes(target), _as_bytes(self.contiguous(source))
        target.copy_(source)

    def moveaxis(self, array: Array, source: int, destination: int) -> Array:
        return array.movedim(source, destination)

    def is_complex(self, array: Array) -> bool:
        return bool(array.dtype.is_complex)

    def as_real(self, array: Array) -> Array:
        return torch.view_as_real(array.resolve_conj())

    def as_complex(self, array: Array) -> Array:
        *steps, last = array.stride()
        is_paired = last == 1 and not any(step % 2 for step in (*steps, array.storage_offset()))
        return torch.view_as_complex(array if is_paired else self.copy(array))

    def permute(self, array: Array, order: tuple[int, ...]) -> Array:
        return array.permute(order)

    def is_row_major(self, array: Array) -> bool:
        return bool(array.is_contiguous())

    def stream_getter(self, device: str) -> Callable[[], int]:
        if device in ("cpu", "meta"):
            return super().stream_getter(device)
        return internals.raw_stream_getter(_torch_device(device).index)

    def is_capturing(self, array: Array) -> bool:
        return bool(array.is_cuda and torch.cuda.is_current_stream_capturing())

    def to_list(self, array: Array) -> Any:
        """Read a single element from a GPU through `item`, which has a pinned buffer."""
        if not array.is_cuda or array.ndim > 1 or array.numel() != 1:
            return array.tolist()
        return [array.item()] if array.ndim else array.item()

    def mark_written(self, array: Array) -> None:
        torch.autograd.graph.increment_version(array)

    def is_autocast_enabled(self, array: Array) -> bool:
        return torch.is_autocast_enabled(array.device.type)

    def is_deterministic_enabled(self) -> bool:
        return torch.are_deterministic_algorithms_enabled()


TENSORS = Tensors()
