"""The public segment reductions. Their `unsorted_` forms are in `unsorted.py`."""

from typing import Any

from shoal._core.arrays import Array
from shoal._ops.docstrings import inherit_docs
from shoal._ops.grouping.api import Groups
from shoal._ops.grouping.axes import Axis, along_axis
from shoal._ops.grouping.operands import ids_or_offsets
from shoal._ops.public import public
from shoal._ops.segment.reduce import reduce


@public
@along_axis("segments")
def segment_sum(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    axis: Axis = 0,
    rows: Array | Groups = None,
    weights: Array = None,
    skip_nan: bool = False,
    fill_value: float | None = None,
    dtype: Any = None,
    sparse_grad: bool = False,
) -> Array:
    """Sum the rows of each segment.

    An empty segment sums to 0, and every run returns the same bits. A skipped row affects no value
    or gradient, even if it holds NaN.

    Parameters
    ----------
    data : array, shape [N, ...]
        The rows, of any real dtype or bool. With `rows`, the first axis may have any length.
    segment_ids : array of integers, shape [N], or Groups, optional
        The segment of each row. A row whose id is negative, or `num_segments` or more, is skipped.
        Any order is correct. The `unsorted_` functions are faster if the ids are not sorted.
    num_segments : int, optional
        The number of segments, S. Boundaries or a `Groups` imply it. Otherwise the default is the
        greatest id plus one, and reading that synchronizes with the GPU.
    offsets : array of integers, shape [S + 1], optional
        The non-decreasing boundaries of the segments, in place of `segment_ids`. Rows outside the
        first and the last boundary are skipped. Boundaries that decrease raise
        `InvalidProblemError` on the CPU, and fail a device assertion on a GPU. Pass exactly one of
        the two, or neither if `data` is a jagged nested tensor of PyTorch. That stands for its
        `values()` and `offsets()`, and a result with the shape of `data` is then nested too.
    axis : int or tuple of ints, default 0
        The axis of `data` that the ids label. Ids with several axes label that many consecutive
        axes from `axis` on, or the axes in a tuple. The shapes on this page are for the default.
        Otherwise a result has its segments or its rows where the labelled axes were.
    rows : array of integers, shape [N], or Groups, optional
        Gather indices: reduce `data[rows]` without building it. An index outside `data` skips its
        row. A `Groups` saves the gradient a sort.
    weights : array, shape [N] or [N, heads, ...], optional
        A factor for each row, or for each index of a row's leading axes. Trailing axes of size 1
        are ignored. Float weights keep their precision, and have a gradient.
    skip_nan : bool, default False
        Leave out each element of `data` that is NaN, column by column. Its gradient is 0.
    fill_value : scalar, optional
        The value of an empty segment, and with `skip_nan` of a column that has only NaN. The
        result's dtype must hold it. The default is 0 for a sum, and 1 for a product.
    dtype : dtype, optional
        The dtype of the result. By default floats keep their dtype, and integers and bools widen to
        64 bits, as in `numpy.sum`.
    sparse_grad : bool, default False
        Give `data`, which must be read through `rows`, a sparse gradient in PyTorch, as
        `sparse=True` does in `embedding_bag`. The backward pass then costs nothing for the rows
        that were not read. It has no effect in NumPy, CuPy and Dask, and JAX refuses it.

    Returns
    -------
    array, shape [S, ...]
        One row for each segment, in the framework and on the device of `data`.

    Raises
    ------
    InvalidProblemError
        If shapes disagree, a value is out of range, or `num_segments` is omitted under tracing.
    UnsupportedError
        If an argument has a dtype other than those above, or an integer result cannot hold it.

    See Also
    --------
    unsorted_segment_sum : The same sum, tuned for ids that are not sorted.
    group : Sort ids once for many calls.

    Examples
    --------
    >>> shoal.segment_sum(np.float32([1, 2, 4]), [0, 0, 2], 3)
    array([3., 0., 4.], dtype=float32)
    >>> shoal.segment_sum(np.float32([1, 2, 4]), offsets=[0, 1, 3])
    array([1., 6.], dtype=float32)
    >>> shoal.segment_sum(np.float32([1, 2, 4]), [0, 0], rows=[2, 0], weights=[10, 1])
    array([41.], dtype=float32)
    >>> shoal.segment_sum(np.float32([1, np.nan, 4]), [0, 0, 2], 3, skip_nan=True)
    array([1., 0., 4.], dtype=float32)
    """
    ids = ids_or_offsets(segment_ids, offsets)
    return reduce(
        "sum",
        data,
        ids,
        num_segments,
        rows,
        weights,
        dtype=dtype,
        skip_nan=skip_nan,
        fill_value=fill_value,
        sparse_grad=sparse_grad,
    )


@public
@along_axis("segments")
@inherit_docs(segment_sum)
def segment_mean(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    axis: Axis = 0,
    rows: Array | Groups = None,
    weights: Array = None,
    skip_nan: bool = False,
    fill_value: float | None = None,
    sparse_grad: bool = False,
) -> Array:
    """Average the rows of each segment.

    With `weights`, it divides by their sum, and returns `fill_value` where that sum is 0. With
    `skip_nan`, each column divides by the number, or the weights, of its elements that remain.

    Parameters
    ----------
    data : array, shape [N, ...]
        The rows. Floats keep their dtype. Integers and bools give float64, or float32 in JAX
        without x64.
    fill_value : scalar, optional
        The value of an empty segment, and with `skip_nan` of a column that has only NaN. The
        default is 0, or NaN with `skip_nan`.

    Examples
    --------
    >>> shoal.segment_mean(np.float32([1, 2, 4]), [0, 0, 2], 3)
    array([1.5, 0. , 4. ], dtype=float32)
    >>> shoal.segment_mean(np.float32([10, 20]), [0, 0], weights=[1, 3])
    array([17.5], dtype=float32)
    >>> shoal.segment_mean(np.float32([1, np.nan, np.nan]), [0, 0, 1], skip_nan=True)
    array([ 1., nan], dtype=float32)
    """
    ids = ids_or_offsets(segment_ids, offsets)
    return reduce(
        "mean",
        data,
        ids,
        num_segments,
        rows,
        weights,
        skip_nan=skip_nan,
        fill_value=fill_value,
        sparse_grad=sparse_grad,
    )


@public
@along_axis("segments")
@inherit_docs(segment_sum)
def segment_prod(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    axis: Axis = 0,
    rows: Array | Groups = None,
    weights: Array = None,
    skip_nan: bool = False,
    fill_value: float | None = None,
    dtype: Any = None,
    sparse_grad: bool = False,
) -> Array:
    """Multiply the rows of each segment. An empty segment gets 1.

    No partial product of floats overflows or underflows, and the gradient is correct at zeros.

    Examples
    --------
    >>> shoal.segment_prod(np.float32([1, 2, 4]), [0, 0, 2], 3)
    array([2., 1., 4.], dtype=float32)
    """
    ids = ids_or_offsets(segment_ids, offsets)
    return reduce(
        "prod",
        data,
        ids,
        num_segments,
        rows,
        weights,
        dtype=dtype,
        skip_nan=skip_nan,
        fill_value=fill_value,
        sparse_grad=sparse_grad,
    )


@public
@along_axis("segments")
@inherit_docs(segment_sum)
def segment_max(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    axis: Axis = 0,
    rows: Array | Groups = None,
    weights: Array = None,
    skip_nan: bool = False,
    fill_value: float | None = None,
    return_indices: bool = False,
    index_dtype: Any = None,
    sparse_grad: bool = False,
) -> Array:
    """Return the maximum of each column of each segment.

    NaN propagates, unless it is skipped. The first occurrence wins a tie, and receives the whole
    gradient.

    Parameters
    ----------
    fill_value : scalar, optional
        The value of an empty segment, and with `skip_nan` of a column that has only NaN. The
        result's dtype must hold it. The default is 0, or NaN for floats with `skip_nan`.
    return_indices : bool, default False
        Also return the row that each value came from, or N for `fill_value`. With `rows`, this is
        a position in `rows`.
    index_dtype : {"int64", "int32"}, optional
        The dtype of `indices`. The default is int64, or int32 in JAX without x64.

    Returns
    -------
    array, shape [S, ...]
        One row for each segment, or with `return_indices` the named tuple `(values, indices)`.

    Examples
    --------
    >>> shoal.segment_max(np.float32([1, 2, 4]), [0, 0, 2], 3)
    array([2., 0., 4.], dtype=float32)
    >>> shoal.segment_max(np.float32([1, 2, 4]), [0, 0, 2], 3, return_indices=True).indices
    array([1, 3, 2])
    """
    ids = ids_or_offsets(segment_ids, offsets)
    return reduce(
        "max",
        data,
        ids,
        num_segments,
        rows,
        weights,
        indices=(return_indices, index_dtype),
        skip_nan=skip_nan,
        fill_value=fill_value,
        sparse_grad=sparse_grad,
    )


@public
@along_axis("segments")
@inherit_docs(segment_max)
def segment_min(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    axis: Axis = 0,
    rows: Array | Groups = None,
    weights: Array = None,
    skip_nan: bool = False,
    fill_value: float | None = None,
    return_indices: bool = False,
    index_dtype: Any = None,
    sparse_grad: bool = False,
) -> Array:
    """Return the minimum of each column of each segment, as `segment_max` does the maximum.

    Examples
    --------
    >>> shoal.segment_min(np.float32([1, 2, 4]), [0, 0, 2], 3)
    array([1., 0., 4.], dtype=float32)
    """
    ids = ids_or_offsets(segment_ids, offsets)
    return reduce(
        "min",
        data,
        ids,
        num_segments,
        rows,
        weights,
        indices=(return_indices, index_dtype),
        skip_nan=skip_nan,
        fill_value=fill_value,
        sparse_grad=sparse_grad,
    )
