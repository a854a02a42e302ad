"""The table of primitives, which functions, plans and framework adapters are all faces of."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from math import prod
from typing import Any, NamedTuple, Protocol, TypeAlias

from shoal._core.algorithm import Algorithm, DeviceFacts
from shoal._core.dtypes import DType

Array: TypeAlias = Any  # an array of any supported framework


class Spec(NamedTuple):
    """The shape and element type of an array."""

    shape: tuple[int, ...]
    dtype: DType

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.size


class Call(Protocol):
    """Applies a primitive to arrays. None stands for an optional operand that is absent."""

    def __call__(self, primitive: "Primitive", params: Any, *inputs: Array) -> Sequence[Array]: ...


class Linear(NamedTuple):
    """A linear map from a change in one input to the change in the first output."""

    apply: Callable[[Array], Array]
    adjoint: Callable[[Array], Array]

    @property
    def transposed(self) -> "Linear":
        return Linear(self.adjoint, self.apply)


class Derivative(NamedTuple):
    """The derivative of a primitive at one point.

    `maps(call, *residuals)` gives a map for the position of each differentiable input. It holds
    no array of its own, so a framework keeps alive only the residuals.
    """

    residuals: tuple[Array, ...]
    maps: Callable[..., Mapping[int, Linear]]


@dataclass(frozen=True, eq=False)
class Primitive:
    """An operation on arrays. Its `params` are a flat named tuple of its static arguments.

    Attributes:
        infer: `(params, *input specs)` to output specs. Raises on a problem that is not valid.
            It only compares and multiplies sizes, so they may be symbolic.
        selector: The dotted name, with `{}` for the back end, of a function from
            `(facts, params, *input specs)` to algorithms, the fastest first. Only the back end
            that is used is imported.
        derivative: `(params, inputs, outputs)` to the `Derivative` of the first output.
        batch_axes: For each input, where a mapped axis can be inserted so that one call does
            the whole batch, or None if it cannot.
        output_batch_axis: Where the outputs then have that axis.
        differentiated: `(params, *input specs)` to the `params` to run with when a derivative may
            be needed. They may add outputs after the usual ones, to serve as residuals.
    """

    name: str
    infer: Callable[..., tuple[Spec, ...]]
    selector: str
    derivative: Callable[[Any, Sequence[Array], Sequence[Array]], Derivative]
    batch_axes: tuple[int | None, ...]
    output_batch_axis: int
    differentiated: Callable[..., Any] = lambda params, *specs: params

    def __post_init__(self) -> None:
        PRIMITIVES[self.name] = self

    def candidates(
        self, facts: DeviceFacts, params: Any, specs: Sequence[Spec | None]
    ) -> Iterable[Algorithm]:
        outputs = self.infer(params, *specs)
        if not any(output.nbytes for output in outputs):
            return [_Nothing(outputs[0].dtype)]
        module, _, name = self.selector.format(facts.backend).rpartition(".")
        select: Callable[..., Iterable[Algorithm]] = getattr(import_module(module), name)
        return select(facts, params, *specs)


PRIMITIVES: dict[str, Primitive] = {}


class _Nothing(Algorithm):
    """Serves every problem whose outputs are empty."""

    name = "nothing"

    def __init__(self, dtype: DType) -> None:
        self.accumulator = dtype

    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        return
