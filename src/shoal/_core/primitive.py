"""Primitives: the operations that public functions, plans and framework adapters all wrap."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Array, Arrays, Spec
from shoal._core.derivative import Derivative
from shoal._core.dtypes import DType
from shoal._core.errors import UnsupportedError
from shoal._core.interrupts import defer_interrupts

Axes: TypeAlias = tuple[int | None, ...]


class Call(Protocol):
    """A function that applies a primitive to arrays. An absent optional operand is None."""

    def __call__(self, primitive: "Primitive", params: Any, *inputs: Array) -> Arrays: ...


class Caller(Call, Protocol):
    """A `Call` with the framework's elementwise functions, for writing derivative rules.

    `xp` is the framework's NumPy-like namespace. New arrays are created on the device of `like`,
    and `arange` returns int64.
    """

    xp: Any

    def cast(self, array: Array, dtype: Any) -> Array: ...

    def zeros(self, shape: Sequence[int], like: Array) -> Array: ...

    def arange(self, size: int, like: Array) -> Array: ...

    def moveaxis(self, array: Array, source: int, destination: int) -> Array: ...

    def vjp(
        self,
        function: Callable[..., Arrays],
        inputs: Arrays,
        wrt: Sequence[int],
        cotangents: Arrays,
    ) -> Arrays:
        """Return the framework's own VJP of `function(*inputs)`, for the inputs at `wrt`."""


class Batch(NamedTuple):
    """The inputs of a `vmap` of `size` items. Each one that is mapped has the items on axis 0."""

    size: int
    inputs: Arrays
    is_mapped: tuple[bool, ...]

    def stacks(self, call: Caller) -> Arrays:
        """Return the inputs, with those that are not mapped broadcast to every item."""
        return [
            x if is_mapped or x is None else call.xp.broadcast_to(x, (self.size, *x.shape))
            for x, is_mapped in zip(self.inputs, self.is_mapped, strict=True)
        ]


Fold: TypeAlias = Callable[[Caller, "Primitive", Any, Batch], Arrays | None]
Selector: TypeAlias = Callable[..., Algorithm | Iterable[Algorithm]]
SelectorT = TypeVar("SelectorT", bound=Selector)
Rule = TypeVar("Rule", bound=Callable[..., Derivative])


@dataclass(eq=False)
class Primitive:
    """An operation on arrays. Its `params` are a flat named tuple of its static arguments.

    Attributes
    ----------
    infer
        Maps `(params, *input specs)` to the output specs, and raises if the problem is invalid.
        It may only compare and multiply sizes, because they can be symbolic.
    batch_axes, output_batch_axis
        The axis at which `vmap` inserts its batch in each input, and in the outputs. -1 is the
        last axis. None means that mapping over that input takes `fold`. `batch_axes` may be a
        function of `params`. `output_batch_axis` may be a tuple, with None for an output that does
        not depend on the batch.
    fold
        Computes a `vmap` as one larger problem. It maps `(caller, primitive, params, batch)` to the
        outputs, with the items on axis 0. If it is None or returns None, the `vmap` is a loop.
    derivative
        `zero_derivative` if the outputs are integers or ranks. Else `define_derivative` sets it.
    decomposition
        A fused primitive has this in place of `derivative`. It maps `(caller, params, *inputs)` to
        the outputs by way of other primitives, and the framework differentiates that.
    fused_vjp
        The reverse mode of a fused primitive's first output, which then avoids the decomposition.
        It maps `(caller, params, wanted positions, cotangent, *inputs, *outputs)` to a dict that
        holds at least those inputs' gradients.
    params_for_grad
        Maps `(params, *input specs)` to the `params` to use when a derivative may be needed.
        These may append outputs, which serve as residuals.
    is_linear
        Whether it is linear in an input for these `params`, so that its VJP is its transpose.
    strided
        Whether its algorithms accept strided inputs without a copy.
    in_place
        Whether its algorithms update the first input, which is also passed as the output.
        A public function passes them a copy.
    sharding
        Maps `(params, *input specs)` to a `Rule` of `_core/sharding.py`. Without one, sharded
        inputs are gathered. The family's `sharding.py` sets it, once a framework needs it.
    """

    name: str
    infer: Callable[..., tuple[Spec, ...]]
    batch_axes: Axes | Callable[[Any], Axes]
    output_batch_axis: int | Axes
    derivative: Callable[..., Derivative] | None = None
    decomposition: Callable[..., Arrays] | None = None
    fused_vjp: Callable[..., Mapping[int, Array]] | None = None
    params_for_grad: Callable[..., Any] = lambda params, *specs: params
    is_linear: Callable[[Any], bool] = lambda params: True
    strided: bool = False
    in_place: bool = False
    fold: Fold | None = None
    sharding: Callable[..., Any] | None = None
    _selectors: dict[str, Selector] = field(default_factory=dict)
    _import_backend: Callable[[str], None] | None = None

    def __post_init__(self) -> None:
        PRIMITIVES[self.name] = self

    def register(self, backend: str) -> Callable[[SelectorT], SelectorT]:
        """Return a decorator that registers the selector for "cpu" or "cuda".

        A selector takes `(props, params, *input specs)` and yields algorithms, the fastest first.
        If there is only one, register its class, with a constructor that takes those arguments.
        """

        def decorator(selector: SelectorT) -> SelectorT:
            self._selectors[backend] = selector
            return selector

        return decorator

    def define_derivative(self, rule: Rule) -> Rule:
        """Register a function from `(params, inputs, outputs)` to a `Derivative`."""
        self.derivative = rule
        return rule

    def candidates(
        self, props: DeviceProps, params: Any, specs: Sequence[Spec | None]
    ) -> Iterable[Algorithm]:
        outputs = self.infer(params, *specs)
        if not any(output.nbytes for output in outputs):
            return [NoOp(outputs[0].dtype)]
        if self._import_backend:
            self._import_backend(props.backend)
        if props.backend not in self._selectors:
            raise UnsupportedError(f"{self.name} has no selector for the {props.backend} back end")
        selected = self._selectors[props.backend](props, params, *specs)
        return [selected] if isinstance(selected, Algorithm) else selected

    def batched_axes(self, outputs: Arrays) -> Axes:
        """Return the axis that holds the batch in each output of a `vmap`, or None."""
        given = self.output_batch_axis
        axes = given if isinstance(given, tuple) else (given,) * len(outputs)
        return tuple(axis and axis % x.ndim for axis, x in zip(axes, outputs, strict=False))

    def derivative_at(self, params: Any, inputs: Arrays, outputs: Arrays) -> Derivative:
        if self.decomposition:
            return Derivative((*inputs, *outputs), lambda call, *residuals: {})
        if self.derivative is None:
            raise UnsupportedError(f"{self.name} has no derivative")
        return self.derivative(params, inputs, outputs)


def imports_backends_for(op: ModuleType) -> Callable[[Callable[[str], None]], None]:
    """Return a decorator for the function that imports the back ends of a module's primitives.

    That function runs at a primitive's first use, which halves the time of `import shoal`.
    """

    def decorator(function: Callable[[str], None]) -> None:
        once = functools.cache(defer_interrupts()(function))
        for value in vars(op).values():
            if isinstance(value, Primitive):
                value._import_backend = value._import_backend or once

    return decorator


@dataclass(frozen=True)
class PrimitiveCall:
    """The static part of a call of a primitive: everything except its input arrays."""

    primitive: Primitive
    params: Any
    deterministic: bool  # saved here, because a backward pass runs outside `shoal.options`

    def vmap(
        self, call: Caller, mapped: Sequence[tuple[Array, int | None]], size: int
    ) -> tuple[Arrays, Axes] | None:
        """Return the outputs of a `vmap` and the axis of the batch in each, or None for a loop.

        `mapped` pairs each input with its mapped axis. Items never interact, so this may also run
        on each device's part of a batch.
        """
        primitive, targets = self.primitive, self.primitive.batch_axes
        axes = list(
            zip(mapped, targets(self.params) if callable(targets) else targets, strict=True)
        )
        if any(dim is not None and axis is None for (_, dim), axis in axes):
            if not primitive.fold:
                return None
            stacks = [x if dim is None else call.moveaxis(x, dim, 0) for x, dim in mapped]
            batch = Batch(size, stacks, tuple(dim is not None for _, dim in mapped))
            folded = primitive.fold(call, primitive, self.params, batch)
            return None if folded is None else (folded, (0,) * len(folded))

        def batched(array: Array, dim: int | None, axis: int | None) -> Array:
            if array is None or axis is None:
                return array
            if dim is None:
                array, dim = call.xp.broadcast_to(array, (size, *array.shape)), 0
            return call.moveaxis(array, dim, axis)

        outputs = call(primitive, self.params, *(batched(*pair, axis) for pair, axis in axes))
        return outputs, primitive.batched_axes(outputs)


PRIMITIVES: dict[str, Primitive] = {}


class NoOp(Algorithm):
    """The algorithm for any problem whose outputs are all empty."""

    name = "nothing"

    def __init__(self, dtype: DType) -> None:
        self.accumulator = dtype

    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        return
