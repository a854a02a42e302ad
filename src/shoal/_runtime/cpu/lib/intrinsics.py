"""What kernels need and Numba does not offer."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from shoal._core.dtypes import DType
from shoal._runtime.cpu.compiler import inline
from shoal._runtime.cpu.elements import bits_dtype
from shoal._runtime.cpu.lib.instructions import LONG, call_llvm
from shoal._runtime.cpu.lib.lanes import LanesType, convert, splat, store
from shoal._runtime.cpu.lib.pointers import Pointer, PointerType, intrinsic
from shoal._runtime.cpu.tuning import CACHE_LINE_BYTES, LANES

GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # its fraction, which hashes multiply by


@intrinsic
def select(typing: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen if condition else otherwise`, lane by lane and in the type of `otherwise`."""
    result = types.unliteral(otherwise)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = convert(context, builder, args[1], chosen, result)
        flags = (
            LanesType(types.boolean, result.count) if isinstance(result, LanesType) else condition
        )
        selected = builder.select(
            convert(context, builder, args[0], condition, flags), value, args[2]
        )
        selected.set_metadata("unpredictable", builder.module.add_metadata([]))  # never a branch
        return selected

    return result(condition, chosen, result), emit


@intrinsic
def keep_branch(typing: Any) -> Any:
    """Mark a block that is rarely entered, so that LLVM does not compute it on every pass."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)

    return types.void(), emit


@intrinsic
def clamp(typing: Any, value: Any, low: Any, high: Any) -> Any:
    """The int64 in [`low`, `high`] nearest to an integer of any type. `high` is not negative."""
    signed = value.signed

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, low, high = args
        compare = builder.icmp_signed if signed else builder.icmp_unsigned
        value = builder.select(compare(">", value, high), high, value)
        return builder.select(builder.icmp_signed("<", value, low), low, value)

    return types.int64(types.int64 if signed else types.uint64, types.int64, types.int64), emit


@intrinsic
def in_range(typing: Any, value: Any, first: Any, last: Any) -> Any:
    """`first <= value < last` for an integer of any type, given that `0 <= first <= last`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, first, last = args
        return builder.icmp_unsigned("<", builder.sub(value, first), builder.sub(last, first))

    wide = types.int64 if value.signed else types.uint64
    return types.boolean(wide, types.int64, types.int64), emit


def _extreme(symbol: str) -> Callable[..., Any]:
    @intrinsic
    def extreme(typing: Any, left: Any, right: Any) -> Any:
        result = types.unliteral(left) if left == right else types.int64

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.select(builder.icmp_signed(symbol, *args), *args)

        return result(result, result), emit

    return extreme


# Of two signed integers, or lane by lane. Numba's own `min` and `max` take longer to compile.
minimum, maximum = _extreme("<"), _extreme(">")


def _of_bits(instruction: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    @intrinsic
    def count(typing: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return instruction(builder, args[0])

        bits = value if isinstance(value, LanesType) else types.int64
        return bits(bits), emit

    return count


def _ones(builder: Any, bits: Any) -> Any:
    lanes = f"v{bits.type.count}" if isinstance(bits.type, ir.VectorType) else ""
    return call_llvm(builder, f"llvm.ctpop.{lanes}i64", bits.type, bits)


# Of the 64 bits of an integer. `bit_count` also takes int64 lanes.
bit_count = _of_bits(_ones)
leading_zeros = _of_bits(lambda builder, bits: builder.ctlz(bits, cgutils.false_bit))
trailing_zeros = _of_bits(lambda builder, bits: builder.cttz(bits, cgutils.false_bit))


@intrinsic
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """Run the kernel at `address` on a tuple of int64s, pointers and further such tuples."""

    def flatten(builder: Any, value: Any) -> list[Any]:
        if not isinstance(value.type, ir.Aggregate):
            return [value]
        parts = cgutils.unpack_tuple(builder, value)
        return [operand for part in parts for operand in flatten(builder, part)]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = flatten(builder, args[1])
        prototype = ir.FunctionType(args[0].type, [operand.type for operand in operands])
        return builder.call(builder.inttoptr(args[0], prototype.as_pointer()), operands)

    return types.int64(types.int64, arguments), emit


@intrinsic
def fetch_increment(typing: Any, counter: Any) -> Any:
    """Add 1 to an int64 that threads share, and give what it held."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", args[0], LONG(1), "monotonic")

    return types.int64(counter), emit


@intrinsic
def address_of(typing: Any, pointer: Any) -> Any:
    """`pointer` as an int64, which is 0 for an operand that is absent."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(args[0], LONG)

    return types.int64(pointer), emit


def pointer_to(element: DType) -> Callable[[int], Pointer]:
    """A function that turns an address into a pointer to such elements."""
    pointer = PointerType(element)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(pointer))

    return intrinsic(lambda typing, address: (pointer(types.int64), emit))


@intrinsic
def as_bits(typing: Any, pointer: Any) -> Any:
    """`pointer` as one to unsigned integers of the same size."""
    bits = PointerType(bits_dtype(pointer.element))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(bits))

    return bits(pointer), emit


@intrinsic
def prefetch(typing: Any, pointer: Any, lanes: Any) -> Any:
    """Start loading the cache lines of a vector at `pointer`, which need not be a valid address."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for at in range(0, lanes.literal_value, CACHE_LINE_BYTES // pointer.element.size):
            _prefetch(builder, args[0], cgutils.intp_t(at))

    return types.void(pointer, lanes), emit


@intrinsic
def prefetch_part(typing: Any, pointer: Any, count: Any, lanes: Any) -> Any:
    """Like `prefetch`, for just the lines that `load` would touch, however they are aligned."""
    step, size = CACHE_LINE_BYTES // pointer.element.size, lanes.literal_value

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        last = builder.sub(args[1], args[1].type(1))
        for at in map(last.type, sorted({*range(0, size, step), size - 1})):
            inside = builder.select(builder.icmp_unsigned("<", at, last), at, last)
            _prefetch(builder, args[0], inside)

    return types.void(pointer, types.int64, lanes), emit


def _prefetch(builder: Any, pointer: Any, index: Any) -> None:
    address = builder.bitcast(builder.gep(pointer, [index]), cgutils.voidptr_t)
    read, every_level, data = map(cgutils.int32_t, (0, 3, 1))
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, read, every_level, data)


@inline
def hash_mix(lanes: Any, limit: int) -> Any:
    """A hash of each int64 lane, below `limit` and below 2^31. Regular patterns spread evenly."""
    mixed = lanes * GOLDEN_RATIO
    mixed = (mixed ^ (mixed >> 32 & 0xFFFFFFFF)) * GOLDEN_RATIO
    return (mixed >> 33 & 0x7FFFFFFF) * minimum(limit, 1 << 31) >> 31


@inline
def fill_range(pointer: Pointer, first: int, last: int, value: Any) -> None:
    """Set the elements [first, last)."""
    at = first
    while at < last:
        store(pointer + at, last - at, splat(value, LANES))
        at += LANES


def stack_array(element: DType, size: int) -> Callable[[], Pointer]:
    """A function that gives a kernel `size` uninitialised elements on its stack."""
    pointer = PointerType(element)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = cgutils.alloca_once(builder, context.get_data_type(pointer.stored), size)
        array.align = CACHE_LINE_BYTES
        return array

    @intrinsic
    def allocate(typing: Any) -> Any:
        return pointer(), emit

    return allocate
