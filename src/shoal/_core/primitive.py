"""The table of primitives, which functions, plans and framework adapters are all faces of."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType
from typing import Any, Protocol, TypeAlias, TypeVar

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Array, Spec
from shoal._core.derivative import Derivative
from shoal._core.dtypes import DType
from shoal._core.errors import UnsupportedError
from shoal._core.interrupts import defer_interrupts

Axes: TypeAlias = tuple[int | None, ...]


class Call(Protocol):
    """Applies a primitive to arrays. None stands for an optional operand that is absent."""

    def __call__(self, primitive: "Primitive", params: Any, *inputs: Array) -> Sequence[Array]: ...


class Caller(Call, Protocol):
    """What derivatives are written with: primitives, and a framework's elementwise functions.

    `xp` is its module of those that it names as NumPy does. A new array goes to the device of
    `like`, and is int64 if it is a range.
    """

    xp: Any

    def cast(self, array: Array, dtype: Any) -> Array: ...

    def zeros(self, shape: Sequence[int], like: Array) -> Array: ...

    def arange(self, size: int, like: Array) -> Array: ...


Selector = TypeVar("Selector", bound=Callable[..., Iterable[Algorithm]])
Rule = TypeVar("Rule", bound=Callable[..., Derivative])


@dataclass(eq=False)
class Primitive:
    """An operation on arrays. Its `params` are a flat named tuple of its static arguments.

    Attributes:
        infer: `(params, *input specs)` to output specs. Raises on a problem that is not valid.
            It only compares and multiplies sizes, so they may be symbolic.
        batch_axes: For each input, where a mapped axis can be inserted so that one call does
            the whole batch, or None if it cannot. A function of `params` if their number varies.
        output_batch_axis: Where the outputs then have that axis.
        derivative: `zero_derivative` if the outputs are integers. Otherwise it is set by
            `define_derivative`.
        params_for_grad: `(params, *input specs)` to the `params` to run with when a derivative may
            be needed. They may add outputs after the usual ones, to serve as residuals.
        is_linear: Whether, with these `params`, it is linear in an input, so that the adjoint of
            its derivative is its transpose.
        strided: Its algorithms take inputs with the strides of their specs, and so no copies.
        in_place: Its algorithms change the first input, which is also passed as the output. A
            function gives them a copy.
    """

    name: str
    infer: Callable[..., tuple[Spec, ...]]
    batch_axes: Axes | Callable[[Any], Axes]
    output_batch_axis: int
    derivative: Callable[..., Derivative] | None = None
    params_for_grad: Callable[..., Any] = lambda params, *specs: params
    is_linear: Callable[[Any], bool] = lambda params: True
    strided: bool = False
    in_place: bool = False
    _selectors: dict[str, Callable[..., Iterable[Algorithm]]] = field(default_factory=dict)
    _import_backend: Callable[[str], None] | None = None

    def __post_init__(self) -> None:
        PRIMITIVES[self.name] = self

    def register(self, backend: str) -> Callable[[Selector], Selector]:
        """Return a decorator that registers the selector for "cpu" or "cuda".

        A selector takes `(props, params, *input specs)` and yields algorithms, the fastest first.
        """

        def decorator(selector: Selector) -> Selector:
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
        return self._selectors[props.backend](props, params, *specs)

    def derivative_at(
        self, params: Any, inputs: Sequence[Array], outputs: Sequence[Array]
    ) -> Derivative:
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
    """A call of a primitive, less its inputs."""

    primitive: Primitive
    params: Any
    deterministic: bool  # fixed here, since a backward pass runs outside `shoal.options`

    def batch_inputs(
        self,
        mapped: Sequence[tuple[Array, int | None]],
        size: int,
        broadcast_to: Callable[[Array, tuple[int, ...]], Array],
        moveaxis: Callable[[Array, int, int], Array],
    ) -> list[Array] | None:
        """The inputs of one call that does a whole `vmap`; None if that takes a loop.

        `mapped` has each input with its mapped axis, and the functions are their framework's.
        """
        places = self.primitive.batch_axes
        axes = list(zip(mapped, places(self.params) if callable(places) else places, strict=True))
        if any(dim is not None and axis is None for (_, dim), axis in axes):
            return None

        def folded(array: Array, dim: int | None, axis: int | None) -> Array:
            if array is None or axis is None:
                return array
            if dim is None:
                array, dim = broadcast_to(array, (size, *array.shape)), 0
            return moveaxis(array, dim, axis)

        return [folded(array, dim, axis) for (array, dim), axis in axes]


PRIMITIVES: dict[str, Primitive] = {}


@functools.cache
@defer_interrupts()
def named(dotted: str) -> Any:
    """What a module holds under a dotted name. The module is imported at first need."""
    module, _, name = dotted.rpartition(".")
    return getattr(import_module(module), name)


class NoOp(Algorithm):
    """Serves every problem that has nothing to write."""

    name = "nothing"

    def __init__(self, dtype: DType) -> None:
        self.accumulator = dtype

    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        return
