"""A call of a primitive on tensors, with autograd in both modes and `torch.func`."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._C import _functorch
from torch.autograd import forward_ad

from shoal._core.errors import UnsupportedError
from shoal._core.primitive import Application, Array, Maps, Primitive, named
from shoal._frameworks.base import Specs
from shoal._frameworks.torch import batched
from shoal._frameworks.torch.tensors import TENSORS, WrapperError

_PRE_DISPATCH = torch._C.DispatchKey.PreDispatch
_TRACERS = torch._C._TorchDispatchModeKey.FAKE, torch._C._TorchDispatchModeKey.PROXY
_is_included = torch._C._dispatch_tls_is_dispatch_key_included


def is_tracked(inputs: Sequence[Array]) -> bool:
    """Whether a derivative or a transform may involve the call. Tangents set no flag of theirs."""
    if forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
        return True
    for array in inputs:
        if array is None:
            continue
        if (array.requires_grad and torch.is_grad_enabled()) or batched.is_batched(array):
            return True
    return False


def is_watched() -> bool:
    """Whether a tracer or another dispatch mode must see the call, as an operator."""
    if torch._C._is_tracing():
        raise UnsupportedError(
            "torch.jit.trace would record the allocation but not the kernel; use torch.compile"
        )
    return bool(torch._C._len_torch_dispatch_stack()) or _is_included(_PRE_DISPATCH)


def is_traced() -> bool:
    """Whether tensors have no values, or what is read from them would be fixed in a graph."""
    if _is_included(_PRE_DISPATCH):  # whose modes are on a stack of their own
        return True
    return bool(torch._C._len_torch_dispatch_stack()) and any(
        torch._C._get_dispatch_mode(key) is not None for key in _TRACERS
    )


def apply(
    primitive: Primitive, params: Any, inputs: Sequence[Array], specs: Specs, deterministic: bool
) -> Sequence[Array]:
    if torch.compiler.is_dynamo_compiling():
        uncompiled: Any = torch.compiler.disable(apply)
        return list(uncompiled(primitive, params, inputs, specs, deterministic))
    if is_tracked(inputs):
        is_watched()  # `torch.jit.trace` looks away inside a function
        what = Application(primitive, primitive.differentiated(params, *specs), deterministic)
        outputs: Sequence[Array] = batched.call(_differentiably, what, *inputs)
        return outputs
    return _launch(primitive, params, inputs, specs, deterministic)


def _launch(
    primitive: Primitive, params: Any, inputs: Sequence[Array], specs: Specs, deterministic: bool
) -> Sequence[Array]:
    if not is_watched():
        try:
            return TENSORS.execute(primitive, params, inputs, specs, deterministic)
        except WrapperError:  # which unwraps itself for an operator
            pass
    # The operators are registered at first need, which an eager program may never have.
    call = named(f"{__package__}.operators.call")
    outputs: Sequence[Array] = call(Application(primitive, params, deterministic), inputs)
    return outputs


def _differentiably(what: Application, *inputs: Array) -> tuple[Array, ...]:
    # Outside `torch.func`, all that `Function.apply` adds is slow: it inspects a signature.
    function: Any = _Function
    if not torch._C._are_functorch_transforms_active():
        function, inputs = super(torch.autograd.Function, _Function), _living(inputs)
    outputs: tuple[Array, ...] = function.apply(what, *inputs)
    return outputs


def _living(inputs: Sequence[Array]) -> tuple[Array, ...]:
    """What `torch.func.vjp` saved outlives its transform, in wrappers that have no memory."""
    return tuple([x if x is None else _functorch.unwrap_if_dead(x) for x in inputs])


@dataclass(frozen=True)
class _Caller:
    deterministic: bool
    xp = torch

    def __call__(self, primitive: Primitive, params: Any, *inputs: Array) -> Sequence[Array]:
        inputs = _living(inputs)
        return apply(primitive, params, inputs, TENSORS.specs(inputs), self.deterministic)

    def cast(self, array: Array, dtype: Any) -> Array:
        return array.to(dtype)

    def zeros(self, shape: Sequence[int], like: Array) -> Array:
        return like.new_zeros(shape)

    def arange(self, size: int, like: Array) -> Array:
        return torch.arange(size, device=like.device)


class _Function(torch.autograd.Function):
    """Every primitive, as one autograd function.

    Autocast is off in its rules, or they would hand kernels other types than those expect.
    """

    @staticmethod
    def forward(what: Application, *inputs: Array) -> tuple[Array, ...]:
        specs = TENSORS.specs(inputs)
        return tuple(_launch(what.primitive, what.params, inputs, specs, what.deterministic))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Array, ...]) -> None:
        what, *arrays = inputs
        residuals, maps = what.primitive.derivative_at(what.params, arrays, output)
        ctx.maps = functools.partial(maps, _Caller(what.deterministic))
        ctx.outputs, ctx.dtypes = len(output), [x if x is None else x.dtype for x in arrays]
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*residuals)
        ctx.save_for_forward(*residuals)

    @staticmethod
    def backward(ctx: Any, *gradients: Array) -> tuple[Array, ...]:
        with torch._C._DisableAutocast():
            maps: Maps = ctx.maps(*ctx.saved_tensors)
            given = gradients[0] is not None
            return None, *(
                batched.call(maps[at].adjoint, gradients[0])
                if needed and at in maps and given
                else None
                for at, needed in enumerate(ctx.needs_input_grad[1:])
            )

    @staticmethod
    def jvp(ctx: Any, *tangents: Array) -> tuple[Array, ...]:
        # torch turns forward mode off in here, which would lose the tangents of an outer jvp.
        # It is turned back on, for residuals stripped of the tangents of this one.
        with forward_ad._set_fwd_grad_enabled(True), torch._C._DisableAutocast():
            saved = [x if x is None else forward_ad.unpack_dual(x)[0] for x in ctx.saved_tensors]
            maps: Maps = ctx.maps(*saved)
            given = {at: t for at in maps if (t := tangents[1 + at]) is not None}
            terms = [batched.call(maps[at].apply, t.to(ctx.dtypes[at])) for at, t in given.items()]
            change = functools.reduce(operator.add, terms) if terms else None
            return change, *[None] * (ctx.outputs - 1)

    @staticmethod
    def vmap(info: Any, in_dims: Any, *args: Any) -> tuple[tuple[Array, ...], int]:
        what, *inputs = args
        mapped = list(zip(inputs, in_dims[1:], strict=True))
        folded = what.folded(mapped, info.batch_size, torch.broadcast_to, torch.movedim)
        if folded is None:
            return _one_by_one(what, mapped, info.batch_size), 0
        return _differentiably(what, *folded), what.primitive.output_batch_axis


def _one_by_one(
    what: Application, mapped: Sequence[tuple[Array, int | None]], size: int
) -> tuple[Array, ...]:
    """Map by a loop. An empty batch runs once on zeros, for the shapes and the graph."""

    def item(array: Array, dim: int | None, position: int) -> Array:
        if dim is None:
            return array
        return array.select(dim, position) if size else array.sum(dim).to(array.dtype)

    results = [_differentiably(what, *(item(*x, i) for x in mapped)) for i in range(max(size, 1))]
    return tuple(torch.stack(parts)[:size] for parts in zip(*results, strict=True))
