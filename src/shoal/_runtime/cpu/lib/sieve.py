"""Picks out the lanes that pass a test, without a branch."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from shoal._runtime.cpu.compiler import inline
from shoal._runtime.cpu.lib.instructions import LONG
from shoal._runtime.cpu.lib.intrinsics import bit_count, minimum
from shoal._runtime.cpu.lib.lanes import LanesType, ballot, load, splat, store
from shoal._runtime.cpu.lib.pointers import Pointer, intrinsic

SIEVE_LANES = 8


def passing_first(builder: Any, flags: Any, lanes: int) -> Any:
    """The int64 numbers of the `lanes`: those with a bit in `flags`, and then the rest."""
    order = ir.VectorType(ir.IntType(8), lanes)
    if (table := builder.module.globals.get(name := f"orders{lanes}")) is None:
        orders = [
            order(sorted(range(lanes), key=lambda lane: ~bits >> lane & 1))
            for bits in range(1 << lanes)
        ]
        table = cgutils.global_constant(
            builder.module, name, ir.ArrayType(order, len(orders))(orders)
        )
    chosen = builder.load(builder.gep(table, [LONG(0), flags]))
    return builder.zext(chosen, ir.VectorType(LONG, lanes))


@intrinsic
def _passing_first(typing: Any, flags: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return passing_first(builder, args[0], SIEVE_LANES)

    return LanesType(types.int64, SIEVE_LANES)(types.int64), emit


@inline
def list_within(listed: Pointer, ids: Pointer, begin: int, end: int, low: int, high: int) -> int:
    """List the places in [begin, end) of the ids in [low, high), and give their number.

    `listed` has room for all the places, rounded up to `SIEVE_LANES`. `low` is not negative.
    """
    size = 0
    while begin < end:
        vector = splat(0, SIEVE_LANES) + load(ids + begin, end - begin, SIEVE_LANES)
        flags = ballot((vector >= low) & (vector < high))
        flags &= (1 << minimum(end - begin, SIEVE_LANES)) - 1
        store(listed + size, SIEVE_LANES, _passing_first(flags) + begin)
        begin, size = begin + SIEVE_LANES, size + bit_count(flags)
    return size
