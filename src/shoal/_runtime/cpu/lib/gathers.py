"""Vector gathers, the index vectors that they take, and branchless compaction."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from shoal._runtime.cpu.lib.compiler import inline
from shoal._runtime.cpu.lib.instructions import INT, LONG, call_llvm, mangle, shuffle
from shoal._runtime.cpu.lib.integers import bit_count, minimum
from shoal._runtime.cpu.lib.lanes import LanesType, ballot, convert, load, splat, store
from shoal._runtime.cpu.lib.pointers import Pointer, intrinsic, typed
from shoal._runtime.cpu.numba_internals import global_constant

_COMPRESS_LANES = 8


@intrinsic
def gather(typing: Any, pointer: Any, indices: Any, size: Any) -> Any:
    """Load `pointer[index]` for each lane of int64 `indices`, or 0 if not in [0, `size`)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        limit = convert(context, builder, args[2], types.int64, indices)
        inside = builder.icmp_unsigned("<", args[1], limit)
        return _gather(context, builder, pointer, args[0], args[1], inside)

    return LanesType(pointer.loaded, indices.count)(pointer, indices, types.int64), emit


@intrinsic
def gather_all(typing: Any, pointer: Any, indices: Any) -> Any:
    """Load `pointer[index]` for each lane of signed `indices`. 32-bit indices are faster."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        every = ir.VectorType(ir.IntType(1), indices.count)(1)
        return _gather(context, builder, pointer, args[0], args[1], every)

    return LanesType(pointer.loaded, indices.count)(pointer, indices), emit


def _gather(context: Any, builder: Any, pointer: Any, start: Any, indices: Any, mask: Any) -> Any:
    count = indices.type.count
    vector = context.get_value_type(LanesType(pointer.stored, count))
    addresses = builder.gep(start, [indices], source_etype=vector.element)
    addresses.type = ir.VectorType(start.type, count)  # llvmlite expects one index, not lanes
    operands = addresses, INT(pointer.element.size), mask, vector(None)
    name = f"llvm.masked.gather.{mangle(vector)}.v{count}p0"
    return pointer.widen(builder, call_llvm(builder, name, vector, *operands))


@intrinsic
def lane_quotients(typing: Any, first: Any, divisor: Any, lanes: Any) -> Any:
    """Return `(first + lane) // divisor` in each lane, for numbers from 0 to 2^50."""
    reals, longs = (LanesType(each, lanes.literal_value) for each in (types.float64, types.int64))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        real = context.get_value_type(reals)
        first, divisor = (convert(context, builder, each, types.int64, reals) for each in args[:2])
        # With 0.5 added to the dividend, no rounding error carries a quotient past an integer.
        middles = builder.fadd(first, real([lane + 0.5 for lane in range(reals.count)]))
        exact = builder.fmul(middles, builder.fdiv(real(1.0), divisor))
        return builder.fptosi(exact, context.get_value_type(longs))

    return longs(types.int64, types.int64, lanes), emit


@intrinsic
def repeat_lanes(typing: Any, value: Any, times: Any) -> Any:
    """Repeat each lane of `value` `times` times, as `np.repeat` does."""
    order = [lane for lane in range(value.count) for _ in range(times.literal_value)]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return shuffle(builder, args[0], args[0], order)

    return LanesType(value.scalar, len(order))(value, times), emit


def shuffler(order: Sequence[int]) -> Callable[[Any], Any]:
    """Return an intrinsic whose result has lane `order[i]` of its argument in lane `i`."""

    @intrinsic
    def shuffled(typing: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return shuffle(builder, args[0], args[0], order)

        return LanesType(value.scalar, len(order))(value), emit

    return shuffled


def partition_order(builder: Any, flags: Any, lanes: int) -> Any:
    """Look up the int64 lane numbers in a stable order that puts those set in `flags` first."""
    order = ir.VectorType(ir.IntType(8), lanes)
    if (table := builder.module.globals.get(name := f"orders{lanes}")) is None:
        orders = [
            order(sorted(range(lanes), key=lambda lane: ~bits >> lane & 1))
            for bits in range(1 << lanes)
        ]
        table = global_constant(builder.module, name, ir.ArrayType(order, len(orders))(orders))
    chosen = builder.load(builder.gep(table, [LONG(0), flags]))
    return builder.zext(chosen, ir.VectorType(LONG, lanes))


@typed(lambda flags: LanesType(types.int64, _COMPRESS_LANES)(types.int64))
def _partition_order(builder: Any, flags: Any) -> Any:
    return partition_order(builder, flags, _COMPRESS_LANES)


@inline
def compress_in_range(out: Pointer, ids: Pointer, begin: int, end: int, low: int, high: int) -> int:
    """Write the positions in [begin, end) whose id is in [low, high), and return their count.

    `out` has room for `end - begin` positions, rounded up to a multiple of 8. `low` is at least 0.
    """
    size = 0
    while begin < end:
        vector = splat(0, _COMPRESS_LANES) + load(ids + begin, end - begin, _COMPRESS_LANES)
        flags = ballot((vector >= low) & (vector < high))
        flags &= (1 << minimum(end - begin, _COMPRESS_LANES)) - 1
        store(out + size, _COMPRESS_LANES, _partition_order(flags) + begin)
        begin, size = begin + _COMPRESS_LANES, size + bit_count(flags)
    return size
