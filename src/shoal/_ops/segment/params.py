"""The static arguments of the segment primitives.

Every primitive takes rows `[N, ...]` or a table `[S, ...]`, and an array of any integer type that
assigns rows to segments. Trailing axes count as one, the width. `order` says what that array is:

- "sorted": an id per row, non-decreasing once clamped to [-1, S].
- "unsorted": an id per row, in any order.
- "offsets": S + 1 boundaries, non-decreasing once clamped to [0, N].

A row that belongs to none of the S segments is dropped.
"""

from typing import Literal, NamedTuple

from shoal._core.dtypes import DType
from shoal._core.errors import InvalidProblemError

Op = Literal["sum", "mean", "max", "min", "prod"]
Order = Literal["sorted", "unsorted", "offsets"]


class Reduce(NamedTuple):
    """`(data, ids)` to `(table,)`, or to `(table, positions)` if there is an `index_dtype`.

    `positions` holds the first row at which each maximum or minimum is found, and N for an empty
    segment. `fill` is the bits of the element that an empty segment gets.
    """

    op: Op
    order: Order
    num_segments: int
    fill: int
    index_dtype: DType | None = None


class Spread(NamedTuple):
    """`(table, ids, positions)` to `(rows,)`: each row gets its segment's entry, or 0 if dropped.

    The adjoint of a reduction. With `mean`, an entry is divided by the size of its segment. With
    `positions`, which are optional, it goes only to the row that they name, and the others get 0.
    """

    order: Order
    num_rows: int
    mean: bool = False


class Pick(NamedTuple):
    """`(data, ids, positions)` to `(table,)`: the elements that `positions` name, or 0 for N.

    Only its derivative reads `ids`.
    """

    order: Order


class Cofactors(NamedTuple):
    """`(data, ids, scale, first, second)` to `(rows,)`: the derivatives of a segment product.

    Each row gets the product of the other rows of its segment, or 0 if it is dropped. That is
    differentiated along the tangents `first` and `second` `[N, ...]`, and multiplied by the
    segment's entry in `scale` `[S, ...]`. All three are optional; `second` needs `first`.
    """

    order: Order
    num_segments: int


def ids_name(order: Order) -> str:
    """The argument that the ids were passed as."""
    return "offsets" if order == "offsets" else "segment_ids"


def disorder(op: Op, order: Order, position: int, value: int, previous: int) -> InvalidProblemError:
    """The error for ids or offsets that decrease at `position`."""
    name = ids_name(order)
    remedy = "" if order == "offsets" else f", or use unsorted_segment_{op}"
    return InvalidProblemError(
        f"{name}[{position}] is {value}, after {previous}; "
        f"pass {name} in non-decreasing order{remedy}"
    )
