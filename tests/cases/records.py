"""The kinds of row in the table. Arguments are passed by name, and their arrays are NumPy's."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

import shoal


class Derivative(NamedTuple):
    """`(cotangent or tangent, **arguments)` to the product with a derivative, in float64."""

    vjp: Callable
    jvp: Callable


def with_groups(arguments):
    """`arguments`, in which the ids that the entry "grouped" names have become `Groups`."""
    arguments = dict(arguments)
    for name in arguments.pop("grouped", ()):
        size = arguments["data"].shape[0] if name == "rows" else arguments.get("num_segments")
        arguments[name] = shoal.group(arguments[name], size)
    return arguments


@dataclass(frozen=True, eq=False)
class Operation:
    """A public function.

    Attributes:
        reference: Takes the function's arguments, and gives its result in plain NumPy.
        ulps: How many roundings a result may be off on the samples.
        floor: A result that is a difference may be off as far as one of this size, however small.
        derivatives: Those of the first result, by the name of the argument.
        keeps_bits: Results are copies of inputs, so zeros and NaNs are compared bit for bit.
        arrays: Takes the arrays to compare out of a result.
        as_list: Gives the list that the function reads as it does an array.
        typed: `(result, arguments, backend)` to the reference's result in that framework's type.
    """

    name: str
    reference: Callable
    ulps: int = 0
    floor: float = 0
    derivatives: dict[str, Derivative] = field(default_factory=dict)
    keeps_bits: bool = False
    arrays: Callable = lambda result: result
    as_list: Callable = np.ndarray.tolist
    typed: Callable = lambda result, arguments, backend: result

    def __call__(self, **arguments):
        return self.arrays(getattr(shoal, self.name)(**with_groups(arguments)))

    def differentiable(self, arguments):
        """The names in `arguments` that there is a derivative by."""
        return [name for name in self.derivatives if name in arguments]


@dataclass(frozen=True)
class Row:
    operation: Operation
    label: str

    @property
    def id(self):
        return f"{self.operation.name}-{self.label}"


@dataclass(frozen=True)
class Sample(Row):
    """Arguments, made by `build(rng)`, on which the function must match its reference.

    An array that is broadcast reaches the function as such a view.
    Each kernel variant costs a compilation, so further tests take only the samples with their tag:

    - "gradient": first derivatives, against the reference.
    - "rounded": those are sums of rounded terms, so they are only as accurate as the largest.
    - "calculus": small, float64 and free of ties, for finite differences and `torch.func`.
    - "saved": autograd keeps the result, which must not be changed in place.
    - "layouts": strided, unaligned and other such inputs, and lists.
    - "repeatable": gives the same bits on every run, also on values whose arithmetic rounds.
    - "streams": gives every output size, so it never synchronizes. Arrays of zeros are valid.
    """

    dtype: str
    build: Callable
    tags: tuple[str, ...] = ()

    def arguments(self):
        return self.build(np.random.default_rng(list(self.id.encode())))


@dataclass(frozen=True)
class Answer(Row):
    """A small input with its result, and its gradient for `upstream`, worked out from the rules.

    A tuple stands for several results: the first has `dtype`, and the others are arrays or int64.
    For several differentiable arguments it stands for their gradients. Unless `exact`, all may be
    rounded.
    """

    arguments: dict
    result: Any
    gradient: list | tuple | None = None
    upstream: float | list = 1
    dtype: str = "float32"
    exact: bool = True

    @property
    def tags(self):
        return () if self.gradient is None else ("gradient",)


@dataclass(frozen=True)
class Failure(Row):
    """Arguments that raise `error`, with `words` in its message."""

    arguments: dict
    error: type
    words: tuple[str, ...]


class PlanProblem(NamedTuple):
    """The fields of a descriptor other than `element`, and the arrays of the args by name.

    `initial` is what the outputs that are accumulated into hold before the run.
    """

    sizes: dict
    inputs: dict
    outputs: dict
    initial: dict | None = None


@dataclass(frozen=True)
class PlanSample:
    """A `PlanProblem`, made by `build(rng)`, for the plan `name` + "Plan". The tags:

    - "typical": one sample of each plan.
    - "refusals": also used to provoke each refusal; it has several rows and columns.
    - "streams": as for a `Sample`.
    - "strided": the plan takes any strides, and is tried with them.
    """

    name: str
    label: str
    dtype: str
    build: Callable
    category: str
    op: str
    ulps: int = 0
    tags: tuple[str, ...] = ()
    keeps_bits: bool = False
    floor: float = 0

    @property
    def id(self):
        return f"{self.name}-{self.label}"

    def problem(self):
        return self.build(np.random.default_rng(list(self.id.encode())))

    def part(self, suffix):
        """The class of the "Plan", the "Descriptor" or the "Args"."""
        return getattr(shoal.plans, self.name + suffix)
