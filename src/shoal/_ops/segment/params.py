"""The static arguments of the segment primitives.

They take N rows `[N, ...]` or a table `[S, ...]`, and `ids`, an array of any integer type that
assigns rows to segments. Trailing axes count as one, the width. `order` says what `ids` is:

- "sorted": an id per row, expected to be non-decreasing once clamped to [-1, S]. Any other order
  takes longer, and gives the right result, with the same bits on every run.
- "unsorted": an id per row, in any order.
- "offsets": S + 1 boundaries, non-decreasing once clamped to [0, N]. If they decrease, the CPU
  raises, and a GPU fails a device assertion.
- "grouped": the `[3, N]` result of `Group`. It starts with the unsorted ids, so a kernel that has
  no use for the rest reads it as those.

A row that belongs to none of the S segments is dropped.

Two optional operands make the rows on the fly. `sources` has the layout of unsorted or grouped ids,
and names for each row the one of `data` that it copies; outside `data`, the row is dropped.
`weights` has the shape of the rows without some trailing axes. Each weight multiplies a *head*: the
neighbouring columns that those axes span. Float weights have the type of `data` or a wider one, and
integer weights that of `data` or of the result. Products are taken in the `working_dtype`.
"""

from math import prod
from typing import Literal, NamedTuple

from shoal._core.dtypes import DType, counter_dtype, widened
from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Array, Spec

Op = Literal["sum", "mean", "max", "min", "prod"]
Statistic = Literal["logsumexp", "var", "std"]
Normalisation = Literal["softmax", "log_softmax", "centre", "softmax_change"]
Order = Literal["sorted", "unsorted", "offsets", "grouped"]


class Reduce(NamedTuple):
    """`(data, ids, sources, weights)` to `(table,)`, and `positions` if there is an `index_dtype`.

    The table has the type `dtype`, or else that of `data`. For floats that is a float which holds
    them all. For integers and bool it is any integer type, in which the arithmetic wraps; for their
    maximum or minimum it is their own type, or one of 64 bits. `fill` is the bits of the element
    that an empty segment gets. A mean divides by the number of rows, with or without weights.

    `positions` holds the first row at which each maximum or minimum is found, and N for an empty
    segment. A product of floats never leaves its range on the way. If it is given an `index_dtype`,
    which must be int64, it is not brought back into range either: it equals the table times two to
    the power of `positions`, and each finite magnitude in the table is 0 or from 0.5 to 2.
    """

    op: Op
    order: Order
    num_segments: int
    fill: int
    index_dtype: DType | None = None
    dtype: DType | None = None


class Spread(NamedTuple):
    """`(table, ids, positions, weights)` to `(rows,)`: each gets its segment's entry; 0 if dropped.

    The adjoint of a reduction. At most one of these changes the entry. With `mean`, it is divided
    by the size of its segment. With `positions`, it goes only to the row that they name, and the
    others get 0. With `weights`, which are floats, it is multiplied by the row's and rounded once.
    """

    order: Order
    num_rows: int
    mean: bool = False


class Pick(NamedTuple):
    """`(data, ids, positions)` to `(table,)`: the elements that `positions` name, or 0 for N.

    Only its derivative reads `ids`.
    """

    order: Order


class Dot(NamedTuple):
    """`(table, ids, data, sources)` to `(products,)`: the derivative of a float sum by its weights.

    `products` lacks the last `head_axes` axes, as those weights do. It holds the dot product of
    each head of each row with that of its segment's entry; 0 if the row is dropped or its source is
    outside `data`. It has the type `dtype` of those weights. `order` is not "offsets".
    """

    order: Order
    head_axes: int
    dtype: DType


class Divide(NamedTuple):
    """`(table, divisors)` to `(table,)`, rounded to `dtype`; 0 where the divisor is 0.

    Both are float32 or both float64. `divisors` lacks some trailing axes, as weights do.
    """

    dtype: DType


class Cofactors(NamedTuple):
    """`(data, ids, scale, first, second)` to `(rows,)`: the derivatives of a segment product.

    Each row gets the product of the other rows of its segment, or 0 if it is dropped. That is
    differentiated along the tangents `first` and `second` `[N, ...]`, and multiplied by the
    segment's entry in `scale` `[S, ...]`. All three are optional; `second` needs `first`. No
    product leaves its range on the way.
    """

    order: Order
    num_segments: int


class Summarise(NamedTuple):
    """`(data, ids)` to `(table,)`: a statistic of floats. An empty logsumexp gets the bits `fill`.

    A variance divides by the size of the segment less `correction`, and is 0 unless that is
    positive. Otherwise it is NaN if the segment holds an infinity. A logsumexp is -inf if every
    row is, and inf if one is. A NaN makes either NaN.
    """

    op: Statistic
    order: Order
    num_segments: int
    fill: int = 0
    correction: int = 0


class Normalise(NamedTuple):
    """`(data, ids, weights)` to `(rows,)`: each float against its segment; 0 if it is dropped.

    - "softmax", "log_softmax": -inf gives 0 and -inf, even if the whole segment is -inf. Rows of
      inf share the segment equally. A NaN makes the segment's column NaN.
    - "centre": x - mean(x).
    - "softmax_change": w * (x - sum(w * x)). Only this takes `weights`, in the shape of `data`.

    What is known of a segment is never rounded to the type of `data`.
    """

    op: Normalisation
    order: Order
    num_segments: int


class Group(NamedTuple):
    """`(ids,)` to `(grouped,)`, `[3, N]` of `counter_dtype(N, S)`.

    It holds the ids clamped to [-1, S]; the ids in ascending order, with S for each dropped row;
    and the row that each of those came from, in ascending order among equals.
    """

    num_segments: int


class Label(NamedTuple):
    """`(offsets,)` to `(ids,)`, of `counter_dtype(N, S)`, with -1 and S for the rows outside."""

    num_rows: int


class Adjacency(NamedTuple):
    """`(targets, sources)` to the sparse matrices of a graph's propagation and of its gradient.

    `targets` is the ascending part of a `Group`, and `sources` the whole `Group` of the same edges'
    other ends. A matrix is the sorted ids, the sources and the weights of a `Reduce` that sums. The
    outputs are the transposed matrix, and for "gcn" also the matrix itself.

    - "sum": there are no weights.
    - "mean": an edge weighs one over the degree of its target.
    - "gcn": it weighs one over the root of the product of both ends' degrees, or 0 if one is 0.
      With `loops`, each node gains an edge to itself, and those that it had get the source -1.

    A degree counts incoming edges. An end that is out of range fails a device assertion on a GPU.
    On the CPU it is kept, and so is dropped by that `Reduce`.
    """

    op: Literal["sum", "mean", "gcn"]
    num_sources: int
    num_targets: int
    dtype: DType
    loops: bool = False

    @property
    def switches(self) -> tuple[bool, bool, bool]:
        """Whether edges have weights, whether both ends decide those, and `loops`."""
        return self.op != "sum", self.op == "gcn", self.loops

    def entries(self, edges: int) -> int:
        return edges + self.num_targets if self.loops else edges

    def index_dtype(self, edges: int) -> DType:
        return counter_dtype(self.entries(edges), self.num_sources, self.num_targets)


def working_dtype(result: DType, weights: DType | None) -> DType:
    """The type of at least 32 bits in which rows are made for a result of the type `result`."""
    if weights and result.is_float and weights.size > result.size:
        return widened(weights)
    return widened(result)


def width_of(spec: Spec) -> int:
    return prod(spec.shape[1:])


def rows_of(data: Spec, sources: Spec | None) -> int:
    """N."""
    return sources.shape[-1] if sources else data.shape[0]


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
