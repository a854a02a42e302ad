"""The public logical reductions of segments."""

from shoal._core.arrays import Array
from shoal._ops.docstrings import inherit_docs
from shoal._ops.grouping.api import Groups
from shoal._ops.grouping.axes import Axis, along_axis
from shoal._ops.grouping.operands import IdsArgument, ids_or_offsets
from shoal._ops.public import public
from shoal._ops.segment.api import segment_sum
from shoal._ops.segment.reduce import reduce_truth
from shoal._ops.segment.unsorted import unsorted_segment_sum


@public
@along_axis("segments")
@inherit_docs(segment_sum)
def segment_any(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    axis: Axis = 0,
    rows: Array | Groups = None,
    skip_nan: bool = False,
    fill_value: bool | None = None,
) -> Array:
    """Return whether any element of each column of each segment is true.

    As in NumPy, every number but 0 is true, and so is NaN.

    Parameters
    ----------
    skip_nan : bool, default False
        Leave out each element of `data` that is NaN, column by column.
    fill_value : bool, optional
        The value of an empty segment, and with `skip_nan` of a column that has only NaN. The
        default is False for "any", and True for "all".

    Returns
    -------
    array of bool, shape [S, ...]
        One row for each segment, in the framework and on the device of `data`.

    Examples
    --------
    >>> shoal.segment_any(np.array([True, False, False]), [0, 0, 2], 3)
    array([ True, False, False])
    """
    ids = ids_or_offsets(segment_ids, offsets)
    return reduce_truth("max", data, ids, num_segments, rows, skip_nan, fill_value)


@public
@along_axis("segments")
@inherit_docs(segment_any)
def segment_all(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    axis: Axis = 0,
    rows: Array | Groups = None,
    skip_nan: bool = False,
    fill_value: bool | None = None,
) -> Array:
    """Return whether every element of each column of each segment is true.

    Examples
    --------
    >>> shoal.segment_all(np.float32([1, 0, 4]), [0, 0, 2], 3)
    array([False,  True,  True])
    """
    ids = ids_or_offsets(segment_ids, offsets)
    return reduce_truth("min", data, ids, num_segments, rows, skip_nan, fill_value)


@public
@along_axis("segments")
@inherit_docs(segment_any, unsorted_segment_sum)
def unsorted_segment_any(
    data: Array,
    segment_ids: Array | Groups,
    num_segments: int | None = None,
    *,
    axis: Axis = 0,
    rows: Array | Groups = None,
    deterministic: bool | None = None,
    skip_nan: bool = False,
    fill_value: bool | None = None,
) -> Array:
    """Compute `segment_any`, with kernels tuned for ids that are not sorted.

    Examples
    --------
    >>> shoal.unsorted_segment_any(np.array([True, False, False]), [2, 0, 2], 3)
    array([False, False,  True])
    """
    ids: IdsArgument = "unsorted", segment_ids
    return reduce_truth("max", data, ids, num_segments, rows, skip_nan, fill_value, deterministic)


@public
@along_axis("segments")
@inherit_docs(segment_all, unsorted_segment_sum)
def unsorted_segment_all(
    data: Array,
    segment_ids: Array | Groups,
    num_segments: int | None = None,
    *,
    axis: Axis = 0,
    rows: Array | Groups = None,
    deterministic: bool | None = None,
    skip_nan: bool = False,
    fill_value: bool | None = None,
) -> Array:
    """Compute `segment_all`, with kernels tuned for ids that are not sorted.

    Examples
    --------
    >>> shoal.unsorted_segment_all(np.float32([1, 2, 0]), [2, 0, 2], 3)
    array([ True,  True, False])
    """
    ids: IdsArgument = "unsorted", segment_ids
    return reduce_truth("min", data, ids, num_segments, rows, skip_nan, fill_value, deterministic)
