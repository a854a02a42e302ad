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

from collections.abc import Callable
from math import prod
from typing import Any, Literal, NamedTuple

from shoal._core.arrays import Spec
from shoal._core.dtypes import DType, counter_dtype, opmath_dtype
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.primitive import Primitive
from shoal._core.sizes import SIZE_LIMIT, check_rank
from shoal._core.symbolic import expect_true, same_shape
from shoal._ops.grouping.op import (
    Order,
)

Op = Literal["sum", "mean", "max", "min", "prod"]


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


class Broadcast(NamedTuple):
    """`(table, ids, positions, weights)` to `(rows,)`: each gets its segment's entry; 0 if dropped.

    The adjoint of a reduction. At most one of these changes the entry. With `mean`, it is divided
    by the size of its segment. With `positions`, it goes only to the row that they name, and the
    others get 0. With `weights`, which are floats, it is multiplied by the row's and rounded once.
    """

    order: Order
    num_rows: int
    mean: bool = False


class Take(NamedTuple):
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


class ExclusiveProduct(NamedTuple):
    """`(data, ids, scale, first, second)` to `(rows,)`: the derivatives of a segment product.

    Each row gets the product of the other rows of its segment, or 0 if it is dropped. That is
    differentiated along the tangents `first` and `second` `[N, ...]`, and multiplied by the
    segment's entry in `scale` `[S, ...]`. All three are optional; `second` needs `first`. No
    product leaves its range on the way.
    """

    order: Order
    num_segments: int


def working_dtype(result: DType, weights: DType | None) -> DType:
    """The type of at least 32 bits in which rows are made for a result of the type `result`."""
    if weights and result.is_float and weights.size > result.size:
        return opmath_dtype(weights)
    return opmath_dtype(result)


def width_of(spec: Spec) -> int:
    return prod(spec.shape[1:])


def num_rows_of(data: Spec, sources: Spec | None) -> int:
    """N."""
    return sources.shape[-1] if sources else data.shape[0]


def check_data(data: Spec, op: str, name: str = "data") -> None:
    check_rank(data.shape, name)
    if op not in ("sum", "prod", "max", "min") and not data.dtype.is_float:
        raise UnsupportedError(f"{name} has type {data.dtype}; a {op} needs a floating-point type")


def check_same_dtype(data: Spec, op: str, name: str) -> None:
    """Check the data of a reduction whose result must keep the type of that data."""
    check_data(data, op, name)
    if op in ("sum", "prod") and data.dtype.kind == "bool":
        raise UnsupportedError(
            f"{name} has type bool; a {op} needs numbers, so cast it to an integer"
        )


def check_segments(params: Any, data: Spec, ids: Spec, sources: Spec | None = None) -> None:
    count, rows = ids.shape[-1], num_rows_of(data, sources)
    if params.order == "offsets":
        if not expect_true(count == params.num_segments + 1):
            raise InvalidProblemError(
                f"offsets has {count} boundaries; {params.num_segments} segments need "
                f"{params.num_segments + 1}"
            )
    elif not expect_true(count == rows):
        given = f"rows has {rows}" if sources else f"data has {rows} rows"
        raise InvalidProblemError(
            f"segment_ids has {count} ids, but {given}; it must have one id per row"
        )
    if not expect_true(
        params.num_segments * Spec(data.shape[1:], data.dtype).nbytes < SIZE_LIMIT // 8
    ):
        raise InvalidProblemError(
            f"num_segments is {params.num_segments}; no memory holds a result of shape "
            f"{(params.num_segments, *data.shape[1:])}"
        )


def check_alike(first: Spec, *others: Spec | None) -> None:
    """A kernel would read an operand of another type past its end."""
    for other in others:
        if other and other.dtype is not first.dtype:
            raise UnsupportedError(f"operands have the types {first.dtype} and {other.dtype}")


def infer_reduce(
    params: Reduce, data: Spec, ids: Spec, sources: Spec | None, weights: Spec | None
) -> tuple[Spec, ...]:
    check_segments(params, data, ids, sources)
    rows = (num_rows_of(data, sources), *data.shape[1:])
    if weights and not same_shape(weights.shape, rows[: max(len(weights.shape), 1)]):
        shapes = " or ".join(str(rows[: rank + 1]) for rank in range(len(rows)))
        raise InvalidProblemError(f"weights has shape {weights.shape}; it must have shape {shapes}")
    shape = (params.num_segments, *data.shape[1:])
    dtypes = params.dtype or data.dtype, params.index_dtype
    return tuple(Spec(shape, dtype) for dtype in dtypes if dtype)


def of_spread(
    params: Broadcast, table: Spec, ids: Spec, positions: Spec | None, weights: Spec | None
) -> tuple[Spec, ...]:
    return (Spec((params.num_rows, *table.shape[1:]), table.dtype),)


def of_pick(params: Take, data: Spec, ids: Spec, positions: Spec) -> tuple[Spec, ...]:
    return (Spec(positions.shape, data.dtype),)


def of_dot(
    params: Dot, table: Spec, ids: Spec, data: Spec, sources: Spec | None
) -> tuple[Spec, ...]:
    check_alike(table, data)
    heads = table.shape[1 : len(table.shape) - params.head_axes]
    return (Spec((ids.shape[-1], *heads), params.dtype),)


def of_divide(params: Divide, table: Spec, divisors: Spec) -> tuple[Spec, ...]:
    check_alike(table, divisors)
    return (Spec(table.shape, params.dtype),)


def of_cofactors(
    params: ExclusiveProduct, data: Spec, ids: Spec, *factors: Spec | None
) -> tuple[Spec, ...]:
    check_alike(data, *factors)
    return (data,)


def with_positions(params: Reduce, data: Spec, ids: Spec, sources: Spec | None, *_: Any) -> Reduce:
    """The derivative of a maximum or a minimum goes through the rows at which it was found."""
    if params.op in ("max", "min") and params.index_dtype is None:
        return params._replace(index_dtype=counter_dtype(num_rows_of(data, sources)))
    return params


def _primitive(
    name: str, infer: Callable[..., tuple[Spec, ...]], *batch_axes: int | None, **rest: Any
) -> Primitive:
    return Primitive(f"segment_{name}", infer, batch_axes, output_batch_axis=1, **rest)


def is_linear(params: Any) -> bool:
    return params.op in ("sum", "mean", "center", "softmax_jvp")


REDUCE = _primitive(
    "reduce", infer_reduce, 1, None, None, 1, params_for_grad=with_positions, is_linear=is_linear
)
BROADCAST = _primitive("spread", of_spread, 1, None, 1, 1)
TAKE = _primitive("pick", of_pick, 1, None, 1)
DOT = _primitive("dot", of_dot, 1, None, 1, None)
DIVIDE = _primitive("divide", of_divide, 1, 1)
EXCLUSIVE_PRODUCT = _primitive("cofactors", of_cofactors, 1, None, 1, 1, 1)
