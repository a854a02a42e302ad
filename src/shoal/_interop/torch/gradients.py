"""The backward pass of a primitive, which runs as a program if its rule needs only primitives."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch._C import _functorch

from shoal._core.arrays import Array
from shoal._core.derivative import LinearMaps
from shoal._core.dtypes import array_dtype
from shoal._core.primitive import Primitive
from shoal._core.sizes import CACHE_ENTRIES
from shoal._core.symbolic import is_symbolic, tree_map
from shoal._interop.registry import framework_of
from shoal._interop.torch import batched
from shoal._interop.tracing.function import Constant, TracedFunction
from shoal._interop.tracing.placeholder import Placeholder


class _Outline(NamedTuple):
    """All that a derivative knows of an array that is not among its residuals."""

    shape: tuple[int, ...]
    dtype: torch.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)


class Call(NamedTuple):
    """What a backward pass keeps of a call, beside its residuals."""

    primitive: Primitive
    params: Any
    deterministic: bool
    inputs: Any
    outputs: Any

    @classmethod
    def of(
        cls, primitive: Primitive, params: Any, deterministic: bool, *arrays: Sequence[Array]
    ) -> "Call":
        inputs, outputs = (
            tuple([x if x is None else _Outline(tuple(x.shape), x.dtype) for x in each])
            for each in arrays
        )
        return cls(primitive, params, deterministic, inputs, outputs)

    def filled(self, sizes: Sequence[int]) -> "Call":
        return self

    def maps(self, residuals: Sequence[Array]) -> LinearMaps:
        derivative = self.primitive.derivative_at(self.params, self.inputs, self.outputs)
        return derivative.maps(_Caller(self.deterministic), *residuals)


@dataclass(frozen=True, eq=False)
class _Template(Constant):
    """A `Call` with an ellipsis for each size. A program makes only a flat tuple of those."""

    call: Call

    def filled(self, sizes: Sequence[int]) -> Call:
        remaining = iter(sizes)
        call: Call = tree_map(lambda leaf: next(remaining) if leaf is ... else leaf, self.call)
        return call


# Equal templates are one object, and so share the programs of their backward passes.
_template = functools.lru_cache(maxsize=CACHE_ENTRIES)(_Template)


def split(call: Call) -> tuple[_Template, tuple[int, ...]]:
    """The template of a call that is being traced, and its sizes."""
    sizes: list[int] = []

    def taken(leaf: Any) -> Any:
        if not is_symbolic(leaf):
            return leaf
        sizes.append(leaf)
        return ...

    return _template(tree_map(taken, call)), tuple(sizes)


def living(inputs: Sequence[Array]) -> tuple[Array, ...]:
    """What `torch.func.vjp` saved outlives its transform, in wrappers that have no memory."""
    return tuple([_functorch.unwrap_if_dead(x) if torch.is_tensor(x) else x for x in inputs])


@dataclass(frozen=True)
class _Caller:
    deterministic: bool
    xp = torch

    def __call__(self, primitive: Primitive, params: Any, *inputs: Array) -> Sequence[Array]:
        inputs = living(inputs)
        framework: Any = framework_of(inputs[0])
        outputs: Sequence[Array] = framework.apply(primitive, params, inputs, self.deterministic)
        return outputs

    def cast(self, array: Array, dtype: Any) -> Array:
        if isinstance(array, Placeholder):
            return array.tracer.cast(array, array_dtype(dtype, "an operand"))
        return array.to(dtype)

    def zeros(self, shape: Sequence[int], like: Array) -> Array:
        return like.new_zeros(shape)

    def arange(self, size: int, like: Array) -> Array:
        return torch.arange(size, device=like.device)


def _gradients(
    call: Call | _Template, sizes: tuple[int, ...], needed: Any, gradient: Array, *residuals: Array
) -> tuple[Array, ...]:
    """Autocast is off, or a rule would hand kernels other types than those expect."""
    with torch._C._DisableAutocast():
        maps = {} if gradient is None else call.filled(sizes).maps(residuals)
        return tuple(
            batched.call(maps[at].adjoint, gradient) if wanted and at in maps else None
            for at, wanted in enumerate(needed, -1)
        )


_GRADIENTS = TracedFunction(_gradients)


class Differentiable(torch.autograd.Function):
    """Its first argument describes a call, and the others are that call's inputs."""

    @staticmethod
    def backward(ctx: Any, gradient: Array, *_: Array) -> Any:
        arguments = *ctx.call, ctx.needs_input_grad, gradient, *ctx.saved_tensors
        if torch.compiler.is_dynamo_compiling():
            return _gradients(*arguments)
        return _GRADIENTS.call(arguments, {})


class _Shoal(Differentiable):
    """Ties the outputs that a program has already made to its inputs."""

    @staticmethod
    def forward(ctx: Any, made: tuple[Any, ...], *_: Array) -> Any:
        ctx.call, residuals, outputs = made
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*residuals)
        return outputs


# The engine calls this, which would otherwise look up `backward` in Python each time.
_Shoal._backward_cls.apply = _Shoal.backward  # type: ignore[attr-defined]
# All that `Function.apply` adds is for `torch.func`, and slow.
attach: Any = super(torch.autograd.Function, _Shoal).apply
