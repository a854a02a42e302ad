"""The public function `digitize`."""

from typing import Any

from shoal._core.arrays import Array
from shoal._core.dtypes import DType, opmath_dtype, parse_index_dtype
from shoal._core.options import as_bool
from shoal._interop import as_arrays
from shoal._ops.histogram.bins import check_edges_shape, is_decreasing
from shoal._ops.histogram.op import DIGITIZE, Digitize
from shoal._ops.public import public
from shoal._ops.search import literals
from shoal._ops.search.api import searchsorted


@public
def digitize(x: Array, bins: Array, right: bool = False, *, index_dtype: Any = None) -> Array:
    """Return the bin of each value, as `numpy.digitize` does.

    With increasing bins, the result i means `bins[i - 1] <= x < bins[i]`. With decreasing ones it
    means `bins[i - 1] > x >= bins[i]`. A value beyond the edges gets 0 or n, and NaN counts as
    greater than every edge. Values are compared as in `searchsorted`.

    Parameters
    ----------
    x : array or scalar
        The values, of any shape.
    bins : array of shape [n]
        The bin edges, which are monotonic.
    right : bool, default False
        Whether a bin includes its greater edge, and not its lesser one.
    index_dtype : {"int64", "int32"}, optional
        The dtype of the result, as in `searchsorted`.

    Returns
    -------
    array
        The indices, from 0 to n, in the shape of `x`.

    Raises
    ------
    InvalidProblemError
        If `bins` is not one row, or is not monotonic, as when a NaN is among several edges. On a
        GPU, an array of edges that is not monotonic fails a device assertion instead.
    UnsupportedError
        If `right` is not a bool, or `index_dtype` is neither of the above.

    Examples
    --------
    >>> shoal.digitize(np.float32([0.5, 1, 7]), [0, 1, 2])
    array([1, 2, 3])
    >>> shoal.digitize(np.float32([0.5, 1, 7]), [2, 1, 0])
    array([2, 1, 0])
    """
    right = as_bool(right, "right")
    if literals.is_literal(bins):
        if not literals.is_literal(x):
            as_arrays(("x",), x)[0].spec(x, "x")
        return search_listed(x, bins, right, index_dtype)
    framework, (bins,) = as_arrays(("bins",), bins)
    x = convert_values(x, framework.spec(bins, "bins").dtype)
    framework, (x, bins) = as_arrays(("x", "bins"), x, bins, exactly=True)
    bins = literals.round_weak_typed(framework, bins, framework.spec(x, "x").dtype)
    shape, dtype, _ = framework.spec(bins, "bins")
    check_edges_shape(shape, "bins")
    x = literals.round_weak_typed(framework, x, dtype)
    if dtype.is_float or dtype.kind == "bool":
        bins = framework.cast(bins, opmath_dtype(dtype))
    params = Digitize(right, parse_index_dtype(index_dtype, framework.index_dtype, shape[0]))
    return framework.apply(DIGITIZE, params, (x, bins), True)[0]


def convert_values(x: Any, bins: DType) -> Any:
    """Give a list or a scalar the dtype in which it is compared with an array of `bins`."""
    if not literals.is_literal(x):
        return x
    values = literals.require_dtype(literals.to_exact_array(x, "x", bins), "x")
    return literals.as_literal(values) if values.size else x


def search_listed(x: Any, bins: Any, right: bool, index_dtype: Any) -> Array:
    """Digitize by a list. The host finds its direction before any edge is rounded."""
    edges = literals.to_exact_array(bins, "bins")
    check_edges_shape(edges.shape, "bins")
    side: Any = "left" if right else "right"
    if is_decreasing(edges):
        return len(bins) - searchsorted(bins[::-1], x, side, index_dtype=index_dtype)
    return searchsorted(bins, x, side, index_dtype=index_dtype)
