"""The public softmax, logsumexp and variance of segments."""

from typing import Any

from shoal._core.arrays import Array
from shoal._core.sizes import as_size
from shoal._ops.docstrings import inherit_docs
from shoal._ops.grouping.api import Groups
from shoal._ops.grouping.axes import Axis, along_axis
from shoal._ops.grouping.operands import IdsArgument, ids_or_offsets, presort
from shoal._ops.missing import fill_bits, skips
from shoal._ops.public import public
from shoal._ops.segment.api import segment_mean
from shoal._ops.segment.operands import parse_segments, statistic_dtype
from shoal._ops.statistics.op import NORMALIZE, STATISTIC, Normalize, Statistic


def _apply(
    op: Any,
    data: Array,
    segment_ids: IdsArgument,
    num_segments: int | None,
    deterministic: bool | None = True,
    *,
    skip_nan: Any,
    fill_value: Any = None,
    correction: int = 0,
) -> Array:
    framework, order, num_segments, (data, ids), spec = parse_segments(
        data, segment_ids, num_segments
    )
    result, skipping = statistic_dtype(framework, spec.dtype), skips(skip_nan, spec.dtype)
    dtype = None if result is spec.dtype else result
    deterministic = framework.deterministic(deterministic)
    if op in ("softmax", "log_softmax"):
        params: Any = Normalize(op, order, num_segments, dtype, skipping)
        primitive, inputs = NORMALIZE, [data, ids, None]
    else:
        fill = fill_bits(fill_value, skip_nan, result)
        params = Statistic(
            op, order, num_segments, fill, as_size(correction, "correction"), dtype, skipping
        )
        primitive, inputs = STATISTIC, [data, ids]
    params, arrays = presort(framework, primitive, params, tuple(inputs), deterministic)
    return framework.apply(primitive, params, arrays, deterministic)[0]


@public
@along_axis("rows")
@inherit_docs(segment_mean)
def segment_softmax(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    axis: Axis = 0,
    skip_nan: bool = False,
) -> Array:
    """Compute the softmax of each column of each segment.

    An element of -inf gets 0, even if its whole segment is -inf. Elements of inf share the
    probability equally, and a NaN makes its segment's whole column NaN.

    Parameters
    ----------
    skip_nan : bool, default False
        Leave each NaN in its place, and normalize the other elements. Its gradient is 0.

    Returns
    -------
    array, shape [N, ...]
        One value for each element of `data`. A skipped row gets 0.

    Examples
    --------
    >>> shoal.segment_softmax(np.float32([7, 7, 7]), [0, 0, 2], 3)
    array([0.5, 0.5, 1. ], dtype=float32)
    """
    return _apply(
        "softmax", data, ids_or_offsets(segment_ids, offsets), num_segments, skip_nan=skip_nan
    )


@public
@along_axis("rows")
@inherit_docs(segment_softmax)
def segment_log_softmax(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    axis: Axis = 0,
    skip_nan: bool = False,
) -> Array:
    """Compute the logarithm of `segment_softmax`, without forming the softmax.

    Examples
    --------
    >>> shoal.segment_log_softmax(np.float32([0, 0, 0]), [0, 0, 2], 3).round(2)
    array([-0.69, -0.69,  0.  ], dtype=float32)
    """
    return _apply(
        "log_softmax", data, ids_or_offsets(segment_ids, offsets), num_segments, skip_nan=skip_nan
    )


@public
@along_axis("segments")
@inherit_docs(segment_mean)
def segment_logsumexp(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    axis: Axis = 0,
    skip_nan: bool = False,
    fill_value: float | None = None,
) -> Array:
    """Compute `log(sum(exp(x)))` for each column of each segment, without overflow.

    Examples
    --------
    >>> shoal.segment_logsumexp(np.float32([0, 0, 0]), [0, 0, 2], 3).round(2)
    array([0.69, 0.  , 0.  ], dtype=float32)
    """
    ids = ids_or_offsets(segment_ids, offsets)
    return _apply("logsumexp", data, ids, num_segments, skip_nan=skip_nan, fill_value=fill_value)


@public
@along_axis("segments")
@inherit_docs(segment_mean)
def segment_var(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    axis: Axis = 0,
    correction: int = 0,
    skip_nan: bool = False,
    fill_value: float | None = None,
) -> Array:
    """Compute the variance of each column of each segment, accurately for any mean.

    An infinity, or a NaN that is not skipped, makes its segment's variance NaN.

    Parameters
    ----------
    correction : int, default 0
        The divisor is the number of elements minus this, so 1 gives the unbiased estimate. It must
        not be negative. A column with no more elements than this gets `fill_value`.

    Examples
    --------
    >>> shoal.segment_var(np.float32([1, 2, 4]), [0, 0, 2], 3)
    array([0.25, 0.  , 0.  ], dtype=float32)
    """
    ids = ids_or_offsets(segment_ids, offsets)
    return _apply(
        "var",
        data,
        ids,
        num_segments,
        correction=correction,
        skip_nan=skip_nan,
        fill_value=fill_value,
    )


@public
@along_axis("segments")
@inherit_docs(segment_var)
def segment_std(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    axis: Axis = 0,
    correction: int = 0,
    skip_nan: bool = False,
    fill_value: float | None = None,
) -> Array:
    """Compute the square root of `segment_var`. Where it is 0, so is its gradient.

    Examples
    --------
    >>> shoal.segment_std(np.float32([1, 2, 4]), [0, 0, 2], 3)
    array([0.5, 0. , 0. ], dtype=float32)
    """
    ids = ids_or_offsets(segment_ids, offsets)
    return _apply(
        "std",
        data,
        ids,
        num_segments,
        correction=correction,
        skip_nan=skip_nan,
        fill_value=fill_value,
    )


@public
@along_axis("rows")
@inherit_docs(segment_softmax)
def unsorted_segment_softmax(
    data: Array,
    segment_ids: Array | Groups,
    num_segments: int | None = None,
    *,
    axis: Axis = 0,
    deterministic: bool | None = None,
    skip_nan: bool = False,
) -> Array:
    """Compute `segment_softmax`, with kernels tuned for ids that are not sorted.

    Parameters
    ----------
    deterministic : bool, optional
        As in `unsorted_segment_sum`, but it affects only the gradient.

    Examples
    --------
    >>> shoal.unsorted_segment_softmax(np.float32([7, 7, 7]), [2, 0, 2], 3)
    array([0.5, 1. , 0.5], dtype=float32)
    """
    return _apply(
        "softmax", data, ("unsorted", segment_ids), num_segments, deterministic, skip_nan=skip_nan
    )


@public
@along_axis("rows")
@inherit_docs(segment_log_softmax, unsorted_segment_softmax)
def unsorted_segment_log_softmax(
    data: Array,
    segment_ids: Array | Groups,
    num_segments: int | None = None,
    *,
    axis: Axis = 0,
    deterministic: bool | None = None,
    skip_nan: bool = False,
) -> Array:
    """Compute `segment_log_softmax`, with kernels tuned for ids that are not sorted.

    Examples
    --------
    >>> shoal.unsorted_segment_log_softmax(np.float32([0, 0, 0]), [2, 0, 2], 3).round(2)
    array([-0.69,  0.  , -0.69], dtype=float32)
    """
    return _apply(
        "log_softmax",
        data,
        ("unsorted", segment_ids),
        num_segments,
        deterministic,
        skip_nan=skip_nan,
    )


@public
@along_axis("segments")
@inherit_docs(segment_logsumexp, unsorted_segment_softmax)
def unsorted_segment_logsumexp(
    data: Array,
    segment_ids: Array | Groups,
    num_segments: int | None = None,
    *,
    axis: Axis = 0,
    deterministic: bool | None = None,
    skip_nan: bool = False,
    fill_value: float | None = None,
) -> Array:
    """Compute `segment_logsumexp`, with kernels tuned for ids that are not sorted.

    Examples
    --------
    >>> shoal.unsorted_segment_logsumexp(np.float32([0, 0, 0]), [2, 0, 2], 3).round(2)
    array([0.  , 0.  , 0.69], dtype=float32)
    """
    ids: IdsArgument = "unsorted", segment_ids
    return _apply(
        "logsumexp",
        data,
        ids,
        num_segments,
        deterministic,
        skip_nan=skip_nan,
        fill_value=fill_value,
    )


@public
@along_axis("segments")
@inherit_docs(segment_var, unsorted_segment_softmax)
def unsorted_segment_var(
    data: Array,
    segment_ids: Array | Groups,
    num_segments: int | None = None,
    *,
    axis: Axis = 0,
    deterministic: bool | None = None,
    correction: int = 0,
    skip_nan: bool = False,
    fill_value: float | None = None,
) -> Array:
    """Compute `segment_var`, with kernels tuned for ids that are not sorted.

    Examples
    --------
    >>> shoal.unsorted_segment_var(np.float32([1, 2, 4]), [2, 0, 2], 3)
    array([0.  , 0.  , 2.25], dtype=float32)
    """
    ids: IdsArgument = "unsorted", segment_ids
    return _apply(
        "var",
        data,
        ids,
        num_segments,
        deterministic,
        correction=correction,
        skip_nan=skip_nan,
        fill_value=fill_value,
    )


@public
@along_axis("segments")
@inherit_docs(segment_std, unsorted_segment_softmax)
def unsorted_segment_std(
    data: Array,
    segment_ids: Array | Groups,
    num_segments: int | None = None,
    *,
    axis: Axis = 0,
    deterministic: bool | None = None,
    correction: int = 0,
    skip_nan: bool = False,
    fill_value: float | None = None,
) -> Array:
    """Compute `segment_std`, with kernels tuned for ids that are not sorted.

    Examples
    --------
    >>> shoal.unsorted_segment_std(np.float32([1, 2, 4]), [2, 0, 2], 3)
    array([0. , 0. , 1.5], dtype=float32)
    """
    ids: IdsArgument = "unsorted", segment_ids
    return _apply(
        "std",
        data,
        ids,
        num_segments,
        deterministic,
        correction=correction,
        skip_nan=skip_nan,
        fill_value=fill_value,
    )
