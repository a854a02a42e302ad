"""The four forms of segment ids, and the primitives that convert between them.

Every ragged operation takes an integer array `ids` that assigns N rows to S segments. Its `Order`
names the form of that array:

- "sorted": one id per row, expected to be non-decreasing once clamped to [-1, S]. Ids that turn out
  to be unsorted take longer, but the result is correct and has the same bits on every run.
- "unsorted": one id per row, in any order.
- "offsets": S + 1 boundaries, non-decreasing once clamped to [0, N]. If they decrease, the CPU
  raises an error and a GPU fails a device assertion.
- "grouped": the `[3, N]` output of `Group`. It starts with the unsorted ids, so a kernel that does
  not need the sort reads it as unsorted ids.

A row that belongs to none of the S segments is skipped.
"""

from typing import Literal, NamedTuple

from shoal._core.arrays import Array, Spec
from shoal._core.derivative import zero_derivative
from shoal._core.dtypes import DType, check_integer, counter_dtype
from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Primitive

Order = Literal["sorted", "unsorted", "offsets", "grouped"]


class Group(NamedTuple):
    """Sorts ids: `(ids,)` to `(grouped,)`, of shape `[3, N]` and dtype `counter_dtype(N, S)`.

    `grouped[0]` holds the ids, clamped to [-1, S]. `grouped[1]` holds them in ascending order, with
    S for each skipped row. `grouped[2]` is the stable permutation that sorts them.
    """

    num_segments: int


class ExpandOffsets(NamedTuple):
    """Converts `(offsets,)` to sorted `(ids,)` of `dtype`, or else of `counter_dtype(N, S)`.

    Rows before the first offset get -1, and rows after the last get S.
    """

    num_rows: int
    dtype: DType | None = None

    def id_dtype(self, offsets: Spec) -> DType:
        return self.dtype or counter_dtype(self.num_rows, offsets.shape[0] - 1)


def per_row(ids: Array) -> Array:
    """Return one id per row, in row order, from ids that may be grouped."""
    return ids[0] if ids.ndim == 2 else ids


def is_ordered(order: Order) -> bool:
    """Return whether the rows of each segment are expected to be consecutive."""
    return order in ("sorted", "offsets")


def numbers_by_row(order: Order, num_rows: int, num_segments: int) -> bool:
    """Return whether to renumber the segments of an operation whose result shows no segment's id.

    With more segments than rows, each one that has rows takes the number of its first position in
    sorted order. That leaves N segments, so neither time nor workspace depends on S.
    """
    return order != "offsets" and num_segments > num_rows


def ids_name(order: Order) -> str:
    """Return the name of the public argument that holds ids of this form."""
    return "offsets" if order == "offsets" else "segment_ids"


def decreasing_offsets(position: int, value: int, earlier: int) -> InvalidProblemError:
    return InvalidProblemError(
        f"offsets[{position}] is {value}, after {earlier}; offsets must not decrease"
    )


def check_ids(ids: Spec, name: str) -> None:
    check_integer(ids.dtype, name)
    if len(ids.shape) != 1:
        raise InvalidProblemError(f"{name} has shape {ids.shape}; it must have one axis")


def _infer_group(params: Group, ids: Spec) -> tuple[Spec]:
    return (Spec((3, ids.shape[0]), counter_dtype(ids.shape[0], params.num_segments)),)


def _infer_ids(params: ExpandOffsets, offsets: Spec) -> tuple[Spec]:
    return (Spec((params.num_rows,), params.id_dtype(offsets)),)


GROUP = Primitive("segment_group", _infer_group, (None,), 1, derivative=zero_derivative)
EXPAND_OFFSETS = Primitive("expand_offsets", _infer_ids, (None,), 1, derivative=zero_derivative)
