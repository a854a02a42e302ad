"""The segment reductions that users call."""

from typing import Any

from shoal._core.arrays import Array
from shoal._ops.grouping.api import Groups
from shoal._ops.grouping.operands import IdsArgument, ids_or_offsets
from shoal._ops.public import public
from shoal._ops.segment.reduce import Extremum, reduce


@public
def segment_sum(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    rows: Array | Groups = None,
    weights: Array = None,
    dtype: Any = None,
) -> Array:
    """Sum the rows of each segment. An empty segment gives 0, and every run gives the same bits.

    Args:
        data: The N rows, `[N, ...]`, or any number of them with `rows`.
        segment_ids: The segment of each row, `[N]`, or the `Groups` of that. A row whose id is
            negative, or `num_segments` or more, is skipped. Any order is right. Sorted ids are the
            fastest, and `unsorted_segment_sum` is faster for others.
        num_segments: S. If omitted it is the greatest id plus one, and reading that synchronises.
        offsets: In place of `segment_ids`, the S + 1 boundaries between segments, which must not
            decrease. Rows outside them are skipped.
        rows: Reduce `data[rows]` without building it. `[N]`, or the `Groups` of that, which spares
            the gradient a sort. An index outside `data` skips its row.
        weights: Multiply each row by its weight. `[N]`, or with further leading axes of a row, such
            as `[N, heads]`; trailing axes of one are ignored. They keep their precision, and
            have a gradient.
        dtype: The type of the result. By default floats keep their type, and integers and bools
            widen to 64 bits, as in `numpy.sum`.

    Returns:
        `[S, ...]`, of the same kind and on the same device as `data`.

    Example:
        >>> shoal.segment_sum(np.float32([1, 2, 4]), [0, 0, 2], 3)
        array([3., 0., 4.], dtype=float32)
        >>> shoal.segment_sum(np.float32([1, 2, 4]), offsets=[0, 1, 3])
        array([1., 6.], dtype=float32)
        >>> shoal.segment_sum(np.float32([1, 2, 4]), [0, 0], rows=[2, 0], weights=[10, 1])
        array([41.], dtype=float32)
    """
    ids = ids_or_offsets(segment_ids, offsets)
    return reduce("sum", data, ids, num_segments, rows, weights, dtype=dtype)


@public
def segment_mean(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    rows: Array | Groups = None,
    weights: Array = None,
) -> Array:
    """Average the floating-point rows of each segment; 0 if it is empty. See `segment_sum`.

    With `weights` it divides by their sum, and gives 0 where that is 0.

    Example:
        >>> shoal.segment_mean(np.float32([1, 2, 4]), [0, 0, 2], 3)
        array([1.5, 0. , 4. ], dtype=float32)
        >>> shoal.segment_mean(np.float32([10, 20]), [0, 0], weights=[1, 3])
        array([17.5], dtype=float32)
    """
    ids = ids_or_offsets(segment_ids, offsets)
    return reduce("mean", data, ids, num_segments, rows, weights)


@public
def segment_prod(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    rows: Array | Groups = None,
    weights: Array = None,
    dtype: Any = None,
) -> Array:
    """Multiply the rows of each segment; 1 if it is empty. See `segment_sum`.

    Example:
        >>> shoal.segment_prod(np.float32([1, 2, 4]), [0, 0, 2], 3)
        array([2., 1., 4.], dtype=float32)
    """
    ids = ids_or_offsets(segment_ids, offsets)
    return reduce("prod", data, ids, num_segments, rows, weights, dtype=dtype)


@public
def segment_max(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    rows: Array | Groups = None,
    weights: Array = None,
    fill_value: float = 0,
    return_indices: bool = False,
    index_dtype: Any = None,
) -> Array:
    """The greatest value of each column of each segment, or NaN if it holds one.

    The first occurrence wins a tie and takes the whole gradient. See `segment_sum` for the
    arguments that they share.

    Args:
        fill_value: What an empty segment gives.
        return_indices: Return the named tuple `(values, indices)`, with the row that each value
            came from, which is a position in `rows` if that is given. An empty segment reports N.
        index_dtype: The type of `indices`: "int64", the default, or "int32".

    Example:
        >>> shoal.segment_max(np.float32([1, 2, 4]), [0, 0, 2], 3)
        array([2., 0., 4.], dtype=float32)
        >>> shoal.segment_max(np.float32([1, 2, 4]), [0, 0, 2], 3, return_indices=True).indices
        array([1, 3, 2])
    """
    extremum = Extremum(fill_value, return_indices, index_dtype)
    ids = ids_or_offsets(segment_ids, offsets)
    return reduce("max", data, ids, num_segments, rows, weights, extremum=extremum)


@public
def segment_min(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    rows: Array | Groups = None,
    weights: Array = None,
    fill_value: float = 0,
    return_indices: bool = False,
    index_dtype: Any = None,
) -> Array:
    """The least value of each column of each segment, or NaN if it holds one. See `segment_max`.

    Example:
        >>> shoal.segment_min(np.float32([1, 2, 4]), [0, 0, 2], 3)
        array([1., 0., 4.], dtype=float32)
    """
    extremum = Extremum(fill_value, return_indices, index_dtype)
    ids = ids_or_offsets(segment_ids, offsets)
    return reduce("min", data, ids, num_segments, rows, weights, extremum=extremum)


@public
def unsorted_segment_sum(
    data: Array,
    segment_ids: Array | Groups,
    num_segments: int | None = None,
    *,
    rows: Array | Groups = None,
    weights: Array = None,
    deterministic: bool | None = None,
    dtype: Any = None,
) -> Array:
    """`segment_sum`, tuned for ids that are not sorted.

    Args:
        deterministic: True gives the same bits on every run, also in the gradient. None takes the
            fastest kernel, unless `shoal.options` or `torch.use_deterministic_algorithms` asks
            for determinism.

    Example:
        >>> shoal.unsorted_segment_sum(np.float32([1, 2, 4]), [2, 0, 2], 3)
        array([2., 0., 5.], dtype=float32)
    """
    ids: IdsArgument = "unsorted", segment_ids
    return reduce("sum", data, ids, num_segments, rows, weights, deterministic, dtype=dtype)


@public
def unsorted_segment_mean(
    data: Array,
    segment_ids: Array | Groups,
    num_segments: int | None = None,
    *,
    rows: Array | Groups = None,
    weights: Array = None,
    deterministic: bool | None = None,
) -> Array:
    """`segment_mean`, tuned for ids that are not sorted. See `unsorted_segment_sum`.

    Example:
        >>> shoal.unsorted_segment_mean(np.float32([1, 2, 4]), [2, 0, 2], 3)
        array([2. , 0. , 2.5], dtype=float32)
    """
    ids: IdsArgument = "unsorted", segment_ids
    return reduce("mean", data, ids, num_segments, rows, weights, deterministic)


@public
def unsorted_segment_prod(
    data: Array,
    segment_ids: Array | Groups,
    num_segments: int | None = None,
    *,
    rows: Array | Groups = None,
    weights: Array = None,
    deterministic: bool | None = None,
    dtype: Any = None,
) -> Array:
    """`segment_prod`, tuned for ids that are not sorted. See `unsorted_segment_sum`.

    Example:
        >>> shoal.unsorted_segment_prod(np.float32([1, 2, 4]), [2, 0, 2], 3)
        array([2., 1., 4.], dtype=float32)
    """
    ids: IdsArgument = "unsorted", segment_ids
    return reduce("prod", data, ids, num_segments, rows, weights, deterministic, dtype=dtype)


@public
def unsorted_segment_max(
    data: Array,
    segment_ids: Array | Groups,
    num_segments: int | None = None,
    *,
    rows: Array | Groups = None,
    weights: Array = None,
    deterministic: bool | None = None,
    fill_value: float = 0,
    return_indices: bool = False,
    index_dtype: Any = None,
) -> Array:
    """`segment_max`, tuned for ids that are not sorted. See `unsorted_segment_sum`.

    Example:
        >>> shoal.unsorted_segment_max(np.float32([1, 2, 4]), [2, 0, 2], 3)
        array([2., 0., 4.], dtype=float32)
    """
    extremum = Extremum(fill_value, return_indices, index_dtype)
    ids: IdsArgument = "unsorted", segment_ids
    return reduce("max", data, ids, num_segments, rows, weights, deterministic, extremum=extremum)


@public
def unsorted_segment_min(
    data: Array,
    segment_ids: Array | Groups,
    num_segments: int | None = None,
    *,
    rows: Array | Groups = None,
    weights: Array = None,
    deterministic: bool | None = None,
    fill_value: float = 0,
    return_indices: bool = False,
    index_dtype: Any = None,
) -> Array:
    """`segment_min`, tuned for ids that are not sorted. See `unsorted_segment_sum`.

    Example:
        >>> shoal.unsorted_segment_min(np.float32([1, 2, 4]), [2, 0, 2], 3)
        array([2., 0., 1.], dtype=float32)
    """
    extremum = Extremum(fill_value, return_indices, index_dtype)
    ids: IdsArgument = "unsorted", segment_ids
    return reduce("min", data, ids, num_segments, rows, weights, deterministic, extremum=extremum)
