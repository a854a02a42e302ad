"""The CPU kernel that turns positions in reversed bins into positions in the bins themselves."""

from shoal._core.dtypes import DType
from shoal._runtime.cpu.lib.compiler import Source, kernel
from shoal._runtime.cpu.lib.pointers import Pointer


def mirror_indices(index: DType) -> Source:
    @kernel(indices=index)
    def mirror(first: int, last: int, indices: Pointer, length: int) -> None:
        for at in range(first, last):
            indices[at] = length - indices[at]

    return mirror
