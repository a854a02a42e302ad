"""The primitive that runs a segment primitive along an axis other than the first.

A segment primitive takes operands of shape `[*leading, *outer, *inner]`, where the leading axes
number rows or segments, and treats each column on its own. `TILED` takes the same operands as
`[*outer, *leading, *inner]`, which is how a user holds them. One index of the outer axes selects a
*slice*. The algorithms copy a *tile* of a few slices at a time to the primitive's layout.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from shoal._core.arrays import Array, Spec
from shoal._core.derivative import zero_derivative
from shoal._core.primitive import PRIMITIVES, Axes, Caller, Primitive


class Tiled(NamedTuple):
    """The inputs and outputs of `primitive`, with their outer axes first."""

    primitive: str
    params: Any
    leading: tuple[Any, ...]  # each input's number of leading axes, or 0 if all slices share it
    output_leading: Any
    slice_rank: Any  # the number of axes in a slice of the first input

    @property
    def id_order(self) -> str | None:
        """The form of the ids, which are the second input, if the primitive could sort them."""
        return getattr(self.params, "order", None) if hasattr(self.params, "num_segments") else None

    def outer_shape(self, first: Any) -> tuple[int, ...]:
        return tuple(first.shape[: len(first.shape) - self.slice_rank])

    def specs(self, given: Sequence[Spec | None], outer: tuple[int, ...]) -> list[Any]:
        """Return the inputs of the primitive itself, with `outer` in place of the outer axes."""
        count = len(self.outer_shape(given[0]))
        return [
            Spec((*x.shape[count : count + at], *outer, *x.shape[count + at :]), x.dtype)
            if x and at
            else x
            for x, at in zip(given, self.leading, strict=True)
        ]


def _infer(tiled: Tiled, *specs: Spec | None) -> tuple[Spec, ...]:
    outer, at = tiled.outer_shape(specs[0]), tiled.output_leading
    outputs = PRIMITIVES[tiled.primitive].infer(tiled.params, *tiled.specs(specs, outer))
    return tuple(
        Spec((*outer, *x.shape[:at], *x.shape[at + len(outer) :]), x.dtype) for x in outputs
    )


def _batch_axes(tiled: Tiled) -> Axes:
    return tuple(0 if count else None for count in tiled.leading)


def _params_for_grad(tiled: Tiled, *specs: Spec | None) -> Tiled:
    moved = tiled.specs(specs, tiled.outer_shape(specs[0]))
    return tiled._replace(params=PRIMITIVES[tiled.primitive].params_for_grad(tiled.params, *moved))


# A `vmap` axis becomes one more outer axis. `moved.py` defines the derivative.
TILED = Primitive(
    "segment_tiles",
    _infer,
    _batch_axes,
    0,
    params_for_grad=_params_for_grad,
    is_linear=lambda tiled: PRIMITIVES[tiled.primitive].is_linear(tiled.params),
)
# The same for a primitive that has no derivative. The copy shares the table of selectors.
TILED_CONSTANT = dataclasses.replace(
    TILED, name="segment_tiles_constant", derivative=zero_derivative
)


def swapping(rank: int, first: int, second: int) -> list[int]:
    """Return the order of axes that swaps the `first` axes with the `second` that follow them."""
    return [*range(first, first + second), *range(first), *range(first + second, rank)]


def swapped(call: Caller, array: Array, first: int, second: int, start: int = 0) -> Array:
    """Swap those axes of an array, counting from `start`. An absent array stays None."""
    for _ in range(second if first and array is not None else 0):
        array = call.moveaxis(array, start + first + second - 1, start)
    return array
