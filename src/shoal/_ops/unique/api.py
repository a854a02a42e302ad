"""The public functions that find distinct elements."""

from collections.abc import Iterable
from math import prod
from typing import Any

from shoal._core.arrays import Array, Arrays
from shoal._core.dtypes import parse_index_dtype, scalar_bits
from shoal._core.errors import InvalidProblemError
from shoal._core.options import as_bool
from shoal._core.sizes import as_axis, as_size, check_rank
from shoal._interop import as_arrays
from shoal._interop.base import Framework
from shoal._interop.tracing.function import traced
from shoal._ops.docstrings import inherit_docs
from shoal._ops.public import public
from shoal._ops.unique.op import UNIQUE, Unique

_OUTPUT_OF = {"return_index": "first", "return_inverse": "inverse", "return_counts": "counts"}


def _unique(
    x: Array,
    consecutive: bool,
    axis: int | None,
    size: int | None,
    fill_value: float,
    index_dtype: Any,
    equal_nan: bool,
    *switches: bool,
) -> Any:
    asked = zip(_OUTPUT_OF.items(), switches, strict=True)
    wanted = [output for (name, output), value in asked if as_bool(value, name)]
    framework, (x,) = as_arrays(("x",), x)
    spec = framework.spec(x, "x")
    check_rank(spec.shape, "x", least=0)
    if axis is not None and (axis := as_axis(axis, spec.shape)):
        x = framework.moveaxis(x, axis, 0)
        spec = framework.spec(x, "x")
    items = prod(spec.shape) if axis is None else spec.shape[0]
    params = Unique(
        consecutive,
        rows=axis is not None,
        size=items if size is None else as_size(size, "size"),
        index_dtype=parse_index_dtype(index_dtype, framework.index_dtype, items),
        inverse="inverse" in wanted,
        counts="counts" in wanted,
        first="first" in wanted,
        padded=size is not None,
        fill=scalar_bits(fill_value, spec.dtype, "fill_value"),
        equal_nan=as_bool(equal_nan, "equal_nan") or not spec.dtype.is_float,
    )
    outputs = framework.apply(UNIQUE, params, (x,), True)
    found = dict(zip(params.outputs, outputs, strict=False))  # Autograd may add an output.
    results = [found[name] for name in ("values", *wanted)]
    if size is not None:
        return _finish(framework, results, axis)
    to_trim = tuple(at for at, name in enumerate(("values", *wanted)) if name != "inverse")
    whole, counter = [results[at] for at in to_trim], found["counter"]
    if (count := framework.size_at_run_time(counter, most=items)) is not None:
        parts = [framework.copy(x[:count]) for x in whole]
    elif axis or not (parts := framework.copy_counted(whole, counter)):
        return framework.with_host_values([counter], _trim, items, to_trim, axis, *results)
    return _finish(framework, results, axis, zip(to_trim, parts, strict=True))


def _trim(
    framework: Framework,
    host_values: Any,
    items: int,
    to_trim: tuple[int, ...],
    axis: int | None,
    *outputs: Array,
) -> Any:
    """Cut the outputs at the positions `to_trim` to the number of values that were found."""
    if host_values is None:
        raise InvalidProblemError(
            "the number of results cannot be read under tracing or graph capture; pass size"
        )
    ((count,),), results = host_values, list(outputs)
    if count >= items:
        return _finish(framework, results, axis)
    whole = [outputs[at] for at in to_trim]
    # A view keeps the whole buffer alive, so a small one is copied.
    parts = [x[:count] for x in whole] if 2 * count > items else _copy_prefixes(count, *whole)
    return _finish(framework, results, axis, zip(to_trim, parts, strict=True))


@traced
def _copy_prefixes(length: int, *arrays: Array) -> Arrays:
    """As a program, this takes about half as long as a framework's own slices and copies."""
    framework, _ = as_arrays(("result",) * len(arrays), *arrays)
    return tuple(framework.copy_prefix(x, length) for x in arrays)


def _finish(
    framework: Framework,
    results: list[Array],
    axis: int | None,
    trimmed: Iterable[tuple[int, Array]] = (),
) -> Any:
    """Put each `trimmed` part at its position among the results, and restore the values' axis."""
    for at, part in trimmed:
        results[at] = part
    if axis:
        results[0] = framework.copy(framework.moveaxis(results[0], 0, axis))
    return tuple(results) if len(results) > 1 else results[0]


@public
def unique(
    x: Array,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
    size: int | None = None,
    fill_value: float = 0,
    index_dtype: Any = None,
) -> Any:
    """Return the distinct elements of an array, in ascending order, as `numpy.unique` does.

    -0.0 equals 0.0, and NaN comes last. Each value has the bits of its first occurrence, which also
    receives the whole gradient.

    Parameters
    ----------
    x : array
        The input, of any real dtype or bool, with up to 8 axes.
    return_index, return_inverse, return_counts : bool, default False
        Whether to return `index`, `inverse` and `counts` too.
    axis : int, optional
        Compare whole subarrays along this axis, in lexicographic order; 0 finds the distinct rows.
        By default `x` is flattened.
    equal_nan : bool, default True
        Whether all NaNs count as one value. Unlike in NumPy, this also holds within subarrays.
    sorted : bool, default True
        False allows any order, as in NumPy. The result is sorted anyway.
    size : int, optional
        The length of `values`, `index` and `counts`. Without it, the call synchronizes to read the
        number of distinct values. Values past `size` are dropped, but `inverse` still numbers them.
    fill_value : scalar, default 0
        The padding of `values`, if fewer than `size` are found.
    index_dtype : dtype or str, optional
        The dtype of `index`, `inverse` and `counts`, as in `sort`.

    Returns
    -------
    values : array
        The distinct values, with the dtype of `x`. It is 1-D unless `axis` is given, and is
        returned alone, not in a tuple, if nothing else is requested.
    index : array, optional
        The position of each value's first occurrence, padded with `x.size` or `x.shape[axis]`.
    inverse : array, optional
        The position in `values` of each element. It has the shape of `x`, or `[x.shape[axis]]`.
    counts : array, optional
        The number of occurrences of each value, padded with 0.

    Raises
    ------
    InvalidProblemError
        If `axis`, `size` or `fill_value` is out of range, a count may overflow int32, or `size` is
        omitted where values cannot be read, as under `jax.jit`, `vmap` or CUDA graph capture.
    UnsupportedError
        If a dtype is not supported, or an argument has the wrong type.

    Examples
    --------
    >>> shoal.unique(np.float32([3, 1, 3, 2]), return_counts=True)
    (array([1., 2., 3.], dtype=float32), array([1, 1, 2]))
    >>> shoal.unique(np.float32([3, 1, 3, 2]), size=4, fill_value=9)
    array([1., 2., 3., 9.], dtype=float32)
    """
    as_bool(sorted, "sorted")
    switches = return_index, return_inverse, return_counts
    return _unique(x, False, axis, size, fill_value, index_dtype, equal_nan, *switches)


@public
@inherit_docs(unique)
def unique_consecutive(
    x: Array,
    *,
    axis: int | None = None,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    equal_nan: bool = True,
    size: int | None = None,
    fill_value: float = 0,
    index_dtype: Any = None,
) -> Any:
    """Return the first element of each run of equal neighbors, in the order of `x`.

    With `return_counts`, this is run-length encoding. Elements are compared as in `unique`.

    Returns
    -------
    values, index, inverse, counts : array
        As in `unique`, but `values`, `index` and `counts` have one entry for each run.

    Examples
    --------
    >>> shoal.unique_consecutive(np.float32([3, 3, 1, 3]), return_counts=True)
    (array([3., 1., 3.], dtype=float32), array([2, 1, 1]))
    """
    switches = return_index, return_inverse, return_counts
    return _unique(x, True, axis, size, fill_value, index_dtype, equal_nan, *switches)
