"""The CPU kernel that finishes a reduction that has left out missing elements."""

from shoal._core.dtypes import DType
from shoal._runtime.cpu.lib.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import select
from shoal._runtime.cpu.lib.lanes import any_true, load, store
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.tuning import LANES


def fill_columns(bits: DType, mark: DType) -> Source:
    """Among the elements [first, last), give `fill` and `position` to those marked `missing`."""

    @no_unroll
    @kernel(output=bits, marks=mark)
    def run(
        first: int,
        last: int,
        output: Pointer,
        marks: Pointer,
        missing: int,
        fill: int,
        position: int,
    ) -> None:
        for at in range(first, last, LANES):
            left = last - at
            found = load(marks + at, left, LANES)
            empty = found == missing
            if any_true(empty):
                store(output + at, left, select(empty, fill, load(output + at, left, LANES)))
                store(marks + at, left, select(empty, position, found))

    return run
