"""Applies a primitive under forward mode, `torch.func`, a dispatch mode or a tensor subclass."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from shoal._core.arrays import Array, Arrays
from shoal._core.derivative import zero_derivative
from shoal._core.interrupts import defer_interrupts
from shoal._core.primitive import Axes, Primitive, PrimitiveCall
from shoal._interop.torch import internals
from shoal._interop.torch.backward import PrimitiveFunction, SavedCall, TensorCaller
from shoal._interop.torch.tensors import TENSORS
from shoal._interop.tracing.eager import NoStorageError
from shoal._interop.tracing.function import TracedFunction


def _trace(primitive: Primitive, params: Any, deterministic: bool, *inputs: Array) -> Any:
    return inputs[0].tracer.apply(primitive, params, inputs, deterministic)


def _fallback(primitive: Primitive, params: Any, deterministic: bool, *inputs: Array) -> Any:
    specs = TENSORS.specs(inputs)
    if internals.needs_autograd(inputs) and not internals.is_traced_above_autograd():
        internals.in_dispatch_mode()  # this refuses `torch.jit.trace`, which pauses in a Function
        if internals.is_only_mapped():
            call = PrimitiveCall(primitive, params, deterministic)
            return internals.call_with_legacy_vmap(_Mapped.apply, call, *inputs)
        if primitive.decomposition and internals.forward_ad_level() >= 0:
            return _decompose(PrimitiveCall(primitive, params, deterministic), *inputs)
        call = PrimitiveCall(primitive, primitive.params_for_grad(params, *specs), deterministic)
        return internals.call_with_legacy_vmap(_apply_function, call, *inputs)
    return _launch(primitive, params, inputs, deterministic)


# One primitive runs as a program too, unless a transform, a mode or a subclass must see it.
APPLY: TracedFunction[Arrays] = TracedFunction(_trace, _fallback)


def _decompose(call: PrimitiveCall, *inputs: Array) -> Arrays:
    assert call.primitive.decomposition
    with internals.disable_autocast():
        return call.primitive.decomposition(TensorCaller(call.deterministic), call.params, *inputs)


def _launch(primitive: Primitive, params: Any, inputs: Arrays, deterministic: bool) -> Arrays:
    """Run a primitive below autograd, directly if possible and otherwise as an operator."""
    if not (internals.in_dispatch_mode() or inputs[0].is_meta):
        try:
            return TENSORS.apply(primitive, params, inputs, deterministic)
        except NoStorageError:  # a wrapper subclass unwraps itself for an operator
            pass
    return _load_operators()(PrimitiveCall(primitive, params, deterministic), inputs)


@functools.cache
@defer_interrupts()
def _load_operators() -> Callable[[PrimitiveCall, Arrays], Arrays]:
    """Register the operators on first use. An eager program may never need them."""
    from shoal._interop.torch import operators

    return operators.apply


class _Function(PrimitiveFunction):
    """Every primitive as one autograd function, with rules for both modes and for `vmap`."""

    @staticmethod
    def forward(call: PrimitiveCall, *inputs: Array) -> tuple[Array, ...]:
        return tuple(_launch(call.primitive, call.params, inputs, call.deterministic))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Array, ...]) -> None:
        call, *arrays = inputs
        ctx.call = SavedCall.of(call, arrays, output), ()
        residuals = call.primitive.derivative_at(call.params, arrays, output).residuals
        ctx.set_materialize_grads(False)
        is_constant = call.primitive.derivative is zero_derivative
        ctx.mark_non_differentiable(*(output if is_constant else output[1:]))
        ctx.save_for_backward(*residuals)
        ctx.save_for_forward(*residuals)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Array) -> tuple[Array, ...]:
        # PyTorch turns forward mode off in here, which would lose the tangents of an outer JVP.
        # So turn it back on, and strip the tangents of this JVP from the residuals.
        with internals.set_forward_ad_enabled(True), internals.disable_autocast():
            saved = [x if x is None else forward_ad.unpack_dual(x)[0] for x in ctx.saved_tensors]
            call, _ = ctx.call
            terms = [
                internals.call_with_legacy_vmap(jvp.apply, tangents[at].to(call.inputs[at].dtype))
                for at, jvp in call.linear_maps(saved).items()
                if tangents[at] is not None
            ]
            tangent = functools.reduce(operator.add, terms) if terms else None
            output, is_constant = call.outputs[0], call.primitive.derivative is zero_derivative
            if tangent is None and output.dtype.is_floating_point and not is_constant:
                moving = next(each for each in tangents if each is not None)
                tangent = moving.new_zeros(output.shape, dtype=output.dtype)  # None is refused.
            return tangent, *[None] * (len(call.outputs) - 1)

    @staticmethod
    def vmap(info: Any, in_dims: Any, *args: Any) -> tuple[tuple[Array, ...], int | Axes]:
        return _vmap(_VmapCaller, info.batch_size, in_dims[1:], *args)


class _Mapped(_Function):
    """A primitive under `vmap` alone. It omits the residuals, which no ATen rule computes."""

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Array, ...]) -> None:
        return

    @staticmethod
    def vmap(info: Any, in_dims: Any, *args: Any) -> tuple[tuple[Array, ...], int | Axes]:
        return _vmap(TensorCaller, info.batch_size, in_dims[1:], *args)


def _vmap(
    caller: Callable[[bool], Any], size: int, dims: Axes, call: PrimitiveCall, *inputs: Array
) -> tuple[tuple[Array, ...], int | Axes]:
    mapped = list(zip(inputs, dims, strict=True))
    batched = call.vmap(caller(call.deterministic), mapped, size)
    if batched is None:
        return _vmap_by_loop(call, mapped, size), 0
    return tuple(batched[0]), batched[1]


class _VmapCaller(TensorCaller):
    """The `Caller` of a `vmap` rule, whose parameters already ask for any residuals."""

    def __call__(self, primitive: Primitive, params: Any, *inputs: Array) -> Arrays:
        outputs: Arrays = _apply_function(
            PrimitiveCall(primitive, params, self.deterministic), *inputs
        )
        return outputs


class _Decomposed(_Function):
    """A fused primitive without a fused VJP. Only a backward pass runs its decomposition."""

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Array, ...]) -> None:
        ctx.call, *arrays = inputs
        ctx.save_for_backward(*arrays)

    @staticmethod
    def backward(ctx: Any, *cotangents: Array) -> Any:
        wrt = [at for at, needed in enumerate(ctx.needs_input_grad, -1) if needed]

        def pull_back(*arrays: Array) -> Arrays:
            function, count = functools.partial(_decompose, ctx.call), len(cotangents)
            caller = TensorCaller(ctx.call.deterministic)
            return caller.vjp(function, arrays[count:], wrt, arrays[:count])

        found = iter(internals.call_with_legacy_vmap(pull_back, *cotangents, *ctx.saved_tensors))
        return tuple(next(found) if needed else None for needed in ctx.needs_input_grad)


_apply_directly = internals.direct_apply(_Function)


def _apply_function(call: PrimitiveCall, *inputs: Array) -> Any:
    if call.primitive.decomposition and not call.primitive.fused_vjp:
        return _Decomposed.apply(call, *inputs)  # type: ignore[no-untyped-call]
    if internals.are_transforms_active():
        return _Function.apply(call, *inputs)  # type: ignore[no-untyped-call]
    return _apply_directly(call, *internals.unwrap_dead(inputs))


def _vmap_by_loop(
    call: PrimitiveCall, mapped: Sequence[tuple[Array, int | None]], size: int
) -> tuple[Array, ...]:
    """Run one call for each item. An empty batch runs once on zeros, to get shapes and a graph."""

    def item(array: Array, dim: int | None, position: int) -> Array:
        if dim is None:
            return array
        return array.select(dim, position) if size else array.sum(dim).to(array.dtype)

    results = [_apply_function(call, *(item(*x, i) for x in mapped)) for i in range(max(size, 1))]
    return tuple(torch.stack(parts)[:size] for parts in zip(*results, strict=True))
