"""The CPU kernel that divides a table by a number for each of its heads."""

from shoal._core.dtypes import DType
from shoal._runtime.cpu.compiler import Source, kernel
from shoal._runtime.cpu.lib.intrinsics import select
from shoal._runtime.cpu.lib.pointers import Pointer


def divide_heads(value: DType, result: DType) -> Source:
    """Divide the heads [first, last), each of `head` elements. A divisor of 0 gives 0."""

    @kernel(table=value, divisors=value, output=result)
    def divide(
        first: int, last: int, table: Pointer, divisors: Pointer, output: Pointer, head: int
    ) -> None:
        for at in range(first, last):
            divisor = divisors[at]
            for cell in range(at * head, (at + 1) * head):
                output[cell] = select(divisor == 0, 0.0, table[cell] / divisor)

    return divide
