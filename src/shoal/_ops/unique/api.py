"""The functions that find distinct elements."""

from math import prod
from typing import Any

from shoal._core.arrays import Array
from shoal._core.dtypes import parse_index_dtype, scalar_bits
from shoal._core.errors import InvalidProblemError
from shoal._core.options import as_bool
from shoal._core.sizes import as_axis, as_size, check_rank
from shoal._interop import as_arrays
from shoal._interop.base import Framework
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
    )
    outputs = framework.apply(UNIQUE, params, (x,), True)
    found = dict(zip(params.outputs, outputs, strict=False))  # a derivative adds one
    results = [found[name] for name in ("values", *wanted)]
    if size is not None:
        return _handed_out(framework, results, axis)
    cut = tuple(at for at, name in enumerate(("values", *wanted)) if name != "inverse")
    return framework.with_host_values([found["counter"]], _trimmed, items, cut, axis, *results)


def _trimmed(
    framework: Framework,
    read: Any,
    items: int,
    cut: tuple[int, ...],
    axis: int | None,
    *whole: Array,
) -> Any:
    """The results, of which those at `cut` keep only as many entries as were counted."""
    if read is None:
        raise InvalidProblemError(
            "the number of results cannot be read under tracing or graph capture; pass size"
        )
    ((count,),), results = read, list(whole)
    for at in cut if count < items else ():
        part = whole[at][:count]  # which keeps the memory of the whole alive
        results[at] = part if 2 * count > items else framework.copy(part)
    return _handed_out(framework, results, axis)


def _handed_out(framework: Framework, results: list[Array], axis: int | None) -> Any:
    if axis:
        results[0] = framework.copy(framework.moveaxis(results[0], 0, axis))
    return tuple(results) if len(results) > 1 else results[0]


@public
def unique(
    x: Array,
    *,
    axis: int | None = None,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    size: int | None = None,
    fill_value: float = 0,
    index_dtype: Any = None,
) -> Any:
    """The distinct elements of `x`, in ascending order.

    -0.0 equals 0.0, and all NaNs are one value, the last. Each value has the bits of its first
    occurrence, which takes the whole gradient.

    Args:
        x: An array of any real type, or of bool. It is flattened unless there is an `axis`.
        axis: Find the distinct slices along this axis, in lexicographic order; 0 for rows.
        return_index: Also give the position of each value's first occurrence.
        return_inverse: Also give the place in the values of each element, in the shape of `x`, or
            of each slice.
        return_counts: Also give the number of times that each value occurs.
        size: The length of the results, so that the call does not synchronise. Values past it are
            dropped, though the inverse still numbers them. Spare places get `fill_value`, a count
            of 0, and an index just past the end of `x`.
        fill_value: What spare places of the values get.
        index_dtype: The type of indices and counts: "int64", the default, or "int32".

    Returns:
        The values, or the tuple `(values, index, inverse, counts)` without the parts that were not
        asked for.

    Example:
        >>> shoal.unique(np.float32([3, 1, 3, 2]), return_counts=True)
        (array([1., 2., 3.], dtype=float32), array([1, 1, 2]))
    """
    switches = return_index, return_inverse, return_counts
    return _unique(x, False, axis, size, fill_value, index_dtype, *switches)


@public
def unique_consecutive(
    x: Array,
    *,
    axis: int | None = None,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    size: int | None = None,
    fill_value: float = 0,
    index_dtype: Any = None,
) -> Any:
    """The first element of each run of equal neighbours, in the order of `x`. See `unique`.

    Example:
        >>> shoal.unique_consecutive(np.float32([3, 3, 1, 3]))
        array([3., 1., 3.], dtype=float32)
    """
    switches = return_index, return_inverse, return_counts
    return _unique(x, True, axis, size, fill_value, index_dtype, *switches)
