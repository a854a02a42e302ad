"""Indexing functions for other families and for `shoal.compat`. None of them is public."""

from shoal._core.arrays import Array
from shoal._core.dtypes import check_integer
from shoal._interop import as_arrays
from shoal._interop.base import Framework
from shoal._ops.indexing.op import CHECK_BOUNDS, TRANSPOSE, CheckBounds, Transpose
from shoal._ops.public import internal
from shoal._runtime.devices import is_cpu_backend


@internal
def check_bounds(indices: Array, name: str, end: int, are_offsets: bool = False) -> Array:
    """Check that `indices` lie in [0, `end`), and return a copy, which is int32 if `end` fits.

    Offsets must also not decrease along their last axis. On the CPU a bad index raises an error
    that calls the array `name`. On a GPU it fails a device assertion, without synchronizing.

    Use the copy from here on, so that a compiler keeps the check and runs it before other reads.
    """
    framework, arrays = as_arrays((name,), indices)
    check_integer(framework.spec(arrays[0], name).dtype, name)
    return framework.apply(CHECK_BOUNDS, CheckBounds(name, end, are_offsets), arrays, True)[0]


def move_axis_to_end(framework: Framework, x: Array, axis: int) -> Array:
    """Return `x` with `axis` as its last axis. The result may be a strided view."""
    if _prefers_transpose(framework, x):
        return framework.apply(TRANSPOSE, Transpose(1, x.ndim - 1 - axis), (x,), True)[0]
    return framework.moveaxis(x, axis, -1)


def move_axis_from_end(framework: Framework, x: Array, axis: int) -> Array:
    """Return a contiguous copy of `x` with its last axis moved to `axis`."""
    if _prefers_transpose(framework, x):
        return framework.apply(TRANSPOSE, Transpose(x.ndim - 1 - axis, 1), (x,), True)[0]
    return framework.copy(framework.moveaxis(x, -1, axis))


def _prefers_transpose(framework: Framework, x: Array) -> bool:
    # On a GPU, a framework's strided copies take longer than the sort between them.
    return framework.is_plain_contiguous(x) and not is_cpu_backend(framework.device(x))
