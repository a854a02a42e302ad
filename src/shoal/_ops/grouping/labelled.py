"""The rules for the axes that segment ids label, and for the shape of weights along them.

They read only shapes, so arrays in memory and Dask arrays share them.
"""

from typing import Any

from shoal._core.errors import InvalidProblemError
from shoal._core.sizes import as_axis
from shoal._core.symbolic import same_shape

Shape = tuple[int, ...]
Axes = tuple[int, ...]


def labelled_axes(axis: Any, shape: Shape, ids: Shape | None) -> Axes:
    """Return the axes of the data that ids of the given shape label, in the order of their own."""
    rank = len(ids) if ids else 1
    if isinstance(axis, (tuple, list)):
        axes = tuple(as_axis(each, shape) for each in axis)
        if not axes or len(set(axes)) < len(axes):
            raise InvalidProblemError(f"axis is {axis}; it must name one or more different axes")
    else:
        first = as_axis(axis, shape)
        axes = tuple(range(first, min(first + rank, len(shape))))
    labelled = tuple(shape[each] for each in axes)
    if ids and rank > 1 and not same_shape(ids, labelled):
        raise InvalidProblemError(
            f"segment_ids has shape {ids}, but data has shape {shape} and axis is {axis}; it must "
            "have one axis, or the shape of the axes that it labels"
        )
    return axes


def labelled_first(rank: int, axes: Axes) -> list[int]:
    """Return the permutation that puts these axes in front."""
    return [*axes, *(each for each in range(rank) if each not in axes)]


def check_gathered_weights(weights: Shape) -> None:
    if len(weights) != 1:
        raise InvalidProblemError(
            f"weights has shape {weights}; with rows and axis it must have the shape of rows"
        )


def weighs_elements(weights: Shape, shape: Shape, axes: Axes) -> bool:
    """Return whether there is a weight for each element of the data, and not for each row."""
    return len(weights) > len(axes) and weights == shape


def row_weight_axes(weights: Shape, shape: Shape, axes: Axes) -> Axes:
    """Return the axis of the weights that pairs with each labelled axis. A size of 1 is broadcast.

    Any other axis of the weights must have size 1.
    """
    labelled = tuple(shape[each] for each in axes)
    paired = axes if len(weights) == len(shape) > len(axes) else tuple(range(len(axes)))
    if not (
        len(weights) in (len(axes), len(shape))
        and all(size == 1 for at, size in enumerate(weights) if at not in paired)
        and all(weights[at] in (size, 1) for at, size in zip(paired, labelled, strict=True))
    ):
        raise InvalidProblemError(
            f"weights has shape {weights}; it must have the shape {shape} of data, or vary only "
            f"along the labelled axes, whose shape is {labelled}"
        )
    return paired
