"""The backward pass of a primitive. It runs as a program if its rule uses only primitives."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from shoal._core.arrays import Array, Arrays
from shoal._core.derivative import LinearMaps, restrict
from shoal._core.dtypes import array_dtype
from shoal._core.primitive import Primitive, PrimitiveCall
from shoal._core.sizes import CACHE_ENTRIES
from shoal._core.symbolic import is_symbolic, tree_map
from shoal._interop.torch import internals
from shoal._interop.tracing.function import Constant, TracedFunction
from shoal._interop.tracing.placeholder import Placeholder, framework_of


class _Metadata(NamedTuple):
    """The part of an array that a derivative may use without saving it as a residual."""

    shape: tuple[int, ...]
    dtype: torch.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)


class SavedCall(NamedTuple):
    """The description of a forward call that its backward pass needs. It holds no tensor."""

    primitive: Primitive
    params: Any
    deterministic: bool
    inputs: Any
    outputs: Any

    @classmethod
    def of(cls, call: PrimitiveCall, *arrays: Arrays) -> "SavedCall":
        inputs, outputs = (
            tuple([x if x is None else _Metadata(tuple(x.shape), x.dtype) for x in each])
            for each in arrays
        )
        return cls(call.primitive, call.params, call.deterministic, inputs, outputs)

    def linear_maps(self, residuals: Arrays) -> LinearMaps:
        derivative = self.primitive.derivative_at(self.params, self.inputs, self.outputs)
        return derivative.maps(TensorCaller(self.deterministic), *residuals)


@dataclass(frozen=True, eq=False)
class _Template(Constant):
    """A `SavedCall` with `...` for each size, so that a run has to build only a tuple of sizes."""

    call: SavedCall

    def fill(self, sizes: Sequence[int]) -> Any:
        remaining = iter(sizes)
        return tree_map(lambda leaf: next(remaining) if leaf is ... else leaf, self.call)


# Equal templates are one object, so they share the programs of their backward passes.
_intern_template = functools.lru_cache(maxsize=CACHE_ENTRIES)(_Template)


def split_sizes(call: SavedCall) -> tuple[_Template, tuple[int, ...]]:
    """Split a call that is being traced into its template and its symbolic sizes."""
    sizes: list[int] = []

    def extract(leaf: Any) -> Any:
        if not is_symbolic(leaf):
            return leaf
        sizes.append(leaf)
        return ...

    return _intern_template(tree_map(extract, call)), tuple(sizes)


@dataclass(frozen=True)
class TensorCaller:
    """The `Caller` with which derivative rules run on tensors or on their placeholders."""

    deterministic: bool
    xp = torch

    def __call__(self, primitive: Primitive, params: Any, *inputs: Array) -> Arrays:
        inputs = internals.unwrap_dead(inputs)
        framework = framework_of(inputs[0])
        assert framework
        return framework.apply(primitive, params, inputs, self.deterministic)

    def cast(self, array: Array, dtype: Any) -> Array:
        if isinstance(array, Placeholder):
            return array.tracer.cast(array, array_dtype(dtype, "an operand"))
        return array.to(dtype)

    def zeros(self, shape: Sequence[int], like: Array) -> Array:
        return like.new_zeros(shape)

    def arange(self, size: int, like: Array) -> Array:
        return torch.arange(size, device=like.device)

    def moveaxis(self, array: Array, source: int, destination: int) -> Array:
        return array.movedim(source, destination)  # `vmap` has no rule for `torch.moveaxis`

    def vjp(
        self,
        function: Callable[..., Arrays],
        inputs: Arrays,
        wrt: Sequence[int],
        cotangents: Arrays,
    ) -> Arrays:
        restricted, primals = restrict(function, internals.unwrap_dead(inputs), wrt)
        gradients: Arrays = torch.func.vjp(restricted, *primals)[1](tuple(cotangents))
        return gradients


def _vjp(
    saved: Any, sizes: tuple[int, ...], needs_grad: Any, cotangent: Array, *residuals: Array
) -> tuple[Array, ...]:
    """Return a gradient or None for each argument of a `PrimitiveFunction`."""
    with internals.disable_autocast():  # it would hand the kernels dtypes that they do not expect
        call = saved.fill(sizes) if isinstance(saved, _Template) else saved
        if call.primitive.fused_vjp and cotangent is not None:
            wanted = [at for at, needed in enumerate(needs_grad, -1) if needed]
            given = TensorCaller(call.deterministic), call.params, wanted, cotangent, *residuals
            found = internals.call_with_legacy_vmap(call.primitive.fused_vjp, *given)
            return tuple(found[at] if needed else None for at, needed in enumerate(needs_grad, -1))
        maps = {} if cotangent is None else call.linear_maps(residuals)
        return tuple(
            internals.call_with_legacy_vmap(maps[at].adjoint, cotangent)
            if needed and at in maps
            else None
            for at, needed in enumerate(needs_grad, -1)  # the inputs follow one other argument
        )


_VJP = TracedFunction(_vjp)


class PrimitiveFunction(torch.autograd.Function):
    """A function whose first argument describes a call, and whose others are that call's inputs.

    A subclass sets `ctx.call` to a template and its sizes, or to a `SavedCall` and no sizes.
    """

    @staticmethod
    def backward(ctx: Any, cotangent: Array, *_: Array) -> Any:
        arguments = *ctx.call, ctx.needs_input_grad, cotangent, *ctx.saved_tensors
        if torch.compiler.is_dynamo_compiling():
            return _vjp(*arguments)
        return _VJP.call(arguments, {})


class _Shoal(PrimitiveFunction):
    """The autograd node of outputs that a program has already computed."""

    @staticmethod
    def forward(ctx: Any, computed: tuple[Any, ...], *_: Array) -> Any:
        ctx.call, residuals, outputs = computed
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*residuals)
        return outputs


internals.bind_backward(_Shoal)
attach_grad_fn = internals.direct_apply(_Shoal)
