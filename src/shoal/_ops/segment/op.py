"""The segment reduction, and the primitives that its derivatives are written in.

They take N rows `[N, ...]` or one row per segment `[S, ...]`, and `ids` in one of the forms that
`grouping/op.py` describes. The trailing axes count as one axis, whose size is the width.

Two optional operands are fused into the load of a row:

- `row_indices`, the gather indices, make row `i` a copy of `data[row_indices[i]]`. They have the
  form of unsorted or grouped ids. An index outside `data` skips its row.
- `weights` have the shape of the rows without some trailing axes. Each weight multiplies one head:
  the consecutive columns that those axes span. Float weights have the dtype of `data` or a wider
  one. Integer weights have the dtype of `data` or of the output. Products use `working_dtype`.

With `skip_nan`, an element of `data` is *missing* if it is NaN, and is left out of its own column.
The test comes before the weighting, so the NaN weight of a valid element still propagates.
On the CPU the data may also be int64, whose least value, NumPy's NaT, is then the missing one.
"""

import dataclasses
from math import prod
from typing import Any, Literal, NamedTuple

from shoal._core.arrays import Spec
from shoal._core.dtypes import DTYPES, DType, counter_dtype, opmath_dtype
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.primitive import Primitive
from shoal._core.sizes import SIZE_LIMIT, check_rank
from shoal._core.symbolic import exceeds, expect_true, same_shape
from shoal._ops.grouping.op import Order

Op = Literal["sum", "mean", "max", "min", "prod", "count"]
IDENTITIES = {"sum": 0, "prod": 1}  # Other reductions have no natural result for an empty segment.
MAX_ITEM_SEGMENTS = 64  # The kernels of `REDUCE_ITEMS` keep them all in fast memory.


class Reduce(NamedTuple):
    """Reduces each segment: `(data, ids, row_indices, weights)` to `(output,)`.

    The output has `dtype`, or else the dtype of `data`. For float data it is a float at least as
    wide. For integers and bool it is any integer dtype, in which the arithmetic wraps, but their
    maximum or minimum keeps their dtype or has 64 bits. An empty segment gets the bits `fill`. A
    mean divides by the number of rows, with or without weights.

    Two more pairs of dtypes convert each element as it is loaded, and take no `index_dtype`:

    - A sum or a mean of integers or bool may be float32 or float64. Weights then have that dtype.
    - A maximum or a minimum of any data may be bool. It reduces `data != 0`, and takes no weights.

    With `skip_nan`, each column of a segment is reduced as if it had only its valid elements. So a
    mean divides by their number, and a column that has none is empty: it gets `fill`, even in a sum
    or a product, and the position N.

    "count" needs `skip_nan`, a `dtype` and a `fill` of 0. It is the sum in which each valid element
    is 1. That is their number, in int32 or int64, or with `weights` the sum of their weights, in
    float32 or float64. That dtype is at least as wide as the weights.

    With an `index_dtype` there is a second output, `positions`. It holds the first row at which
    each maximum or minimum occurs, and N for an empty segment.

    A product of floats never overflows or underflows on the way. With an `index_dtype`, which must
    be int64, it is returned as `output * 2**positions`. Each finite magnitude in `output` is then 0
    or from 0.5 to 2.
    """

    op: Op
    order: Order
    num_segments: int
    fill: int
    index_dtype: DType | None = None
    dtype: DType | None = None
    skip_nan: bool = False


class Broadcast(NamedTuple):
    """Copies each segment's values to its rows: `(values, ids, positions, weights)` to `(rows,)`.

    This is the transpose of a reduction. A skipped row gets 0. At most one of these applies:

    - `mean` divides a value by the size of its segment.
    - `positions` sends a value only to the row that it names. The other rows get 0.
    - `weights`, which are floats, multiply each row. The product is rounded once.
    """

    order: Order
    num_rows: int
    mean: bool = False


class Take(NamedTuple):
    """`take_along_axis` on axis 0: `(data, ids, positions)` to `(output,)`, with 0 for position N.

    Only its derivative reads `ids`.
    """

    order: Order


class Dot(NamedTuple):
    """The VJP of a float sum for its weights: `(values, ids, data, row_indices)` to `(products,)`.

    `products` has the shape and the `dtype` of the weights, so it lacks the last `head_axes` axes.
    It holds the dot product of each head of each row with the same head of its segment's `values`,
    or 0 if the row is skipped. `order` is not "offsets".
    """

    order: Order
    head_axes: int
    dtype: DType


class Divide(NamedTuple):
    """Divides `(values, divisors)` and rounds to `dtype`. A divisor of 0 gives the bits `fill`.

    Both are float32 or both are float64. `divisors` may lack trailing axes, as weights do.
    """

    dtype: DType
    fill: int = 0


class ExclusiveProduct(NamedTuple):
    """The derivatives of a segment product: `(data, ids, scale, first, second)` to `(rows,)`.

    Each row gets the product of the other rows of its segment, or 0 if it is skipped. That product
    is differentiated along the tangents `first` and `second` `[N, ...]`, and multiplied by the
    segment's row of `scale` `[S, ...]`. All three are optional, but `second` needs `first`. No
    partial product overflows or underflows.
    """

    order: Order
    num_segments: int


def working_dtype(result: DType, weights: DType | None) -> DType:
    """Return the dtype, of at least 32 bits, in which rows are weighted and reduced."""
    if weights and result.is_float and weights.size > result.size:
        return opmath_dtype(weights)
    return opmath_dtype(result)


def width_of(spec: Spec) -> int:
    return prod(spec.shape[1:])


def num_rows_of(data: Spec, row_indices: Spec | None) -> int:
    """Return N, the number of rows that are reduced."""
    return row_indices.shape[-1] if row_indices else data.shape[0]


def check_data(data: Spec, op: str, name: str = "data") -> None:
    check_rank(data.shape, name)
    if op not in ("sum", "prod", "max", "min") and not data.dtype.is_float:
        raise UnsupportedError(f"{name} has type {data.dtype}; a {op} needs a floating-point type")


def check_same_dtype(data: Spec, op: str, name: str) -> None:
    """Check the data of a reduction whose output must have the same dtype."""
    check_data(data, op, name)
    if op in ("sum", "prod") and data.dtype.kind == "bool":
        raise UnsupportedError(
            f"{name} has type bool; a {op} needs numbers, so cast it to an integer"
        )


def check_segments(params: Any, data: Spec, ids: Spec, row_indices: Spec | None = None) -> None:
    """Check the length of `ids`, and the size of the output, against `params.num_segments`."""
    count, num_segments = ids.shape[-1], params.num_segments
    num_rows = num_rows_of(data, row_indices)
    if params.order == "offsets":
        if not expect_true(count == num_segments + 1):
            raise InvalidProblemError(
                f"offsets has {count} boundaries; {num_segments} segments need {num_segments + 1}"
            )
    elif not expect_true(count == num_rows):
        given = f"rows has {num_rows}" if row_indices else f"data has {num_rows} rows"
        raise InvalidProblemError(
            f"segment_ids has {count} ids, but {given}; it must have one id per row"
        )
    if exceeds(num_segments * Spec(data.shape[1:], data.dtype).nbytes, SIZE_LIMIT // 8):
        raise InvalidProblemError(
            f"num_segments is {num_segments}; no memory holds a result of shape "
            f"{(num_segments, *data.shape[1:])}"
        )


def check_dtypes_match(first: Spec, *others: Spec | None) -> None:
    """Refuse an operand of another dtype, which a kernel could read past its end."""
    for other in others:
        if other and other.dtype is not first.dtype:
            raise UnsupportedError(f"operands have the types {first.dtype} and {other.dtype}")


def infer_reduce(
    params: Reduce, data: Spec, ids: Spec, row_indices: Spec | None, weights: Spec | None
) -> tuple[Spec, ...]:
    check_segments(params, data, ids, row_indices)
    rows = (num_rows_of(data, row_indices), *data.shape[1:])
    if weights and not same_shape(weights.shape, rows[: max(len(weights.shape), 1)]):
        shapes = " or ".join(str(rows[: rank + 1]) for rank in range(len(rows)))
        raise InvalidProblemError(f"weights has shape {weights.shape}; it must have shape {shapes}")
    shape = (params.num_segments, *data.shape[1:])
    dtypes = params.dtype or data.dtype, params.index_dtype
    return tuple(Spec(shape, dtype) for dtype in dtypes if dtype)


def _item(stack: Spec) -> Spec:
    return Spec(stack.shape[1:], stack.dtype)


def _infer_items(params: Reduce, data: Spec, ids: Spec) -> tuple[Spec, ...]:
    outputs = infer_reduce(params, _item(data), _item(ids), None, None)
    return tuple(Spec((data.shape[0], *each.shape), each.dtype) for each in outputs)


def _infer_broadcast(params: Broadcast, values: Spec, *_: Spec | None) -> tuple[Spec]:
    return (Spec((params.num_rows, *values.shape[1:]), values.dtype),)


def _infer_take(params: Take, data: Spec, ids: Spec, positions: Spec) -> tuple[Spec]:
    return (Spec(positions.shape, data.dtype),)


def _infer_dot(params: Dot, values: Spec, ids: Spec, data: Spec, _: Spec | None) -> tuple[Spec]:
    check_dtypes_match(values, data)
    heads = values.shape[1 : len(values.shape) - params.head_axes]
    return (Spec((ids.shape[-1], *heads), params.dtype),)


def _infer_divide(params: Divide, values: Spec, divisors: Spec) -> tuple[Spec]:
    check_dtypes_match(values, divisors)
    return (Spec(values.shape, params.dtype),)


def _infer_product(_: ExclusiveProduct, data: Spec, ids: Spec, *rest: Spec | None) -> tuple[Spec]:
    check_dtypes_match(data, *rest)
    return (data,)


def with_positions(params: Reduce, data: Spec, ids: Spec, *optional: Spec | None) -> Reduce:
    """Ask a maximum or a minimum for its `positions`, which its derivative needs."""
    is_logical = params.dtype is DTYPES["bool"]
    if params.op in ("max", "min") and params.index_dtype is None and not is_logical:
        return params._replace(index_dtype=counter_dtype(num_rows_of(data, optional[0])))
    return params


def is_linear(params: Any) -> bool:
    return params.op in ("sum", "mean")


# A `vmap` axis becomes axis 1 of each operand that has columns, and so only widens the rows.
REDUCE = Primitive(
    "segment_reduce",
    infer_reduce,
    (1, None, None, 1),
    1,
    params_for_grad=with_positions,
    is_linear=lambda params: is_linear(params) and not (params.skip_nan or params.fill),
)
# The same reduction, with a sparse gradient for `data`. The copy shares the table of selectors.
SPARSE_REDUCE = dataclasses.replace(REDUCE, name="segment_reduce_sparse_grad")
BROADCAST = Primitive("segment_broadcast", _infer_broadcast, (1, None, 1, 1), 1)
TAKE = Primitive("segment_take", _infer_take, (1, None, 1), 1)
DOT = Primitive("segment_dot", _infer_dot, (1, None, 1, None), 1)
DIVIDE = Primitive("segment_divide", _infer_divide, (1, 1), 1)
EXCLUSIVE_PRODUCT = Primitive("segment_exclusive_product", _infer_product, (1, None, 1, 1, 1), 1)

# A `Reduce` of each item of a batch, from data `[B, N, ...]` and ids `[B, N]` in any order. It is a
# sum, mean, maximum or minimum of floats, has no other option than `fill` and `index_dtype`, and
# has at most `MAX_ITEM_SEGMENTS` segments. One thread reduces all the rows of an item, in order.
REDUCE_ITEMS = Primitive(
    "segment_reduce_items",
    _infer_items,
    (2, None),
    2,
    params_for_grad=lambda params, data, ids: with_positions(params, _item(data), ids, None),
    is_linear=REDUCE.is_linear,
)
