"""Sharding rules: how a primitive runs on arrays that are split over a mesh of devices.

A rule labels the axes of each operand with *factors*, as `einsum` does. Axes with one factor are
split alike, and an axis without one is gathered. Each device then runs the primitive on its shards.
If that alone would be wrong, the rule has a `local` function, which also combines the devices'
partial results. JAX's partitioner and PyTorch's DTensor both follow these rules.

An integer factor is a batch or column axis, whose slices never interact. A `...` among the labels
numbers the remaining axes from 0. The other factors have names.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, Literal, NamedTuple, TypeAlias

from shoal._core.arrays import Array, Arrays, Spec
from shoal._core.primitive import Caller, Primitive

ROWS = "rows"  # rows, samples, updates or queries
SEGMENTS, TABLE = "segments", "table"  # axes that ids or indices point into
WHOLE = "whole"  # an axis that is gathered, and that is split again in the outputs

Factor: TypeAlias = int | str
Labels: TypeAlias = Sequence[Factor | EllipsisType | None]
MeshAxes: TypeAlias = tuple[Any, ...]  # names in JAX, and numbers in PyTorch
Layout: TypeAlias = tuple[MeshAxes, ...]  # the mesh axes that split each axis of an array
Shape: TypeAlias = Sequence[int]


class Rule(NamedTuple):
    """The labels of a call's inputs and outputs. Omitted operands and axes have no factors.

    `local` maps `(shards, params, *inputs)` to one device's outputs. It replaces the primitive if a
    factor is split that has a name, or that no output has. It need not be differentiable.
    """

    inputs: Sequence[Labels] = ()
    outputs: Sequence[Labels] = ()
    local: Callable[..., Arrays] | None = None


def rule_of(*primitives: Primitive) -> Callable[[Callable[..., Rule]], Callable[..., Rule]]:
    """Return a decorator that registers a function from `(params, *input specs)` to a `Rule`."""

    def decorator(rule: Callable[..., Rule]) -> Callable[..., Rule]:
        for primitive in primitives:
            primitive.sharding = rule
        return rule

    return decorator


class Partition(NamedTuple):
    """The layouts in which devices read inputs and compute outputs, and those of the results."""

    split: Mapping[Factor, MeshAxes]
    inputs: list[Layout]
    outputs: list[Layout]
    results: list[Layout]


class Signature:
    """A rule that is spelled out for one call. An absent input has no axes."""

    def __init__(self, primitive: Primitive, params: Any, specs: Sequence[Spec | None]) -> None:
        rule = primitive.sharding(params, *specs) if primitive.sharding else Rule()
        self.primitive, self.params, self.local = primitive, params, rule.local
        self.output_specs = primitive.infer(params, *specs)
        shapes = [spec.shape if spec else () for spec in (*specs, *self.output_specs)]
        labels = [*_padded(rule.inputs, len(specs), ()), *rule.outputs]
        factors = list(map(_expand, _padded(labels, len(shapes), ()), shapes))
        sizes = {pair for each in map(zip, factors, shapes) for pair in each}
        # A factor whose axes differ in size cannot be split.
        found = [factor for factor, _ in sizes]
        self.sizes = {f: size for f, size in sizes if f is not None and found.count(f) == 1}
        kept = [tuple(f if f in self.sizes else None for f in each) for each in factors]
        self.inputs, self.outputs = kept[: len(specs)], kept[len(specs) :]

    def partition(self, given: Sequence[Layout], wanted: Sequence[Layout] = ()) -> Partition:
        """Choose the factors to split, from the inputs' layouts and any that outputs should get.

        A mesh axis goes to the first operand that uses it, but to a table only if no other does.
        """
        operands = zip([*self.inputs, *self.outputs], [*given, *wanted], strict=False)
        claims = [pair for each in operands for pair in zip(*each, strict=False) if pair[1]]
        claims.sort(key=lambda claim: claim[0] in (SEGMENTS, TABLE))
        split = _grant({}, [claim for claim in claims if claim[0] != WHOLE])

        def layout(factors: Sequence[Any], granted: Mapping[Factor, MeshAxes]) -> Layout:
            return tuple(granted.get(factor, ()) for factor in factors)

        def result(factors: Sequence[Any]) -> Layout:
            """Split an output further as the inputs were, which needs no communication."""
            own = {factor: axes for factor, axes in split.items() if factor in factors}
            return layout(factors, _grant(own, [claim for claim in claims if claim[0] in factors]))

        inputs, outputs = ([layout(x, split) for x in each] for each in (self.inputs, self.outputs))
        return Partition(split, inputs, outputs, list(map(result, self.outputs)))

    def run(self, shards: "Shards", inputs: Arrays) -> Arrays:
        """Compute one device's outputs from its inputs."""
        kept = {factor for each in self.outputs for factor in each if isinstance(factor, int)}
        if self.local and shards.is_split(*self.sizes.keys() - kept):
            return self.local(shards, self.params, *inputs)
        return shards.call(self.primitive, self.params, *inputs)


def _padded(items: Sequence[Any], length: int, padding: Any) -> list[Any]:
    return [*items, *[padding] * length][:length]


def _expand(labels: Labels, shape: Shape) -> list[Any]:
    if ... in labels:
        at = labels.index(...)
        labels = [*labels[:at], *range(len(shape) - len(labels) + 1), *labels[at + 1 :]]
    return _padded(labels, len(shape), None)


def _grant(
    split: dict[Factor, MeshAxes], claims: Sequence[tuple[Any, MeshAxes]]
) -> dict[Factor, MeshAxes]:
    for factor, axes in claims:
        if factor is not None and set(axes).isdisjoint(sum(split.values(), ())):
            split.setdefault(factor, axes)
    return split


@dataclass
class Shards(ABC):
    """One device's view of a partitioned call. `call` applies a primitive to its own shards."""

    call: Caller
    sizes: Mapping[Factor, int]  # of the whole arrays
    split: Mapping[Factor, MeshAxes]

    @abstractmethod
    def lengths(self, factor: Factor) -> list[int]:
        """Return the size of each shard along a factor."""

    @abstractmethod
    def index(self, factor: Factor) -> Any:
        """Return the position of this device's shard among those, as an int or a traced scalar."""

    @abstractmethod
    def start(self, factor: Factor) -> Any:
        """Return the position of this device's first element in the whole axis, likewise."""

    @abstractmethod
    def length(self, factor: Factor) -> int:
        """Return the size of this device's shard."""

    @abstractmethod
    def all_reduce(self, x: Array, op: Literal["sum", "max", "min"], *factors: Factor) -> Array:
        """Reduce signed integers or floats, of at least 32 bits, over the shards of the factors."""

    @abstractmethod
    def all_gather(self, x: Array, factor: Factor) -> Array:
        """Stack the arrays of the shards of a factor. They have one shape."""

    def is_split(self, *factors: Factor) -> bool:
        return any(factor in self.split and len(self.lengths(factor)) > 1 for factor in factors)

    def mesh_axes(self, *factors: Factor) -> MeshAxes:
        return sum((self.split.get(factor, ()) for factor in factors), ())


def reshaped_layout(
    layout: Layout, before: Shape, after: Shape, count: Callable[[MeshAxes], int]
) -> tuple[Layout, Layout]:
    """Return the layouts before and after a reshape, without the axes that it must gather.

    An axis stays split if each of its `count(mesh axes)` shards is one shard of a new axis.
    """

    def starts(shape: Shape) -> dict[int, int]:
        """Map the number of slices before each axis to that axis."""
        found, slices = {}, 1
        for axis, size in enumerate(shape):
            found[slices], slices = axis, slices * size
            if not slices:
                break
        return {slices: axis for slices, axis in found.items() if shape[axis] != 1}

    old: list[MeshAxes] = [()] * len(before)
    new: list[MeshAxes] = [()] * len(after)
    targets = starts(after)
    for slices, axis in starts(before).items():
        if (target := targets.get(slices)) is not None and layout[axis]:
            sizes, shards = {before[axis], after[target]}, count(layout[axis])
            if len(sizes) == 1 or not any(size % shards for size in sizes):
                old[axis] = new[target] = layout[axis]
    return tuple(old), tuple(new)
