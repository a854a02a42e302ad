"""The check of indices for callers that may not skip those that are out of range."""

from shoal._core.dtypes import check_integer
from shoal._core.primitive import Array
from shoal._interop import as_arrays
from shoal._ops.indexing.op import CHECK, Check
from shoal._ops.public import internal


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
    return framework.apply(CHECK, Check(name, end, are_offsets), arrays, (spec,), True)[0]
