"""The public functions that sort and select."""

from collections.abc import Sequence
from math import prod
from typing import Any

from shoal._core.arrays import Array, ValuesAndIndices
from shoal._core.dtypes import parse_index_dtype
from shoal._core.options import as_bool
from shoal._core.sizes import as_axis, as_integer, check_rank
from shoal._interop import as_arrays
from shoal._interop.base import Framework
from shoal._ops.docstrings import inherit_docs
from shoal._ops.indexing.api import move_axis_from_end, move_axis_to_end
from shoal._ops.public import public
from shoal._ops.sort.op import SORT, SORT_COLUMNS, Sort
from shoal._runtime.devices import is_cpu_backend

_ALL = object()  # The `k` of a full sort. It is not None, so that `topk(x, None)` is refused.


def _sort(
    x: Array, axis: int, descending: bool, index_dtype: Any, k: Any = _ALL, **switches: bool
) -> Sequence[Array]:
    framework, (x,) = as_arrays(("x",), x)
    k = None if k is _ALL else as_integer(k, "k")
    spec = framework.spec(x, "x")
    check_rank(spec.shape, "x")
    axis = as_axis(axis, spec.shape)
    index = parse_index_dtype(index_dtype, framework.index_dtype, spec.shape[axis] - 1)
    params = Sort(descending, index, k=k, **switches)
    before, after = spec.shape[:axis], spec.shape[axis + 1 :]
    if after and framework.is_plain_contiguous(x) and is_cpu_backend(framework.device(x)):
        return _sort_columns(framework, params, x, before, after)
    if moved := bool(after):
        x = move_axis_to_end(framework, x, axis)
    outputs = framework.apply(SORT, params, (x,), True)
    if params.kth_only:
        return [output.reshape(before + after) for output in outputs]
    if moved:
        return [move_axis_from_end(framework, output, axis) for output in outputs]
    return outputs


def _sort_columns(
    framework: Framework, params: Sort, x: Array, before: tuple[int, ...], after: tuple[int, ...]
) -> Sequence[Array]:
    """Sort along the axis between those of the sizes `before` and `after`, without moving it."""
    length = x.shape[len(before)]
    if merges := len(after) > 1:
        x = x.reshape((*before, length, prod(after)))
    outputs = framework.apply(SORT_COLUMNS, params, (x,), True)
    if not (merges or params.kth_only):
        return outputs
    kept = () if params.kth_only else (params.kept(length),)
    return [output.reshape(before + kept + after) for output in outputs]


@public
def sort(
    x: Array, axis: int = -1, *, descending: bool = False, index_dtype: Any = None
) -> ValuesAndIndices:
    """Sort an array along an axis, and return the values and their indices.

    The sort is stable, also when descending. -0.0 equals 0.0. All NaNs are equal, and greater than
    infinity. The values keep their bits, and are differentiable with respect to `x`.

    Parameters
    ----------
    x : array
        The input, of any real dtype or bool, with 1 to 8 axes.
    axis : int, default -1
        The axis to sort along. The last is the fastest, because any other is moved by copies.
    descending : bool, default False
        Whether to put the largest element first.
    index_dtype : dtype or str, optional
        The dtype of `indices`, int32 or int64. The default is int64, or int32 in JAX without x64.

    Returns
    -------
    values : array
        The sorted elements, with the shape and dtype of `x`.
    indices : array
        The position along `axis` that each value came from, with the shape of `x`.

    Raises
    ------
    InvalidProblemError
        If `x` has no axis or more than 8, an integer is out of range, or an index overflows int32.
    UnsupportedError
        If a dtype is not supported, or an argument has the wrong type.

    See Also
    --------
    argsort, topk, kthvalue

    Examples
    --------
    >>> result = shoal.sort(np.float32([3, 1, 3, 2]))
    >>> result.values, result.indices
    (array([1., 2., 3., 3.], dtype=float32), array([1, 3, 0, 2]))
    """
    return ValuesAndIndices(*_sort(x, axis, as_bool(descending, "descending"), index_dtype))


@public
@inherit_docs(sort)
def argsort(
    x: Array, axis: int = -1, *, descending: bool = False, index_dtype: Any = None
) -> Array:
    """Return the indices that sort an array stably along an axis.

    Returns
    -------
    array
        The `indices` of `sort`, with the shape of `x`.

    Examples
    --------
    >>> shoal.argsort(np.float32([3, 1, 3, 2]), descending=True)
    array([0, 2, 3, 1])
    """
    return _sort(x, axis, as_bool(descending, "descending"), index_dtype, values=False)[0]


@public
@inherit_docs(sort)
def topk(
    x: Array, k: int, axis: int = -1, *, largest: bool = True, index_dtype: Any = None
) -> ValuesAndIndices:
    """Return the `k` largest or smallest elements along an axis, in sorted order.

    The result is the first `k` elements of `sort`. So a tie goes to the lowest index, and NaN
    counts as the largest value.

    Parameters
    ----------
    k : int
        The number of elements to return, from 0 to `x.shape[axis]`.
    largest : bool, default True
        Whether to return the largest elements or the smallest.

    Returns
    -------
    values, indices : array
        The elements and their positions along `axis`. Both have the shape of `x`, but with length
        `k` along `axis`.

    Examples
    --------
    >>> values, indices = shoal.topk(np.float32([3, 1, 3, 2]), 2)
    >>> values, indices
    (array([3., 3.], dtype=float32), array([0, 2]))
    """
    return ValuesAndIndices(*_sort(x, axis, as_bool(largest, "largest"), index_dtype, k=k))


@public
@inherit_docs(sort)
def kthvalue(x: Array, k: int, axis: int = -1, *, index_dtype: Any = None) -> ValuesAndIndices:
    """Return the `k`-th smallest element along an axis.

    The result is element `k - 1` of the ascending `sort`, which also decides ties and NaNs.

    Parameters
    ----------
    k : int
        The rank of the element, from 1 for the smallest to `x.shape[axis]` for the largest.

    Returns
    -------
    values, indices : array
        The element and its position along `axis`. Both have the shape of `x` without `axis`.

    Examples
    --------
    >>> values, indices = shoal.kthvalue(np.float32([[3, 1, 3, 2], [5, 7, 6, 8]]), 2)
    >>> values, indices
    (array([2., 6.], dtype=float32), array([3, 2]))
    """
    return ValuesAndIndices(*_sort(x, axis, False, index_dtype, k=k, kth_only=True))
