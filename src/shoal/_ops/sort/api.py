"""The sorts and selections that users call."""

from collections.abc import Sequence
from typing import Any

from shoal._core.arrays import Array
from shoal._core.dtypes import parse_index_dtype
from shoal._core.options import as_bool
from shoal._core.sizes import as_axis, as_integer, check_rank
from shoal._interop import as_arrays
from shoal._ops.indexing.api import move_axis_from_end, move_axis_to_end
from shoal._ops.public import public
from shoal._ops.results import ValuesAndIndices
from shoal._ops.sort.op import SORT, Sort

_ALL = object()  # a sort's `k`; a user's None is an error


def _sort(
    x: Array,
    axis: int,
    descending: bool,
    index_dtype: Any,
    values: bool = True,
    k: Any = _ALL,
    kth_only: bool = False,
) -> Sequence[Array]:
    framework, (x,) = as_arrays(("x",), x)
    k = None if k is _ALL else as_integer(k, "k")
    spec = framework.spec(x, "x")
    check_rank(spec.shape, "x")
    axis = as_axis(axis, spec.shape)
    index = parse_index_dtype(index_dtype, framework.index_dtype, spec.shape[axis] - 1)
    if moved := axis != len(spec.shape) - 1:
        x = move_axis_to_end(framework, x, axis)
        spec = framework.spec(x, "x")
    params = Sort(descending, index, values, k, kth_only)
    outputs = framework.apply(SORT, params, (x,), True)
    if kth_only:
        return [output.reshape(spec.shape[:-1]) for output in outputs]
    if moved:
        return [move_axis_from_end(framework, output, axis) for output in outputs]
    return outputs


@public
def sort(
    x: Array, axis: int = -1, *, descending: bool = False, index_dtype: Any = None
) -> ValuesAndIndices:
    """Sort along an axis. Equal elements keep their order, also when descending.

    -0.0 equals 0.0. All NaNs are equal, and greater than infinity. Values keep their bits.

    Args:
        x: An array of any real type, or of bool.
        axis: The axis to sort. The last is the fastest.
        descending: Put the greatest first.
        index_dtype: The type of `indices`: "int64", the default, or "int32".

    Returns:
        The named tuple `(values, indices)`, both of the shape of `x`. `indices` holds the position
        along `axis` that each value came from.

    Example:
        >>> values, indices = shoal.sort(np.float32([3, 1, 3, 2]))
        >>> values, indices
        (array([1., 2., 3., 3.], dtype=float32), array([1, 3, 0, 2]))
    """
    return ValuesAndIndices(*_sort(x, axis, as_bool(descending, "descending"), index_dtype))


@public
def argsort(
    x: Array, axis: int = -1, *, descending: bool = False, index_dtype: Any = None
) -> Array:
    """The `indices` of `sort`, without its values.

    Example:
        >>> shoal.argsort(np.float32([3, 1, 3, 2]), descending=True)
        array([0, 2, 3, 1])
    """
    return _sort(x, axis, as_bool(descending, "descending"), index_dtype, False)[0]


@public
def topk(
    x: Array, k: int, axis: int = -1, *, largest: bool = True, index_dtype: Any = None
) -> ValuesAndIndices:
    """The first `k` of the stable sort along an axis, in order: the earliest of a tie is chosen.

    See `sort` for the order, and for the arguments that they share.

    Args:
        k: From 0 to the length of the axis.
        largest: Give the greatest, and so NaNs first. False gives the least.

    Example:
        >>> shoal.topk(np.float32([3, 1, 3, 2]), 2).indices
        array([0, 2])
    """
    largest = as_bool(largest, "largest")
    return ValuesAndIndices(*_sort(x, axis, largest, index_dtype, True, k))


@public
def kthvalue(x: Array, k: int, axis: int = -1, *, index_dtype: Any = None) -> ValuesAndIndices:
    """The `k`-th element of the ascending stable sort along an axis, which the results lack.

    See `sort` for the order, and for the arguments that they share.

    Args:
        k: From 1, for the least, to the length of the axis.

    Example:
        >>> float(shoal.kthvalue(np.float32([3, 1, 3, 2]), 2).values)
        2.0
    """
    return ValuesAndIndices(*_sort(x, axis, False, index_dtype, True, k, True))
