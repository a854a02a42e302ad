"""The public functions that count the rows of segments, and convert lengths, offsets and ids."""

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import INT32, INT64_MAX, UINT32, parse_index_dtype
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.options import current_options
from shoal._core.sizes import as_size, check_result_size
from shoal._core.symbolic import expect_true
from shoal._interop import as_arrays, as_indices
from shoal._interop.base import Framework
from shoal._ops.docstrings import inherit_docs
from shoal._ops.grouping.api import Groups
from shoal._ops.grouping.axes import Axis, along_axis
from shoal._ops.grouping.op import EXPAND_OFFSETS, ExpandOffsets, check_ids
from shoal._ops.grouping.operands import (
    check_id_values,
    ids_or_offsets,
    parse_ids,
    resolve_segments,
)
from shoal._ops.lengths.op import ACCUMULATE, LENGTHS, Accumulate, Lengths
from shoal._ops.lengths.operands import count_rows, infer_num_rows
from shoal._ops.missing import skips
from shoal._ops.public import public
from shoal._ops.reading import check_range, read_size
from shoal._ops.segment.op import REDUCE, Reduce, check_segments
from shoal._ops.segment.operands import parse_segments
from shoal._ops.segment_sort.api import segment_sort


@public
@along_axis("segments")
@inherit_docs(segment_sort)
def segment_count(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    axis: Axis = 0,
    skip_nan: bool = False,
) -> Array:
    """Count the values in each column of each segment.

    Parameters
    ----------
    skip_nan : bool, default False
        Whether to count only the values that are not NaN, as `count` does in pandas. Otherwise all
        the columns are equal.

    Returns
    -------
    array, shape [S, ...]
        The counts, as int64, or as int32 in JAX without x64.

    See Also
    --------
    ids_to_lengths, offsets_to_lengths : One count for each segment, without `data`.

    Examples
    --------
    >>> shoal.segment_count(np.float32([1, 2, 4]), [2, 0, 2], 3)
    array([1, 0, 2])
    >>> shoal.segment_count([1, 2, np.nan], [2, 0, 2], 3, skip_nan=True)
    array([1, 0, 1])
    """
    argument = ids_or_offsets(segment_ids, offsets)
    framework, order, num_segments, (data, ids), spec = parse_segments(data, argument, num_segments)
    dtype = parse_index_dtype(None, framework.index_dtype, spec.shape[0])
    if skips(skip_nan, spec.dtype):
        # Integers add up exactly in any order, so the ids need no sort, and atomics may serve.
        order = "unsorted" if order == "sorted" else order
        count = Reduce("count", order, num_segments, 0, dtype=dtype, skip_nan=True)
        return framework.apply(REDUCE, count, (data, ids, None, None), False)[0]
    params = Lengths(order, spec.shape[0], num_segments, dtype, spec.shape[1:])
    check_segments(params, spec, framework.spec(ids, "segment_ids"))
    return count_rows(framework, params, ids)


@public
def lengths_to_offsets(lengths: Array) -> Array:
    """Return the boundaries of consecutive segments that have the given lengths.

    Parameters
    ----------
    lengths : array of integers, shape [S]
        The number of rows in each segment. A negative length, or a sum that the result cannot hold,
        raises `InvalidProblemError` on the CPU and fails a device assertion on a GPU.

    Returns
    -------
    array, shape [S + 1]
        0, and then the cumulative sums. They are int64, or int32 in JAX without x64.

    Raises
    ------
    InvalidProblemError
        If the array is not 1-D, or a value is out of range.
    UnsupportedError
        If the array does not hold integers.

    See Also
    --------
    offsets_to_lengths, lengths_to_ids

    Examples
    --------
    >>> shoal.lengths_to_offsets([2, 0, 3])
    array([0, 2, 2, 5])
    """
    return _accumulate(*_parse_lengths(lengths))


@public
@inherit_docs(lengths_to_offsets)
def offsets_to_lengths(offsets: Array) -> Array:
    """Return the number of rows between each boundary and the next.

    Parameters
    ----------
    offsets : array of integers, shape [S + 1]
        The non-decreasing boundaries of the segments. A negative one counts as 0. Boundaries that
        decrease raise `InvalidProblemError` on the CPU, and fail a device assertion on a GPU.

    Returns
    -------
    array, shape [S]
        The lengths, as int64. In JAX without x64 they are int32, or uint32 if `offsets` is.

    Examples
    --------
    >>> shoal.offsets_to_lengths([0, 2, 2, 5])
    array([2, 0, 3])
    """
    framework, offsets, spec = _parse_offsets(offsets)
    if current_options().check_indices:
        check_id_values(framework, offsets, "offsets", INT64_MAX)
    dtype = framework.index_dtype
    if dtype is INT32 and (spec.dtype is UINT32 or spec.dtype.size > dtype.size):
        dtype = spec.dtype  # It holds every length, and int32 may not.
    params = Lengths("offsets", INT64_MAX, spec.shape[0] - 1, dtype)
    return framework.apply(LENGTHS, params, (offsets,), True)[0]


@public
@inherit_docs(offsets_to_lengths)
def offsets_to_ids(offsets: Array, num_rows: int | None = None) -> Array:
    """Return the segment of each row, given the boundaries of the segments.

    Rows before the first segment get -1, and rows after the last get S. So a segment function skips
    the same rows with either form, if it is told the number of segments.

    Parameters
    ----------
    num_rows : int, optional
        The number of rows, N. The default is the end of the last segment, and reading that
        synchronizes with the GPU.

    Returns
    -------
    array, shape [N]
        The ids, in ascending order. They are int64, or int32 in JAX without x64.

    Raises
    ------
    InvalidProblemError
        If the array is not 1-D, a value is out of range, or a size is omitted under tracing.
    UnsupportedError
        If the array does not hold integers.

    Examples
    --------
    >>> shoal.offsets_to_ids([0, 2, 2, 5])
    array([0, 0, 2, 2, 2])
    >>> shoal.offsets_to_ids([1, 3], num_rows=4)
    array([-1,  0,  0,  1])
    """
    framework, offsets, _ = _parse_offsets(offsets)
    if num_rows is None:
        num_rows = infer_num_rows(framework, offsets)
    num_rows = as_size(num_rows, "num_rows")
    if current_options().check_indices:
        check_id_values(framework, offsets, "offsets", num_rows)
    return _expand(framework, offsets, num_rows)


@public
@inherit_docs(offsets_to_ids, lengths_to_offsets)
def lengths_to_ids(lengths: Array, num_rows: int | None = None) -> Array:
    """Return the segment of each row, given the lengths of consecutive segments.

    This repeats each of 0, ..., S - 1 by its length. Rows after the last segment get S.

    Examples
    --------
    >>> shoal.lengths_to_ids([2, 0, 3])
    array([0, 0, 2, 2, 2])
    """
    framework, lengths = _parse_lengths(lengths)
    if num_rows is None and not framework.knows_device(lengths):
        num_rows = framework.size_at_run_time(_accumulate(framework, lengths))
    if num_rows is None:
        num_rows = read_size(framework, lengths, "lengths", "num_rows", _read_total)
    num_rows, offsets = as_size(num_rows, "num_rows"), _accumulate(framework, lengths)
    if current_options().check_indices and (total := offsets[-1].item()) > num_rows:
        raise InvalidProblemError(f"lengths has the sum {total}, but num_rows is {num_rows}")
    return _expand(framework, offsets, num_rows)


@public
@inherit_docs(offsets_to_ids)
def ids_to_lengths(segment_ids: Array | Groups, num_segments: int | None = None) -> Array:
    """Return the number of rows in each segment, given the segment of each row.

    Parameters
    ----------
    segment_ids : array of integers, shape [N], or Groups
        The segment of each row, in any order. A row whose id is negative, or `num_segments` or
        more, is skipped.
    num_segments : int, optional
        The number of segments, S. A `Groups` implies it. Otherwise the default is the greatest id
        plus one, and reading that synchronizes with the GPU.

    Returns
    -------
    array, shape [S]
        The lengths, as int64, or as int32 in JAX without x64.

    Examples
    --------
    >>> shoal.ids_to_lengths([2, 0, 2, 0, 2])
    array([2, 0, 3])
    """
    return _count_ids(segment_ids, num_segments)[1]


@public
@inherit_docs(ids_to_lengths)
def ids_to_offsets(segment_ids: Array | Groups, num_segments: int | None = None) -> Array:
    """Return the boundaries that the segments have once their rows are sorted by id.

    That is the order of `segment_sort` and of `Groups.order`, in which skipped rows come last. It
    is also the given order, if the ids are sorted and none is negative.

    Returns
    -------
    array, shape [S + 1]
        The boundaries, starting at 0. They are int64, or int32 in JAX without x64.

    Examples
    --------
    >>> shoal.ids_to_offsets([2, 0, 2, 0, 2])
    array([0, 2, 2, 5])
    """
    return _accumulate(*_count_ids(segment_ids, num_segments))


def _parse_lengths(given: Array) -> tuple[Framework, Array]:
    framework, (lengths,) = as_arrays(("lengths",), given)
    lengths = as_indices(framework, lengths, given)
    check_ids(framework.spec(lengths, "lengths"), "lengths")
    if current_options().check_indices:
        check_range(framework, lengths, "lengths", Accumulate(framework.index_dtype).limit)
    return framework, lengths


def _parse_offsets(given: Array) -> tuple[Framework, Array, Spec]:
    if isinstance(given, Groups):
        raise UnsupportedError("offsets is a Groups; pass that to ids_to_lengths or ids_to_offsets")
    framework, _, (offsets,) = parse_ids(("offsets", given))
    spec = framework.spec(offsets, "offsets")
    if not expect_true(spec.shape[0] > 0):
        raise InvalidProblemError("offsets is empty; S segments need S + 1 boundaries")
    return framework, offsets, spec


def _count_ids(given: Array | Groups, num_segments: int | None) -> tuple[Framework, Array]:
    framework, _, (ids,) = parse_ids(("sorted", given))
    order, num_segments = resolve_segments(framework, ("sorted", given), ids, num_segments)
    if current_options().check_indices:
        check_id_values(framework, ids, order, num_segments - 1)
    dtype = parse_index_dtype(None, framework.index_dtype, ids.shape[-1])
    return framework, count_rows(framework, Lengths(order, ids.shape[-1], num_segments, dtype), ids)


def _accumulate(framework: Framework, lengths: Array) -> Array:
    return framework.apply(ACCUMULATE, Accumulate(framework.index_dtype), (lengths,), True)[0]


def _read_total(framework: Framework, lengths: Array) -> int:
    return int(_accumulate(framework, lengths)[-1].item())


def _expand(framework: Framework, offsets: Array, num_rows: int) -> Array:
    dtype = parse_index_dtype(None, framework.index_dtype, offsets.shape[0] - 1)
    check_result_size(Spec((num_rows,), dtype), "num_rows", num_rows)
    return framework.apply(EXPAND_OFFSETS, ExpandOffsets(num_rows, dtype), (offsets,), True)[0]
