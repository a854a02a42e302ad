"""The public functions that sort, rank and select inside each segment."""

import numbers
from collections.abc import Collection, Sequence
from typing import Any, cast, get_args

from shoal._core.arrays import Array, Arrays, Spec, ValuesAndIndices
from shoal._core.dtypes import FLOAT64, parse_index_dtype, scalar_bits
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.options import as_bool
from shoal._core.sizes import as_size
from shoal._interop.base import Framework
from shoal._interop.tracing.placeholder import framework_of
from shoal._ops.docstrings import inherit_docs
from shoal._ops.grouping.api import Groups
from shoal._ops.grouping.axes import Axis, along_axis
from shoal._ops.grouping.op import Order
from shoal._ops.grouping.operands import ids_or_offsets
from shoal._ops.missing import fill_bits, skips
from shoal._ops.public import public
from shoal._ops.scan.api import segment_cumsum
from shoal._ops.segment.operands import parse_segments
from shoal._ops.segment_sort import op
from shoal._ops.segment_sort.quantiles import METHODS

_Segments = tuple[Framework, Order, int, Arrays, Spec]


def _sort(segments: _Segments, descending: bool, index_dtype: Any, values: bool) -> Arrays:
    framework, order, num_segments, inputs, data = segments
    index = parse_index_dtype(index_dtype, framework.index_dtype, data.shape[0] - 1)
    params = op.SegmentSort(order, num_segments, as_bool(descending, "descending"), index, values)
    return framework.apply(op.SEGMENT_SORT, params, inputs, True)


@public
@along_axis("rows")
@inherit_docs(segment_cumsum)
def segment_sort(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    axis: Axis = 0,
    descending: bool = False,
    index_dtype: Any = None,
) -> ValuesAndIndices:
    """Sort each column by segment and then by value, and return the values and their rows.

    The order is that of `sort`: it is stable, -0.0 equals 0.0, and NaN is greater than infinity.
    With `offsets`, each segment stays in its place, and so does a skipped row. With ids, the
    segments come in ascending order, and the skipped rows follow them in their original order.

    Parameters
    ----------
    descending : bool, default False
        Whether to put the largest value of each segment first.
    index_dtype : {"int64", "int32"}, optional
        The dtype of `indices`. The default is int64, or int32 in JAX without x64.

    Returns
    -------
    values : array, shape [N, ...]
        The sorted values. They keep their bits, and are differentiable.
    indices : array, shape [N, ...]
        The row of `data` that each value came from.

    Raises
    ------
    InvalidProblemError
        If shapes disagree, a value is out of range, or `num_segments` is omitted under tracing.
    UnsupportedError
        If a dtype is not supported, or an argument has the wrong type.

    See Also
    --------
    segment_argsort, segment_topk, segment_rank

    Examples
    --------
    >>> values, indices = shoal.segment_sort(np.float32([5, 9, 2, 7]), [0, 1, 0, 1])
    >>> values, indices
    (array([2., 5., 7., 9.], dtype=float32), array([2, 0, 3, 1]))
    """
    segments = parse_segments(data, ids_or_offsets(segment_ids, offsets), num_segments)
    return ValuesAndIndices(*_sort(segments, descending, index_dtype, values=True))


@public
@along_axis("rows")
@inherit_docs(segment_sort)
def segment_argsort(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    axis: Axis = 0,
    descending: bool = False,
    index_dtype: Any = None,
) -> Array:
    """Return the rows that sort each column by segment and then by value.

    Returns
    -------
    array, shape [N, ...]
        The `indices` of `segment_sort`. Each column is a permutation of the rows.

    Examples
    --------
    >>> shoal.segment_argsort(np.float32([5, 9, 2, 7]), offsets=[0, 2, 4], descending=True)
    array([1, 0, 3, 2])
    """
    segments = parse_segments(data, ids_or_offsets(segment_ids, offsets), num_segments)
    return _sort(segments, descending, index_dtype, values=False)[0]


@public
@along_axis("places")
@inherit_docs(segment_sort)
def segment_topk(
    data: Array,
    k: int,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    axis: Axis = 0,
    largest: bool = True,
    fill_value: float | None = None,
    index_dtype: Any = None,
) -> ValuesAndIndices:
    """Return the `k` largest or smallest values in each column of each segment, in sorted order.

    They are the first `k` of `segment_sort`. So a tie goes to the lowest row, and NaN counts as the
    largest value.

    Parameters
    ----------
    k : int
        The number of places for each segment. It may be 0, or more than a segment has rows.
    largest : bool, default True
        Whether to return the largest values or the smallest.
    fill_value : scalar, optional
        The value of a place that its segment cannot fill, by default 0. The dtype of `data` must
        hold it.

    Returns
    -------
    values : array, shape [S, k, ...]
        The selected values, which are differentiable.
    indices : array, shape [S, k, ...]
        The row of `data` that each value came from, or N for a place that is not filled.

    Examples
    --------
    >>> values, indices = shoal.segment_topk(np.float32([5, 9, 2, 7]), 2, [0, 0, 0, 1])
    >>> values
    array([[9., 5.],
           [7., 0.]], dtype=float32)
    >>> indices
    array([[1, 0],
           [3, 4]])
    """
    k, ids = as_size(k, "k"), ids_or_offsets(segment_ids, offsets)
    framework, order, num_segments, inputs, spec = parse_segments(data, ids, num_segments)
    index = parse_index_dtype(index_dtype, framework.index_dtype, spec.shape[0])
    fill = fill_bits(fill_value, False, spec.dtype)
    params = op.SegmentTopK(order, num_segments, as_bool(largest, "largest"), index, k, fill)
    return ValuesAndIndices(*framework.apply(op.SEGMENT_TOPK, params, inputs, True))


@public
@along_axis("rows")
@inherit_docs(segment_sort)
def segment_rank(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    axis: Axis = 0,
    method: op.RankMethod = "ordinal",
    descending: bool = False,
) -> Array:
    """Return the rank of each value in its column of its segment, counted from 0.

    The order is that of `segment_sort`, so all NaNs tie. A skipped row gets N, which is greater
    than any rank.

    Parameters
    ----------
    method : {"ordinal", "min", "max", "dense", "average"}, default "ordinal"
        How to rank equal values, as in `scipy.stats.rankdata`. "ordinal" ranks them in the order of
        their rows. They all get the least of those ranks with "min", the greatest with "max", and
        the mean with "average". "dense" counts the distinct values that come earlier.
    descending : bool, default False
        Whether the largest value gets the rank 0.

    Returns
    -------
    array, shape [N, ...]
        The ranks, as int64, or as float64 for "average". JAX without x64 has 32 bits for both.

    Examples
    --------
    >>> shoal.segment_rank(np.float32([5, 2, 5, 7]), [0, 0, 0, 1])
    array([1, 0, 2, 0])
    >>> shoal.segment_rank(np.float32([5, 2, 5, 7]), [0, 0, 0, 1], method="average")
    array([1.5, 0. , 1.5, 0. ])
    """
    _check_method(method, get_args(op.RankMethod))
    ids = ids_or_offsets(segment_ids, offsets)
    framework, order, num_segments, inputs, spec = parse_segments(data, ids, num_segments)
    index = parse_index_dtype(None, framework.index_dtype, spec.shape[0])
    dtype = FLOAT64 if method == "average" else index
    params = op.SegmentRank(order, num_segments, as_bool(descending, "descending"), dtype, method)
    return framework.to_supported_dtype(framework.apply(op.SEGMENT_RANK, params, inputs, True)[0])


@public
@along_axis("quantiles")
@inherit_docs(segment_sort)
def segment_quantile(
    data: Array,
    q: float | Sequence[float],
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    axis: Axis = 0,
    method: str = "linear",
    skip_nan: bool = False,
    fill_value: float | None = None,
) -> Array:
    """Return one or several quantiles of each column of each segment, as `numpy.quantile` does.

    NaN propagates, unless it is skipped. A quantile between an infinity and another value is that
    infinity, or NaN between -inf and inf. The gradient goes to the one or two values that a
    quantile is made of, which `segment_sort` decides among ties.

    Parameters
    ----------
    q : float, or sequence of floats
        The quantiles, each from 0 to 1. An array must be on the CPU, and cannot be traced.
    method : str, default "linear"
        Any `method` of `numpy.quantile`, such as "lower", "higher", "nearest" or "midpoint".
    skip_nan : bool, default False
        Whether to leave out NaN, column by column, as `numpy.nanquantile` does.
    fill_value : scalar, optional
        The result for an empty segment, and with `skip_nan` for a column of one that is all NaN.
        The default is 0, or with `skip_nan` NaN if the result is a float. The result's dtype must
        hold it.

    Returns
    -------
    array, shape [S, ...] or [len(q), S, ...]
        The quantiles. Floats keep their dtype. Integers and bools become float64, unless the method
        always returns one of the values.

    Examples
    --------
    >>> shoal.segment_quantile(np.float32([1, 2, 4, 7]), [0.25, 1], [0, 0, 0, 1])
    array([[1.5, 7. ],
           [4. , 7. ]], dtype=float32)
    """
    _check_method(method, METHODS)
    words, is_scalar = _parse_q(q)
    segments = parse_segments(data, ids_or_offsets(segment_ids, offsets), num_segments)
    return _quantile(segments, words, is_scalar, method, skip_nan, fill_value)


@public
@along_axis("segments")
@inherit_docs(segment_quantile)
def segment_median(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    axis: Axis = 0,
    skip_nan: bool = False,
    fill_value: float | None = None,
) -> Array:
    """Return the median of each column of each segment, as `numpy.median` does.

    NaN propagates, unless it is skipped. An even number of values has the mean of the middle two as
    its median. For the lower, as in `torch.median`, use `segment_quantile` with `method="lower"`.

    Returns
    -------
    array, shape [S, ...]
        The medians. Floats keep their dtype, and integers and bools become float64.

    Examples
    --------
    >>> shoal.segment_median(np.float32([1, 2, 4, 7, 8]), [0, 0, 0, 1, 1])
    array([2. , 7.5], dtype=float32)
    >>> shoal.segment_median([1, np.nan, 4, np.nan], [0, 0, 0, 1], skip_nan=True)
    array([2.5, nan])
    """
    segments = parse_segments(data, ids_or_offsets(segment_ids, offsets), num_segments)
    return _quantile(segments, *_parse_q(0.5), "linear", skip_nan, fill_value)


def _quantile(
    segments: _Segments,
    q: tuple[int, ...],
    is_scalar: bool,
    method: str,
    skip_nan: bool,
    fill_value: float | None,
) -> Array:
    framework, order, num_segments, inputs, data = segments
    widens = METHODS[method].interpolates and not data.dtype.is_float
    dtype = FLOAT64 if widens else data.dtype
    skipping, fill = skips(skip_nan, data.dtype), fill_bits(fill_value, skip_nan, dtype)
    params = op.SegmentQuantile(
        order, num_segments, q, is_scalar, method, dtype, fill, skip_nan=skipping
    )
    result = framework.apply(op.SEGMENT_QUANTILE, params, inputs, True)[0]
    return framework.to_supported_dtype(result) if widens else result


def _check_method(method: Any, known: Collection[str]) -> None:
    if not (isinstance(method, str) and method in known):
        choices = ", ".join(map(repr, known))
        raise InvalidProblemError(f"method is {method!r}; it must be one of {choices}")


def _parse_q(q: Any) -> tuple[tuple[int, ...], bool]:
    """Return the bits of each quantile, and whether `q` is a single number."""
    if framework := framework_of(q):
        if not framework.is_host_constant(q):
            raise UnsupportedError(
                "q is an array that needs a gradient, is being traced or is on a GPU; "
                "pass a number or a list of numbers"
            )
        q = q.tolist()
    is_scalar = not isinstance(q, (list, tuple, range))
    values = [q] if is_scalar else q
    for value in values:
        if not isinstance(value, numbers.Real):
            raise UnsupportedError(
                f"q holds {value!r}; it must be a real number, or a flat sequence of them"
            )
        if not 0 <= cast(float, value) <= 1:
            raise InvalidProblemError(f"q holds {value}; a quantile must be from 0 to 1")
    return tuple(scalar_bits(value, FLOAT64, "q") for value in values), is_scalar
