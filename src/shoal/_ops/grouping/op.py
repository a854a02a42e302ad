"""x"""

from typing import Literal, NamedTuple

from shoal._core.arrays import Array, Spec
from shoal._core.derivative import zero_derivative
from shoal._core.dtypes import check_integer, counter_dtype
from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Primitive

Order = Literal["sorted", "unsorted", "offsets", "grouped"]


class Group(NamedTuple):
    """`(ids,)` to `(grouped,)`, `[3, N]` of `counter_dtype(N, S)`.

    It holds the ids clamped to [-1, S]; the ids in ascending order, with S for each dropped row;
    and the row that each of those came from, in ascending order among equals.
    """

    num_segments: int


class ExpandOffsets(NamedTuple):
    """`(offsets,)` to `(ids,)`, of `counter_dtype(N, S)`, with -1 and S for the rows outside."""

    num_rows: int


def per_row(ids: Array) -> Array:
    """Ids that may be grouped, in the order of the rows."""
    return ids[0] if ids.ndim == 2 else ids


def is_ordered(order: Order) -> bool:
    """Whether the rows of each segment are expected to lie together."""
    return order in ("sorted", "offsets")


def ids_name(order: Order) -> str:
    """The argument that the ids were passed as."""
    return "offsets" if order == "offsets" else "segment_ids"


def decreasing_offsets(position: int, value: int, earlier: int) -> InvalidProblemError:
    return InvalidProblemError(
        f"offsets[{position}] is {value}, after {earlier}; offsets must not decrease"
    )


def check_ids(ids: Spec, name: str) -> None:
    check_integer(ids.dtype, name)
    if len(ids.shape) != 1:
        raise InvalidProblemError(f"{name} has shape {ids.shape}; it must have one axis")


def of_group(params: Group, ids: Spec) -> tuple[Spec, ...]:
    return (Spec((3, ids.shape[0]), counter_dtype(ids.shape[0], params.num_segments)),)


def of_label(params: ExpandOffsets, offsets: Spec) -> tuple[Spec, ...]:
    return (Spec((params.num_rows,), counter_dtype(params.num_rows, offsets.shape[0] - 1)),)


GROUP = Primitive("segment_group", of_group, (None,), 1, derivative=zero_derivative)


EXPAND_OFFSETS = Primitive("expand_offsets", of_label, (None,), 1, derivative=zero_derivative)
