"""The CPU kernel that copies indices and checks them."""

from shoal._core.dtypes import DType
from shoal._runtime.cpu.compiler import Source, kernel
from shoal._runtime.cpu.lib.intrinsics import in_range, maximum
from shoal._runtime.cpu.lib.pointers import Pointer


def copy_checked(index: DType, narrow: DType) -> Source:
    """Copy the indices [first, last), and give one more than the position of a bad one, or 0.

    Passes without an early exit vectorise, and clear nearly every input.
    """

    @kernel(indices=index, copy=narrow)
    def run(first: int, last: int, indices: Pointer, copy: Pointer, end: int, line: int) -> int:
        suspect = False
        for at in range(first, last):
            copy[at] = indices[at]
            suspect |= not in_range(indices[at], 0, end)
        if line:
            for at in range(maximum(first, 1), last):
                suspect |= indices[at] < indices[at - 1]
        if suspect:
            for at in range(first, last):
                if not in_range(indices[at], 0, end):
                    return at + 1
                if line and at % line and indices[at] < indices[at - 1]:
                    return at + 1
        return 0

    return run
