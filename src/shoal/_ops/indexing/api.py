"""The check of indices for callers that may not skip those that are out of range."""

from shoal._core.arrays import Array
from shoal._core.dtypes import check_integer
from shoal._interop import as_arrays
from shoal._interop.base import Framework
from shoal._ops.indexing.op import CHECK_BOUNDS, TRANSPOSE, CheckBounds, Transpose
from shoal._ops.public import internal
from shoal._runtime.devices import DEVICES


@internal
def check_bounds(indices: Array, name: str, end: int, are_offsets: bool = False) -> Array:
    """A copy of `indices`, which must lie in [0, `end`). It is of 32 bits if they hold `end`.

    The CPU raises, and a GPU fails a device assertion, without synchronising. Go on with the copy:
    a compiler then keeps the check, and runs it before what reads the indices.

    Args:
        name: What an error calls the indices.
        are_offsets: They must also not decrease along their last axis.
    """
    framework, arrays = as_arrays((name,), indices)
    spec = framework.spec(arrays[0], name)
    check_integer(spec.dtype, name)
    return framework.apply(CHECK_BOUNDS, CheckBounds(name, end, are_offsets), arrays, True)[0]


def move_axis_to_end(framework: Framework, x: Array, axis: int) -> Array:
    if _is_ours(framework, x):
        return _transposed(framework, x, Transpose(1, x.ndim - 1 - axis))
    return framework.moveaxis(x, axis, -1)


def move_axis_from_end(framework: Framework, x: Array, axis: int) -> Array:
    """The result is dense."""
    if _is_ours(framework, x):
        return _transposed(framework, x, Transpose(x.ndim - 1 - axis, 1))
    return framework.copy(framework.moveaxis(x, -1, axis))


def _is_ours(framework: Framework, x: Array) -> bool:
    return framework.is_plain_contiguous(x) and DEVICES[framework.device(x)].props.backend == "cuda"


def _transposed(framework: Framework, x: Array, params: Transpose) -> Array:
    return framework.apply(TRANSPOSE, params, (x,), True)[0]
