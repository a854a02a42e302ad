"""The kinds of row in the table. Arguments are passed by name, and their arrays are NumPy's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import shoal


@dataclass(frozen=True)
class Operation:
    """A public function.

    Attributes:
        reference: Takes the function's arguments, and gives its result in plain NumPy.
        ulps: How many roundings a result may be off on the samples.
        differentiable: The argument that the first result has a derivative by, if any.
        vjp, jvp: `(cotangent or tangent, **arguments)` to that derivative's product, in float64.
        keeps_bits: Results are copies of inputs, so zeros and NaNs are compared bit for bit.
    """

    name: str
    reference: Callable
    ulps: int = 0
    differentiable: str | None = None
    vjp: Callable | None = None
    jvp: Callable | None = None
    keeps_bits: bool = False

    def __call__(self, **arguments):
        return getattr(shoal, self.name)(**arguments)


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

    Each kernel variant costs a compilation, so further tests take only the samples with their tag:

    - "gradient": first derivatives, against the reference.
    - "calculus": small, float64 and free of ties, for finite differences and `torch.func`.
    - "layouts": strided, unaligned and other such inputs, and lists.
    - "repeatable": gives the same bits on every run, also on values whose arithmetic rounds.
    - "streams": gives every output size, so it never synchronises. Arrays of zeros are valid.
    """

    dtype: str
    build: Callable
    tags: tuple[str, ...] = ()

    def arguments(self):
        return self.build(np.random.default_rng(list(self.id.encode())))


@dataclass(frozen=True)
class Answer(Row):
    """A small input with its result, and its gradient for `upstream`, worked out by hand.

    A tuple stands for several results: the first has `dtype`, and the others are int64.
    """

    arguments: dict
    result: Any
    gradient: list | None = None
    upstream: float = 1
    dtype: str = "float32"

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
    """The fields of a descriptor other than `element`, and the arrays of the args by name."""

    sizes: dict
    inputs: dict
    outputs: dict


@dataclass(frozen=True)
class PlanSample:
    """A `PlanProblem`, made by `build(rng)`, for the plan `name` + "Plan". The tags:

    - "typical": one sample of each plan.
    - "refusals": also used to provoke each refusal; it has several rows and columns.
    - "streams": as for a `Sample`.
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

    @property
    def id(self):
        return f"{self.name}-{self.label}"

    def problem(self):
        return self.build(np.random.default_rng(list(self.id.encode())))

    def part(self, suffix):
        """The class of the "Plan", the "Descriptor" or the "Args"."""
        return getattr(shoal.plans, self.name + suffix)
