"""How the partial results of a CPU kernel, as `reducer` describes them, begin and end."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._core.dtypes import INT32, DType
from shoal._ops.segment.op import Op
from shoal._runtime.cpu.compiler import inline
from shoal._runtime.cpu.elements import has_exponent
from shoal._runtime.cpu.lib.lanes import store
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.scaled import ldexp, normalize


class Partials(NamedTuple):
    tracked: bool  # whether `found` is kept beside a total
    opening: Callable[[Any], Any]  # what `found` is before any row, given the first
    write: Callable[..., None]  # stores `count` lanes of a finished result


def partials(op: Op, accumulator: DType, position: DType | None) -> Partials:
    """`position` is the type of the output `positions`, if there is one."""
    located, scaled = position is not None, has_exponent(op, accumulator)

    @inline
    def no_exponent(row: int) -> Any:
        return np.int64(0)

    @inline
    def write(table: Pointer, positions: Pointer, count: int, total: Any, found: Any) -> None:
        store(table, count, total)
        if located:
            store(positions, count, found)

    @inline
    def write_product(
        table: Pointer, positions: Pointer, count: int, total: Any, found: Any
    ) -> None:
        if located:
            mantissa, exponent = normalize(total, found)
            write(table, positions, count, mantissa, exponent)
        else:
            store(table, count, ldexp(total, found))

    if scaled:
        return Partials(True, no_exponent, write_product)
    return Partials(located, np.int32 if position is INT32 else np.int64, write)
