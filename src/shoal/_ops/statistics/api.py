"""The softmax, logsumexp and variance of segments, as users call them."""

from typing import Any

from shoal._core.arrays import Array
from shoal._core.dtypes import scalar_bits
from shoal._core.sizes import as_size
from shoal._ops.grouping.api import Groups
from shoal._ops.grouping.operands import IdsArgument, ids_or_offsets, presort
from shoal._ops.public import public
from shoal._ops.segment.operands import parse_operands
from shoal._ops.statistics.op import NORMALIZE, STATISTIC, Normalize, Statistic


def _statistic(
    op: Any,
    data: Array,
    membership: IdsArgument,
    num_segments: int | None,
    deterministic: bool | None = True,
    fill_value: float = 0,
    correction: int = 0,
) -> Array:
    framework, order, segments, (data, ids, *_), (spec, *_) = parse_operands(
        op, data, membership, num_segments, None, None
    )
    deterministic = framework.deterministic(deterministic)
    fill = scalar_bits(fill_value, spec.dtype, "fill_value")
    correction = as_size(correction, "correction")
    params: Normalize | Statistic = Statistic(op, order, segments, fill, correction)
    primitive, inputs = STATISTIC, tuple[Array, ...]((data, ids))
    if op in ("softmax", "log_softmax"):
        primitive, params, inputs = NORMALIZE, Normalize(op, order, segments), (data, ids, None)
    params, inputs, _ = presort(framework, primitive, params, inputs, deterministic)
    return framework.apply(primitive, params, inputs, deterministic)[0]


@public
def segment_softmax(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
) -> Array:
    """The softmax of each column of each segment, in the shape of `data`, which is of floats.

    -inf gives 0, even if the whole segment is -inf, and so does a row that is skipped. Rows of inf
    share their segment equally, and a NaN spreads to all of it. See `segment_sum`.

    Example:
        >>> shoal.segment_softmax(np.float32([7, 7, 7]), [0, 0, 2], 3)
        array([0.5, 0.5, 1. ], dtype=float32)
    """
    return _statistic("softmax", data, ids_or_offsets(segment_ids, offsets), num_segments)


@public
def segment_log_softmax(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
) -> Array:
    """The logarithm of `segment_softmax`, computed directly. A row that is skipped gets 0.

    Example:
        >>> shoal.segment_log_softmax(np.float32([0, 0, 0]), [0, 0, 2], 3).round(2)
        array([-0.69, -0.69,  0.  ], dtype=float32)
    """
    return _statistic("log_softmax", data, ids_or_offsets(segment_ids, offsets), num_segments)


@public
def segment_logsumexp(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    fill_value: float = 0,
) -> Array:
    """The logarithm of the sum of the exponentials of each segment. See `segment_sum`.

    Args:
        fill_value: What an empty segment gives.

    Example:
        >>> shoal.segment_logsumexp(np.float32([0, 0, 0]), [0, 0, 2], 3).round(2)
        array([0.69, 0.  , 0.  ], dtype=float32)
    """
    return _statistic(
        "logsumexp", data, ids_or_offsets(segment_ids, offsets), num_segments, fill_value=fill_value
    )


@public
def segment_var(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    correction: int = 0,
) -> Array:
    """The variance of each segment, accurate however far its mean is from 0. See `segment_sum`.

    Args:
        correction: The squared deviations are divided by the number of rows less this: 1 gives the
            unbiased estimate. A segment with no more rows than this gives 0.

    Example:
        >>> shoal.segment_var(np.float32([1, 2, 4]), [0, 0, 2], 3)
        array([0.25, 0.  , 0.  ], dtype=float32)
    """
    return _statistic(
        "var", data, ids_or_offsets(segment_ids, offsets), num_segments, correction=correction
    )


@public
def segment_std(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    correction: int = 0,
) -> Array:
    """The square root of `segment_var`. Where it is 0, so is its gradient.

    Example:
        >>> shoal.segment_std(np.float32([1, 2, 4]), [0, 0, 2], 3)
        array([0.5, 0. , 0. ], dtype=float32)
    """
    return _statistic(
        "std", data, ids_or_offsets(segment_ids, offsets), num_segments, correction=correction
    )


@public
def unsorted_segment_softmax(
    data: Array,
    segment_ids: Array | Groups,
    num_segments: int | None = None,
    *,
    deterministic: bool | None = None,
) -> Array:
    """`segment_softmax`, tuned for ids that are not sorted. See `unsorted_segment_sum`.

    Example:
        >>> shoal.unsorted_segment_softmax(np.float32([7, 7, 7]), [2, 0, 2], 3)
        array([0.5, 1. , 0.5], dtype=float32)
    """
    return _statistic("softmax", data, ("unsorted", segment_ids), num_segments, deterministic)


@public
def unsorted_segment_log_softmax(
    data: Array,
    segment_ids: Array | Groups,
    num_segments: int | None = None,
    *,
    deterministic: bool | None = None,
) -> Array:
    """`segment_log_softmax`, tuned for ids that are not sorted. See `unsorted_segment_sum`.

    Example:
        >>> shoal.unsorted_segment_log_softmax(np.float32([0, 0, 0]), [2, 0, 2], 3).round(2)
        array([-0.69,  0.  , -0.69], dtype=float32)
    """
    return _statistic("log_softmax", data, ("unsorted", segment_ids), num_segments, deterministic)


@public
def unsorted_segment_logsumexp(
    data: Array,
    segment_ids: Array | Groups,
    num_segments: int | None = None,
    *,
    deterministic: bool | None = None,
    fill_value: float = 0,
) -> Array:
    """`segment_logsumexp`, tuned for ids that are not sorted. See `unsorted_segment_sum`.

    Example:
        >>> shoal.unsorted_segment_logsumexp(np.float32([0, 0, 0]), [2, 0, 2], 3).round(2)
        array([0.  , 0.  , 0.69], dtype=float32)
    """
    return _statistic(
        "logsumexp",
        data,
        ("unsorted", segment_ids),
        num_segments,
        deterministic,
        fill_value=fill_value,
    )


@public
def unsorted_segment_var(
    data: Array,
    segment_ids: Array | Groups,
    num_segments: int | None = None,
    *,
    deterministic: bool | None = None,
    correction: int = 0,
) -> Array:
    """`segment_var`, tuned for ids that are not sorted. See `unsorted_segment_sum`.

    Example:
        >>> shoal.unsorted_segment_var(np.float32([1, 2, 4]), [2, 0, 2], 3)
        array([0.  , 0.  , 2.25], dtype=float32)
    """
    return _statistic(
        "var", data, ("unsorted", segment_ids), num_segments, deterministic, correction=correction
    )


@public
def unsorted_segment_std(
    data: Array,
    segment_ids: Array | Groups,
    num_segments: int | None = None,
    *,
    deterministic: bool | None = None,
    correction: int = 0,
) -> Array:
    """`segment_std`, tuned for ids that are not sorted. See `unsorted_segment_sum`.

    Example:
        >>> shoal.unsorted_segment_std(np.float32([1, 2, 4]), [2, 0, 2], 3)
        array([0. , 0. , 1.5], dtype=float32)
    """
    return _statistic(
        "std", data, ("unsorted", segment_ids), num_segments, deterministic, correction=correction
    )
