"""The public functions that return the first or the last row of each segment."""

from shoal._core.arrays import Array
from shoal._ops.docstrings import inherit_docs
from shoal._ops.grouping.api import Groups
from shoal._ops.grouping.axes import Axis, along_axis
from shoal._ops.grouping.operands import IdsArgument, ids_or_offsets
from shoal._ops.indexing.op import TAKE, Take
from shoal._ops.missing import fill_bits, skips
from shoal._ops.public import public
from shoal._ops.segment.op import check_segments
from shoal._ops.segment.operands import parse_segments
from shoal._ops.segment_ends.op import FIND_ENDS, FIND_VALID_ENDS, FindEnds
from shoal._ops.segment_sort.api import segment_sort
from shoal._ops.segment_sort.op import TAKE_ELEMENTS, TakeElements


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
    skip_nan: bool = False,
    fill_value: float | None = None,
) -> Array:
    """Return the first row of each segment, in the order of `data`.

    Parameters
    ----------
    skip_nan : bool, default False
        Whether each column takes the nearest value that is not NaN, as in pandas. The columns of a
        result may then come from different rows.
    fill_value : scalar, optional
        The value of an empty segment, and with `skip_nan` of a column of one that is all NaN. The
        default is 0, or with `skip_nan` NaN for floats. The dtype of `data` must hold it.

    Returns
    -------
    array, shape [S, ...]
        One row for each segment. The values keep their bits, and are differentiable.

    Examples
    --------
    >>> shoal.segment_first(np.float32([1, 2, 4]), [2, 0, 2], 3)
    array([2., 0., 1.], dtype=float32)
    >>> shoal.segment_first([[np.nan, 1], [2, 4]], [0, 0], skip_nan=True)
    array([[2., 1.]])
    """
    ids = ids_or_offsets(segment_ids, offsets)
    return _take_end(data, ids, num_segments, skip_nan, fill_value, False)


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
    skip_nan: bool = False,
    fill_value: float | None = None,
) -> Array:
    """Return the last row of each segment, in the order of `data`.

    Examples
    --------
    >>> shoal.segment_last(np.float32([1, 2, 4]), [2, 0, 2], 3)
    array([2., 0., 4.], dtype=float32)
    """
    ids = ids_or_offsets(segment_ids, offsets)
    return _take_end(data, ids, num_segments, skip_nan, fill_value, True)


def _take_end(
    data: Array,
    argument: IdsArgument,
    num_segments: int | None,
    skip_nan: bool,
    fill_value: float | None,
    last: bool,
) -> Array:
    framework, order, num_segments, (data, ids), spec = parse_segments(data, argument, num_segments)
    params = FindEnds(order, spec.shape[0], num_segments, last)
    check_segments(params, spec, framework.spec(ids, "segment_ids"))
    skipping, fill = skips(skip_nan, spec.dtype), fill_bits(fill_value, skip_nan, spec.dtype)
    if skipping:
        (rows,) = framework.apply(FIND_VALID_ENDS, params, (data, ids), True)
        return framework.apply(TAKE_ELEMENTS, TakeElements(fill), (data, rows, None, None), True)[0]
    (rows,) = framework.apply(FIND_ENDS, params, (ids,), True)
    return framework.apply(TAKE, Take(fill), (data, rows), True)[0]
