"""The primitives that order each segment, and the two that their derivatives are written in.

They take `data` of shape `[N, ...]`, and `ids` in one of the forms that `grouping/op.py` describes.
"sorted" and "unsorted" mean the same here. Each column of each segment is ordered as `Sort` orders
a slice, with ties in the order of their rows. An index is a row of `data`.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from shoal._core.arrays import Array, Spec
from shoal._core.derivative import Derivative, LinearMap, zero_derivative
from shoal._core.dtypes import DType, counter_dtype, opmath_dtype
from shoal._core.primitive import Call, Primitive
from shoal._core.sizes import check_result_size
from shoal._ops.grouping.op import Order
from shoal._ops.segment.op import check_segments

RankMethod = Literal["ordinal", "min", "max", "dense", "average"]


class SegmentSort(NamedTuple):
    """`(data, ids) -> (values, indices)`, both with the shape of `data`.

    With offsets, each segment keeps its place, and so does each skipped row. With ids, the segments
    come in ascending order, followed by the skipped rows in their original order.
    """

    order: Order
    num_segments: int
    descending: bool
    index_dtype: DType
    values: bool = True  # if not, the only output is `indices`


class SegmentTopK(NamedTuple):
    """`(data, ids) -> (values, indices)`, both `[S, k, ...]`: the start of each sorted segment.

    A place past the end of its segment gets the bits `fill`, and the index N.
    """

    order: Order
    num_segments: int
    descending: bool
    index_dtype: DType
    k: int
    fill: int


class SegmentRank(NamedTuple):
    """`(data, ids) -> (ranks,)`, with the shape of `data`. Ranks count from 0.

    A skipped row gets N. `dtype` is float64 for "average", and otherwise int32 or int64.
    """

    order: Order
    num_segments: int
    descending: bool
    dtype: DType
    method: RankMethod


class SegmentQuantile(NamedTuple):
    """`(data, ids) -> (quantiles,)`, of shape `[Q, S, ...]`, or `[S, ...]` if `is_scalar`.

    `quantiles.py` defines the result. An empty segment gets the bits `fill`, and a column of a
    segment that holds NaN gets NaN. With `skip_nan`, only the valid values count, and a column that
    has none gets `fill`. `dtype` is that of the data, or float64 for integers.

    With an `index_dtype`, three more outputs of the same shape follow: the indices of the `lower`
    and the `upper` element, and the `weights` of the upper, in `opmath_dtype(dtype)`. They are N, N
    and 0 where the result is `fill` or is NaN because of a missing value.
    """

    order: Order
    num_segments: int
    q: tuple[int, ...]  # the bits of each float64
    is_scalar: bool
    method: str
    dtype: DType
    fill: int
    index_dtype: DType | None = None
    skip_nan: bool = False


class TakeElements(NamedTuple):
    """`(data, indices, upper, weights) -> (taken,)`: `take_along_axis` on axis 0 of `data`.

    `indices` and `taken` have one or two leading axes, and then the columns of `data`. An index
    that is out of range takes the bits `fill`. `upper` and `weights` are optional, and have the
    shape of `indices`. With them the result is `(1 - weights) * data[indices] + weights *
    data[upper]`, without a term whose factor is 0 or whose index is out of range.
    """

    fill: int = 0


class PutElements(NamedTuple):
    """`(taken, indices, upper, weights) -> (data,)`: the adjoint of `TakeElements`.

    The indices in a column are distinct. With `weights`, they may repeat within the entries that
    differ only on the first of two leading axes, and between an entry's `indices` and its `upper`.
    Those terms are added in order.
    """

    num_rows: int
    leading_axes: int
    is_permutation: bool = False  # if so, the output need not be cleared first


def has_row_results(params: Any) -> bool:
    """Return whether a primitive has a result for each row, and not for each segment."""
    return isinstance(params, SegmentSort | SegmentRank)


def _infer_sort(params: SegmentSort, data: Spec, ids: Spec) -> tuple[Spec, ...]:
    check_segments(params, data, ids)
    indices = Spec(data.shape, params.index_dtype)
    return (data, indices) if params.values else (indices,)


def _infer_selected(params: SegmentTopK | SegmentQuantile, data: Spec, ids: Spec) -> Spec:
    """Return the spec of one value for each slice, if any memory holds that."""
    check_segments(params, data, ids)
    selected = Spec((params.num_segments, *data.shape[1:]), data.dtype)
    check_result_size(selected, "num_segments", params.num_segments)
    return selected


def _infer_topk(params: SegmentTopK, data: Spec, ids: Spec) -> tuple[Spec, ...]:
    num_segments, *columns = _infer_selected(params, data, ids).shape
    shape = num_segments, params.k, *columns
    indices = Spec(shape, params.index_dtype)
    check_result_size(indices, "k", params.k)
    return Spec(shape, data.dtype), indices


def _infer_rank(params: SegmentRank, data: Spec, ids: Spec) -> tuple[Spec]:
    check_segments(params, data, ids)
    return (Spec(data.shape, params.dtype),)


def _infer_quantile(params: SegmentQuantile, data: Spec, ids: Spec) -> tuple[Spec, ...]:
    leading = () if params.is_scalar else (len(params.q),)
    shape, index = (*leading, *_infer_selected(params, data, ids).shape), params.index_dtype
    check_result_size(Spec(shape, params.dtype), "len(q)", len(params.q))
    residuals = (index, index, opmath_dtype(params.dtype)) if index else ()
    return tuple(Spec(shape, dtype) for dtype in (params.dtype, *residuals))


def _infer_take(params: TakeElements, data: Spec, indices: Spec, *_: Spec | None) -> tuple[Spec]:
    return (Spec(indices.shape, data.dtype),)


def _infer_put(params: PutElements, taken: Spec, *_: Spec | None) -> tuple[Spec]:
    return (Spec((params.num_rows, *taken.shape[params.leading_axes :]), taken.dtype),)


def _with_residuals(params: SegmentQuantile, data: Spec, ids: Spec) -> SegmentQuantile:
    return params._replace(index_dtype=counter_dtype(data.shape[0]))


def _ordering(name: str, infer: Any, **rules: Any) -> Primitive:
    """Return a primitive of `(data, ids)`. A `vmap` axis only adds columns."""
    return Primitive(name, infer, (-1, None), -1, is_linear=lambda params: False, **rules)


SEGMENT_SORT = _ordering("segment_sort", _infer_sort)
SEGMENT_TOPK = _ordering("segment_topk", _infer_topk)
SEGMENT_RANK = _ordering("segment_rank", _infer_rank, derivative=zero_derivative)
SEGMENT_QUANTILE = _ordering("segment_quantile", _infer_quantile, params_for_grad=_with_residuals)
TAKE_ELEMENTS = Primitive(
    "take_elements", _infer_take, (-1, -1, -1, -1), -1, is_linear=lambda params: params.fill == 0
)
PUT_ELEMENTS = Primitive("put_elements", _infer_put, (-1, -1, -1, -1), -1)


def _take_map(
    call: Call, put: PutElements, indices: Array, upper: Array = None, weights: Array = None
) -> LinearMap:
    return LinearMap(
        lambda tangent: call(TAKE_ELEMENTS, TakeElements(), tangent, indices, upper, weights)[0],
        lambda cotangent: call(PUT_ELEMENTS, put, cotangent, indices, upper, weights)[0],
    )


def _of_taking(data: Array, residuals: Sequence[Array], is_permutation: bool = False) -> Derivative:
    """Return the derivative of an output that is taken from `data`, at `residuals`."""
    put = PutElements(data.shape[0], residuals[0].ndim - data.ndim + 1, is_permutation)
    return Derivative(tuple(residuals), lambda call, *saved: {0: _take_map(call, put, *saved)})


@SEGMENT_SORT.define_derivative
def _sort(params: SegmentSort, inputs: Sequence[Array], outputs: Sequence[Array]) -> Derivative:
    return _of_taking(inputs[0], outputs[1:], True) if params.values else zero_derivative()


@SEGMENT_TOPK.define_derivative
@SEGMENT_QUANTILE.define_derivative
def _selection(params: Any, inputs: Sequence[Array], outputs: Sequence[Array]) -> Derivative:
    return _of_taking(inputs[0], outputs[1:])


@TAKE_ELEMENTS.define_derivative
def _take(params: TakeElements, inputs: Sequence[Array], outputs: Sequence[Array]) -> Derivative:
    return _of_taking(inputs[0], inputs[1:])


@PUT_ELEMENTS.define_derivative
def _put(put: PutElements, inputs: Sequence[Array], outputs: Sequence[Array]) -> Derivative:
    return Derivative(
        tuple(inputs[1:]), lambda call, *saved: {0: _take_map(call, put, *saved).transposed}
    )
