"""The public functions that return the first or the last row of each segment."""

from shoal._core.arrays import Array
from shoal._core.dtypes import scalar_bits
from shoal._ops.docstrings import inherit_docs
from shoal._ops.grouping.api import Groups
from shoal._ops.grouping.axes import Axis, along_axis
from shoal._ops.grouping.operands import IdsArgument, ids_or_offsets
from shoal._ops.indexing.op import TAKE, Take
from shoal._ops.public import public
from shoal._ops.segment.op import check_segments
from shoal._ops.segment.operands import parse_segments
from shoal._ops.segment_ends.op import FIND_ENDS, FindEnds
from shoal._ops.segment_sort.api import segment_sort


@public
@along_axis("segments")
@inherit_docs(segment_sort)
def segment_first(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    axis: Axis = 0,
    fill_value: float = 0,
) -> Array:
    """Return the first row of each segment, in the order of `data`, even if it holds NaN.

    Parameters
    ----------
    fill_value : scalar, default 0
        The value of an empty segment. The dtype of `data` must hold it.

    Returns
    -------
    array, shape [S, ...]
        One row for each segment. The values keep their bits, and are differentiable.

    Examples
    --------
    >>> shoal.segment_first(np.float32([1, 2, 4]), [2, 0, 2], 3)
    array([2., 0., 1.], dtype=float32)
    """
    return _take_end(data, ids_or_offsets(segment_ids, offsets), num_segments, fill_value, False)


@public
@along_axis("segments")
@inherit_docs(segment_first)
def segment_last(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    axis: Axis = 0,
    fill_value: float = 0,
) -> Array:
    """Return the last row of each segment, in the order of `data`, even if it holds NaN.

    Examples
    --------
    >>> shoal.segment_last(np.float32([1, 2, 4]), [2, 0, 2], 3)
    array([2., 0., 4.], dtype=float32)
    """
    return _take_end(data, ids_or_offsets(segment_ids, offsets), num_segments, fill_value, True)


def _take_end(
    data: Array, argument: IdsArgument, num_segments: int | None, fill_value: float, last: bool
) -> Array:
    framework, order, num_segments, (data, ids), spec = parse_segments(data, argument, num_segments)
    params = FindEnds(order, spec.shape[0], num_segments, last)
    check_segments(params, spec, framework.spec(ids, "segment_ids"))
    take = Take(scalar_bits(fill_value, spec.dtype, "fill_value"))
    (rows,) = framework.apply(FIND_ENDS, params, (ids,), True)
    return framework.apply(TAKE, take, (data, rows), True)[0]
