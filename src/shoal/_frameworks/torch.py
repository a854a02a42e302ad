"""The adapter for PyTorch, with autograd in both modes and `torch.func`."""

import functools
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._C import _functorch
from torch.autograd import forward_ad

from shoal._core.dtypes import DTYPES, DType, parse_dtype
from shoal._core.errors import UnsupportedError
from shoal._core.primitive import Array, Maps, Primitive, Spec
from shoal._core.strides import unless_dense
from shoal._frameworks.base import Framework, Specs
from shoal._frameworks.memory import Buffer

_TO_TORCH = {dtype: getattr(torch, name) for name, dtype in DTYPES.items()}
_MAKE_FX = torch._C._TorchDispatchModeKey.PROXY
_parse_dtype = functools.cache(parse_dtype)
_torch_device = functools.cache(torch.device)


@functools.cache
def _device_name(device: torch.device) -> str:
    if device.type not in ("cpu", "cuda"):
        raise UnsupportedError(f"a tensor is on {device}; it must be on the CPU or on CUDA")
    return "cpu" if device.type == "cpu" else str(device)


@functools.lru_cache(maxsize=1024)
def _spec(shape: torch.Size, dtype: torch.dtype, argument: str) -> Spec:
    return Spec(tuple(shape), _parse_dtype(dtype, argument))


@functools.lru_cache(maxsize=1024)
def _strided(spec: Spec, strides: tuple[int, ...]) -> Spec:
    return Spec(spec.shape, spec.dtype, unless_dense(spec.shape, strides))


def _as_bytes(array: Array) -> Array:
    """A GPU faults on an unaligned element unless it is copied as bytes."""
    return array[..., None].view(torch.uint8)


class _Torch(Framework):
    name = "PyTorch"

    def spec(self, array: Array, argument: str) -> Spec:
        if array.layout is not torch.strided or array.is_nested:
            raise UnsupportedError(f"{argument} is a sparse or nested tensor; it must be dense")
        return _spec(array.shape, array.dtype, argument)

    def device(self, array: Array) -> str:
        return _device_name(array.device)

    def address(self, array: Array) -> int:
        address: int = array.data_ptr()
        if not address and array.numel():
            raise UnsupportedError(f"a {type(array).__name__} has no memory of its own to read")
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
        # A copy of bytes has no derivative, and what is being traced has no address.
        if torch.compiler.is_dynamo_compiling() or _is_tracked([array]):
            return array
        return self.densified(array) if array.data_ptr() % array.itemsize else array

    def adopt(self, values: Any, device: str) -> Array:
        return torch.as_tensor(values, device=device)

    def empty(self, spec: Spec, device: str) -> Array:
        shape, dtype, _ = spec
        return torch.empty(size=shape, dtype=_TO_TORCH[dtype], device=_torch_device(device))

    def cast(self, array: Array, dtype: DType) -> Array:
        return array.to(_TO_TORCH[dtype])

    def copy(self, array: Array) -> Array:
        return array.clone(memory_format=torch.contiguous_format)

    def assign(self, target: Array, source: Array) -> None:
        if (target.data_ptr() | source.data_ptr()) % target.itemsize:
            target, source = _as_bytes(target), _as_bytes(self.dense(source))
        target.copy_(source)

    def moveaxis(self, array: Array, source: int, destination: int) -> Array:
        return array.movedim(source, destination)

    def stream(self, device: str) -> int:
        if device == "cpu":
            return 0
        # The public torch.cuda.current_stream takes as long as a launch.
        return torch._C._cuda_getCurrentRawStream(_torch_device(device).index)

    def readable(self, array: Array) -> Array | None:
        if torch.compiler.is_dynamo_compiling():
            uncompiled: Any = torch.compiler.disable(self.readable)
            return uncompiled(array)
        while _functorch.is_functorch_wrapped_tensor(array):
            if _functorch.is_batchedtensor(array):
                return None
            array = _functorch.get_unwrapped(array)
        capturing = array.is_cuda and torch.cuda.is_current_stream_capturing()
        return None if capturing else self.dense(array)

    def mark_written(self, array: Array) -> None:
        torch.autograd.graph.increment_version(array)

    def wants_determinism(self) -> bool:
        return torch.are_deterministic_algorithms_enabled()

    def apply(
        self,
        primitive: Primitive,
        params: Any,
        inputs: Sequence[Array],
        specs: Specs,
        deterministic: bool,
    ) -> Sequence[Array]:
        if torch.compiler.is_dynamo_compiling():
            uncompiled: Any = torch.compiler.disable(self.apply)
            return list(uncompiled(primitive, params, inputs, specs, deterministic))
        _refuse_tracers()
        if not _is_tracked(inputs):
            return self.execute(primitive, params, inputs, specs, deterministic)
        params = primitive.differentiated(params, *specs)
        application = _Application(primitive, params, deterministic)
        outputs: Sequence[Array] = _apply(application, *inputs)
        return outputs

    def apply_into(
        self,
        out: Array,
        primitive: Primitive,
        params: Any,
        inputs: Mapping[str, Array],
        specs: Specs,
        deterministic: bool,
    ) -> None:
        if torch.compiler.is_dynamo_compiling():
            uncompiled: Any = torch.compiler.disable(self.apply_into)
            uncompiled(out, primitive, params, inputs, specs, deterministic)
            return
        _refuse_tracers()
        first, *others = inputs.values()
        if not _is_tracked([out, first, *others]):
            super().apply_into(out, primitive, params, inputs, specs, deterministic)
            return
        # Autograd follows a copy into `out`, which must not change what a derivative has saved.
        if torch._C._are_functorch_transforms_active() or self._check_out(out, inputs)[1]:
            first = self.copy(first)
        out.copy_(self.apply(primitive, params, [first, *others], specs, deterministic)[0])


ADAPTER: Framework = _Torch()


@dataclass(frozen=True)
class _Caller:
    deterministic: bool
    xp = torch

    def __call__(self, primitive: Primitive, params: Any, *inputs: Array) -> Sequence[Array]:
        # What `torch.func.vjp` saved outlives its transform, in wrappers that have no memory.
        arrays = [x if x is None else _functorch.unwrap_if_dead(x) for x in inputs]
        return ADAPTER.apply(primitive, params, arrays, ADAPTER.specs(arrays), self.deterministic)

    def cast(self, array: Array, dtype: Any) -> Array:
        return array.to(dtype)

    def zeros(self, shape: Sequence[int], like: Array) -> Array:
        return like.new_zeros(shape)

    def arange(self, size: int, like: Array) -> Array:
        return torch.arange(size, device=like.device)


def _refuse_tracers() -> None:
    if torch._C._is_tracing() or torch._C._get_dispatch_mode(_MAKE_FX) is not None:
        raise UnsupportedError(
            "torch.jit.trace and make_fx would record the allocation but not the kernel; "
            "use torch.compile"
        )


def _is_tracked(inputs: Sequence[Array]) -> bool:
    """Whether a derivative or a transform may involve the call. Tangents set no flag of theirs."""
    if forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
        return True
    for array in inputs:
        if array is not None and array.requires_grad:
            return torch.is_grad_enabled()
    return False


@dataclass(frozen=True)
class _Application:
    primitive: Primitive
    params: Any
    deterministic: bool  # fixed here, since the backward pass runs outside `shoal.options`


class _Function(torch.autograd.Function):
    """Every primitive, as one autograd function."""

    @staticmethod
    def forward(*args: Any) -> tuple[Array, ...]:
        what, *inputs = args
        specs = ADAPTER.specs(inputs)
        return tuple(
            ADAPTER.execute(what.primitive, what.params, inputs, specs, what.deterministic)
        )

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Array, ...]) -> None:
        what, *arrays = inputs
        residuals, maps = what.primitive.derivative_at(what.params, arrays, output)
        ctx.maps = functools.partial(maps, _Caller(what.deterministic))
        ctx.outputs = len(output)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*residuals)
        ctx.save_for_forward(*residuals)

    @staticmethod
    def backward(ctx: Any, *gradients: Array) -> tuple[Array, ...]:
        maps: Maps = ctx.maps(*ctx.saved_tensors)
        given = gradients[0] is not None
        return None, *(
            maps[at].adjoint(gradients[0]) if needed and at in maps and given else None
            for at, needed in enumerate(ctx.needs_input_grad[1:])
        )

    @staticmethod
    def jvp(ctx: Any, *tangents: Array) -> tuple[Array, ...]:
        # torch turns forward mode off in here, which would lose the tangents of an outer jvp.
        # It is turned back on, for residuals stripped of the tangents of this one.
        with forward_ad._set_fwd_grad_enabled(True):
            saved = [x if x is None else forward_ad.unpack_dual(x)[0] for x in ctx.saved_tensors]
            maps: Maps = ctx.maps(*saved)
            terms = [maps[at].apply(t) for at in maps if (t := tangents[1 + at]) is not None]
            change = functools.reduce(operator.add, terms) if terms else None
            return change, *[None] * (ctx.outputs - 1)

    @staticmethod
    def vmap(info: Any, in_dims: Any, *args: Any) -> tuple[tuple[Array, ...], int]:
        what, *inputs = args
        primitive, mapped = what.primitive, list(zip(inputs, in_dims[1:], strict=True))
        places = primitive.batch_axes
        axes = list(zip(mapped, places(what.params) if callable(places) else places, strict=True))
        if any(dim is not None and axis is None for (_, dim), axis in axes):
            return _one_by_one(what, mapped, info.batch_size), 0

        def folded(array: Array, dim: int | None, axis: int | None) -> Array:
            if array is None or axis is None:
                return array
            if dim is None:
                array, dim = array.expand(info.batch_size, *array.shape), 0
            return array.movedim(dim, axis)

        outputs = _apply(what, *(folded(x, dim, axis) for (x, dim), axis in axes))
        return outputs, primitive.output_batch_axis


_apply: Any = _Function.apply


def _one_by_one(
    what: _Application, mapped: Sequence[tuple[Array, int | None]], size: int
) -> tuple[Array, ...]:
    """Map by a loop. An empty batch runs once on zeros, for the shapes and the graph."""

    def item(array: Array, dim: int | None, position: int) -> Array:
        if dim is None:
            return array
        return array.select(dim, position) if size else array.sum(dim).to(array.dtype)

    results = [_apply(what, *(item(*x, i) for x in mapped)) for i in range(max(size, 1))]
    return tuple(torch.stack(parts)[:size] for parts in zip(*results, strict=True))
