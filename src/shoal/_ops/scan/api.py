"""The public functions that scan each segment."""

from typing import Any

from shoal._core.arrays import Array
from shoal._core.options import as_bool
from shoal._ops.docstrings import inherit_docs
from shoal._ops.grouping.api import Groups
from shoal._ops.grouping.axes import Axis, along_axis
from shoal._ops.grouping.operands import IdsArgument, ids_or_offsets
from shoal._ops.missing import skips
from shoal._ops.public import public
from shoal._ops.scan.op import SCAN, Op, Scan
from shoal._ops.segment.operands import parse_segments, promote, result_dtype


def _scan(
    op: Op,
    data: Array,
    ids: IdsArgument,
    num_segments: int | None,
    reverse: bool,
    exclusive: bool,
    skip_nan: bool,
    dtype: Any = None,
) -> Array:
    framework, order, num_segments, (data, id_array), spec = parse_segments(data, ids, num_segments)
    switches = as_bool(reverse, "reverse"), as_bool(exclusive, "exclusive")
    result = result_dtype(framework, op, spec.dtype, None, dtype)
    data, _, computed = promote(framework, data, None, None, result)
    params = Scan(op, order, num_segments, *switches, computed, skips(skip_nan, spec.dtype))
    scanned = framework.apply(SCAN, params, (data, id_array), True)[0]
    return scanned if computed is result else framework.cast(scanned, result)


@public
@along_axis("rows")
def segment_cumsum(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    axis: Axis = 0,
    reverse: bool = False,
    exclusive: bool = False,
    skip_nan: bool = False,
    dtype: Any = None,
) -> Array:
    """Return the cumulative sum of each column of each segment.

    Each row gets the sum of its segment's rows up to and including itself. Segments are summed
    apart, so the size or magnitude of one costs another no accuracy. Every run returns the same
    bits.

    Parameters
    ----------
    data : array, shape [N, ...]
        The rows, of any real dtype or bool. A jagged nested tensor of PyTorch needs no ids: it
        stands for its `values()` and `offsets()`, and a result of its shape is nested too.
    segment_ids : array of integers, shape [N], or Groups, optional
        The segment of each row, in any order. A row whose id is negative, or `num_segments` or
        more, is skipped.
    num_segments : int, optional
        The number of segments, S. Boundaries or a `Groups` imply it. Otherwise the default is the
        greatest id plus one, and reading that synchronizes with the GPU.
    offsets : array of integers, shape [S + 1], optional
        The non-decreasing boundaries of the segments, in place of `segment_ids`. Exactly one of the
        two must be given. Rows outside the first and the last boundary are skipped.
    axis : int or tuple of ints, default 0
        The axis of `data` that the ids label. Ids with several axes label that many consecutive
        axes from `axis` on, or the axes in a tuple. The shapes on this page are for the default.
        Otherwise a result has its segments or its rows where the labelled axes were.
    reverse : bool, default False
        Whether to scan each segment from its last row to its first.
    exclusive : bool, default False
        Whether to leave each row out of its own result. The first row that is scanned then gets the
        operation's identity.
    skip_nan : bool, default False
        Whether to carry the running result past a NaN, column by column, as `numpy.nancumsum` does.
        The NaN gets a gradient of 0.
    dtype : dtype, optional
        The dtype of the result. By default floats keep their dtype, and integers and bools widen to
        64 bits, as in `numpy.cumsum`.

    Returns
    -------
    array, shape [N, ...]
        The result for each row, in that row's place. A skipped row gets 0, and affects no other
        value or gradient.

    Raises
    ------
    InvalidProblemError
        If shapes disagree, a value is out of range, or `num_segments` is omitted under tracing.
    UnsupportedError
        If a dtype is not supported, or an argument has the wrong type.

    See Also
    --------
    segment_sum, segment_cumprod, segment_cummax, segment_cummin

    Examples
    --------
    >>> shoal.segment_cumsum(np.float32([1, 2, 4, 8]), [0, 1, 0, 1])
    array([ 1.,  2.,  5., 10.], dtype=float32)
    >>> shoal.segment_cumsum(np.int32([1, 2, 4, 8]), offsets=[0, 3, 4], exclusive=True)
    array([0, 1, 3, 0])
    >>> shoal.segment_cumsum([np.nan, 1, np.nan, 2], [0, 0, 0, 0], skip_nan=True)
    array([0., 1., 1., 3.])
    """
    ids = ids_or_offsets(segment_ids, offsets)
    return _scan("sum", data, ids, num_segments, reverse, exclusive, skip_nan, dtype)


@public
@along_axis("rows")
@inherit_docs(segment_cumsum)
def segment_cumprod(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    axis: Axis = 0,
    reverse: bool = False,
    exclusive: bool = False,
    skip_nan: bool = False,
    dtype: Any = None,
) -> Array:
    """Return the cumulative product of each column of each segment.

    An exclusive scan starts from 1. A product of floats that overflows or underflows does not spoil
    the later ones, and the gradient is correct at zeros.

    Examples
    --------
    The light that reaches each sample of two rays:

    >>> opacity = np.float32([0.5, 0.5, 1, 0.25, 0.5])
    >>> shoal.segment_cumprod(1 - opacity, offsets=[0, 3, 5], exclusive=True)
    array([1.  , 0.5 , 0.25, 1.  , 0.75], dtype=float32)
    """
    ids = ids_or_offsets(segment_ids, offsets)
    return _scan("prod", data, ids, num_segments, reverse, exclusive, skip_nan, dtype)


@public
@along_axis("rows")
@inherit_docs(segment_cumsum)
def segment_cummax(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    axis: Axis = 0,
    reverse: bool = False,
    exclusive: bool = False,
    skip_nan: bool = False,
) -> Array:
    """Return the cumulative maximum of each column of each segment.

    NaN propagates. The row that is scanned first wins a tie, and receives the whole gradient. An
    exclusive scan starts from -inf, or from the least value of an integer dtype or of bool.

    With `skip_nan`, a result is NaN if no valid value has entered it yet, in an exclusive scan too.

    Examples
    --------
    >>> shoal.segment_cummax(np.float32([3, 1, 4, 1, 5]), offsets=[0, 3, 5])
    array([3., 3., 4., 1., 5.], dtype=float32)
    >>> shoal.segment_cummax([np.nan, 1, np.nan, 2], [0, 0, 0, 0], skip_nan=True)
    array([nan,  1.,  1.,  2.])
    """
    ids = ids_or_offsets(segment_ids, offsets)
    return _scan("max", data, ids, num_segments, reverse, exclusive, skip_nan)


@public
@along_axis("rows")
@inherit_docs(segment_cumsum)
def segment_cummin(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    axis: Axis = 0,
    reverse: bool = False,
    exclusive: bool = False,
    skip_nan: bool = False,
) -> Array:
    """Return the cumulative minimum of each column of each segment.

    NaN propagates. The row that is scanned first wins a tie, and receives the whole gradient. An
    exclusive scan starts from inf, or from the greatest value of an integer dtype or of bool.

    With `skip_nan`, a result is NaN if no valid value has entered it yet, in an exclusive scan too.

    Examples
    --------
    >>> shoal.segment_cummin(np.float32([3, 1, 4, 1, 5]), offsets=[0, 3, 5], reverse=True)
    array([1., 1., 4., 1., 5.], dtype=float32)
    """
    ids = ids_or_offsets(segment_ids, offsets)
    return _scan("min", data, ids, num_segments, reverse, exclusive, skip_nan)
