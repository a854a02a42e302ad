"""Derivatives as linear maps. One rule serves forward mode, reverse mode and higher orders."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from shoal._core.arrays import Array, Arrays


class LinearMap(NamedTuple):
    """The Jacobian of the first output for one input: `apply` is its JVP, `adjoint` its VJP."""

    apply: Callable[[Array], Array]
    adjoint: Callable[[Array], Array]

    @property
    def transposed(self) -> "LinearMap":
        return LinearMap(self.adjoint, self.apply)

    def then(self, outer: "LinearMap") -> "LinearMap":
        return LinearMap(
            lambda tangent: outer.apply(self.apply(tangent)),
            lambda cotangent: self.adjoint(outer.adjoint(cotangent)),
        )

    @staticmethod
    def symmetric(apply: Callable[[Array], Array]) -> "LinearMap":
        return LinearMap(apply, apply)


LinearMaps: TypeAlias = Mapping[int, LinearMap]
MapBuilder: TypeAlias = Callable[..., LinearMaps]


class Derivative(NamedTuple):
    """The derivative of a primitive at one point.

    `maps(caller, *residuals)` returns a `LinearMap` for each differentiable input, by position. It
    must capture no array, so that a framework keeps only the residuals alive.
    """

    residuals: tuple[Array, ...]
    maps: MapBuilder


def restrict(
    function: Callable[..., Arrays], inputs: Arrays, wrt: Sequence[int]
) -> tuple[Callable[..., tuple[Array, ...]], tuple[Array, ...]]:
    """Return `function` as one of only the inputs at `wrt`, and those inputs."""

    def restricted(*varied: Array) -> tuple[Array, ...]:
        changes = dict(zip(wrt, varied, strict=True))
        return tuple(function(*(changes.get(at, x) for at, x in enumerate(inputs))))

    return restricted, tuple(inputs[at] for at in wrt)


def zero_derivative(*_: Any) -> Derivative:
    """Return the derivative of a primitive whose outputs are integers or ranks."""
    return Derivative((), lambda call: {})
