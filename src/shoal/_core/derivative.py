"""Derivatives, as linear maps."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from shoal._core.arrays import Array


class LinearMap(NamedTuple):
    """A linear map from a change in one input to the change in the first output."""

    apply: Callable[[Array], Array]
    adjoint: Callable[[Array], Array]

    @property
    def transposed(self) -> "LinearMap":
        return LinearMap(self.adjoint, self.apply)

    def then(self, outer: "LinearMap") -> "LinearMap":
        return LinearMap(
            lambda change: outer.apply(self.apply(change)),
            lambda change: self.adjoint(outer.adjoint(change)),
        )

    @staticmethod
    def symmetric(apply: Callable[[Array], Array]) -> "LinearMap":
        return LinearMap(apply, apply)


LinearMaps: TypeAlias = Mapping[int, LinearMap]


class Derivative(NamedTuple):
    """The derivative of a primitive at one point.

    `maps(caller, *residuals)` gives a map for the position of each input that matters. It holds
    no array of its own, so a framework keeps alive only the residuals.
    """

    residuals: tuple[Array, ...]
    maps: Callable[..., LinearMaps]


def zero_derivative(*_: Any) -> Derivative:
    """The derivative of a call whose outputs are integers."""
    return Derivative((), lambda call: {})
