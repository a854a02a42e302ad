"""The vector operations that the attention kernels share."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from shoal._core.sizes import next_power_of_2
from shoal._runtime.cpu.lib.instructions import shuffle
from shoal._runtime.cpu.lib.lanes import LanesType
from shoal._runtime.cpu.lib.pointers import typed


@typed(lambda bits, like: like(types.int64, like))
def from_bits(builder: Any, bits: Any, like: Any) -> Any:
    """Decode the low bytes of an argument as a float of the type of `like`."""
    is_double = isinstance(like.type, ir.DoubleType)
    return builder.bitcast(bits if is_double else builder.trunc(bits, ir.IntType(32)), like.type)


@typed(lambda x: x(x))
def reciprocal(builder: Any, x: Any) -> Any:
    """Return 1 / x in each lane, or 0 where x is 0."""
    zero = x.type(0.0)
    return builder.select(builder.fcmp_ordered("==", x, zero), zero, builder.fdiv(x.type(1.0), x))


@typed(lambda even, odd: LanesType(even.scalar, 2 * even.count)(even, even))
def interleave(builder: Any, even: Any, odd: Any) -> Any:
    count = even.type.count
    return shuffle(builder, even, odd, [at // 2 + at % 2 * count for at in range(2 * count)])


def head_sums(heads: int) -> Callable[[Any], Any]:
    """Return an intrinsic that sums each of the `heads` equal parts of a vector."""

    @typed(lambda terms: LanesType(terms.scalar, heads)(terms))
    def sums(builder: Any, terms: Any) -> Any:
        while (size := terms.type.count // heads) > 1:
            half, zero = next_power_of_2(size) // 2, terms.type.count
            low = [head * size + at for head in range(heads) for at in range(half)]
            high = [at + half if at % size + half < size else zero for at in low]
            halves = (shuffle(builder, terms, terms.type(None), lanes) for lanes in (low, high))
            terms = builder.fadd(*halves)
        return terms

    return sums
