"""A call of a primitive on tensors, with autograd in both modes and `torch.func`."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from shoal._core.arrays import Array
from shoal._core.primitive import Primitive, PrimitiveCall, named
from shoal._interop.eager import WrapperError
from shoal._interop.torch import batched
from shoal._interop.torch.gradients import Call, Differentiable, living
from shoal._interop.torch.modes import in_dispatch_mode, needs_autograd
from shoal._interop.torch.tensors import TENSORS
from shoal._interop.tracing.function import TracedFunction


def apply(
    primitive: Primitive, params: Any, inputs: Sequence[Array], deterministic: bool
) -> Sequence[Array]:
    if torch.compiler.is_dynamo_compiling():
        uncompiled: Any = torch.compiler.disable(apply)
        return list(uncompiled(primitive, params, inputs, deterministic))
    outputs: Sequence[Array] = _APPLY.call((primitive, params, deterministic, *inputs), {})
    return outputs


def _traced(primitive: Primitive, params: Any, deterministic: bool, *inputs: Array) -> Any:
    tracer = inputs[0].tracer
    return tracer.apply(primitive, params, inputs, deterministic)


def _transformed(primitive: Primitive, params: Any, deterministic: bool, *inputs: Array) -> Any:
    """A call that a transform, a mode or a subclass of `Tensor` must see."""
    specs = TENSORS.specs(inputs)
    if needs_autograd(inputs):
        in_dispatch_mode()  # `torch.jit.trace` looks away inside a function
        what = PrimitiveCall(primitive, primitive.params_for_grad(params, *specs), deterministic)
        return batched.call(_differentiably, what, *inputs)
    return _launch(primitive, params, inputs, deterministic)


_APPLY = TracedFunction(_traced, _transformed)


def _launch(
    primitive: Primitive, params: Any, inputs: Sequence[Array], deterministic: bool
) -> Sequence[Array]:
    if not in_dispatch_mode():
        try:
            return TENSORS.execute(primitive, params, inputs, deterministic)
        except WrapperError:  # which unwraps itself for an operator
            pass
    # The operators are registered at first need, which an eager program may never have.
    call = named(f"{__package__}.operators.call")
    outputs: Sequence[Array] = call(PrimitiveCall(primitive, params, deterministic), inputs)
    return outputs


def _differentiably(what: PrimitiveCall, *inputs: Array) -> tuple[Array, ...]:
    # Outside `torch.func`, all that `Function.apply` adds is slow: it inspects a signature.
    function: Any = _Function
    if not torch._C._are_functorch_transforms_active():
        function, inputs = super(torch.autograd.Function, _Function), living(inputs)
    outputs: tuple[Array, ...] = function.apply(what, *inputs)
    return outputs


class _Function(Differentiable):
    """Every primitive, as one autograd function that serves both modes and `torch.func`."""

    @staticmethod
    def forward(what: PrimitiveCall, *inputs: Array) -> tuple[Array, ...]:
        return tuple(_launch(what.primitive, what.params, inputs, what.deterministic))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Array, ...]) -> None:
        what, *arrays = inputs
        ctx.call = Call.of(what.primitive, what.params, what.deterministic, arrays, output), ()
        residuals = what.primitive.derivative_at(what.params, arrays, output).residuals
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*residuals)
        ctx.save_for_forward(*residuals)

    @staticmethod
    def jvp(ctx: Any, *tangents: Array) -> tuple[Array, ...]:
        # torch turns forward mode off in here, which would lose the tangents of an outer jvp.
        # It is turned back on, for residuals stripped of the tangents of this one.
        with forward_ad._set_fwd_grad_enabled(True), torch._C._DisableAutocast():
            saved = [x if x is None else forward_ad.unpack_dual(x)[0] for x in ctx.saved_tensors]
            call, _ = ctx.call
            maps, inputs = call.maps(saved), call.inputs
            given = {at: t for at in maps if (t := tangents[1 + at]) is not None}
            terms = [
                batched.call(maps[at].apply, t.to(inputs[at].dtype)) for at, t in given.items()
            ]
            change = functools.reduce(operator.add, terms) if terms else None
            return change, *[None] * (len(call.outputs) - 1)

    @staticmethod
    def vmap(info: Any, in_dims: Any, *args: Any) -> tuple[tuple[Array, ...], int]:
        what, *inputs = args
        mapped = list(zip(inputs, in_dims[1:], strict=True))
        folded = what.batch_inputs(mapped, info.batch_size, torch.broadcast_to, torch.movedim)
        if folded is None:
            return _one_by_one(what, mapped, info.batch_size), 0
        return _differentiably(what, *folded), what.primitive.output_batch_axis


def _one_by_one(
    what: PrimitiveCall, mapped: Sequence[tuple[Array, int | None]], size: int
) -> tuple[Array, ...]:
    """Map by a loop. An empty batch runs once on zeros, for the shapes and the graph."""

    def item(array: Array, dim: int | None, position: int) -> Array:
        if dim is None:
            return array
        return array.select(dim, position) if size else array.sum(dim).to(array.dtype)

    results = [_differentiably(what, *(item(*x, i) for x in mapped)) for i in range(max(size, 1))]
    return tuple(torch.stack(parts)[:size] for parts in zip(*results, strict=True))
