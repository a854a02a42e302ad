"""Branchless selection and integer operations, for scalars and vectors."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from shoal._runtime.cpu.lib import instructions
from shoal._runtime.cpu.lib.compiler import inline
from shoal._runtime.cpu.lib.instructions import call_overloaded
from shoal._runtime.cpu.lib.lanes import LanesType, convert
from shoal._runtime.cpu.lib.pointers import intrinsic, typed

GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # the multiplier of Fibonacci hashing


@intrinsic
def select(typing: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """Return `chosen if condition else otherwise` for each lane, in the type of `otherwise`."""
    result = types.unliteral(otherwise)
    flags = LanesType(types.boolean, result.count) if isinstance(result, LanesType) else condition

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = convert(context, builder, args[1], chosen, result)
        mask = convert(context, builder, args[0], condition, flags)
        return instructions.branchless_select(builder, mask, value, args[2])

    return result(condition, chosen, result), emit


@typed(lambda: types.void())
def keep_branch(builder: Any) -> None:
    """Mark a block that is rarely entered, so that LLVM does not execute it speculatively."""
    builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)


@typed(lambda condition: types.boolean(types.boolean))
def likely(builder: Any, condition: Any) -> Any:
    """Return `condition`, and have LLVM lay out the code so that it takes no jump if that holds."""
    return call_overloaded(builder, "expect", condition, condition.type(1))


def _to_64_bits(integer: Any) -> Any:
    return types.int64 if integer.signed else types.uint64


@intrinsic
def clamp(typing: Any, value: Any, low: Any, high: Any) -> Any:
    """Clamp an integer of any type to [`low`, `high`], as an int64. `high` is at least 0."""
    signed = value.signed

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, low, high = args
        compare = builder.icmp_signed if signed else builder.icmp_unsigned
        value = builder.select(compare(">", value, high), high, value)
        return builder.select(builder.icmp_signed("<", value, low), low, value)

    return types.int64(_to_64_bits(value), types.int64, types.int64), emit


@typed(lambda value, first, last: types.boolean(_to_64_bits(value), types.int64, types.int64))
def in_range(builder: Any, value: Any, first: Any, last: Any) -> Any:
    """Return `first <= value < last` for an integer of any type, given `0 <= first <= last`."""
    return builder.icmp_unsigned("<", builder.sub(value, first), builder.sub(last, first))


def _common_integer(left: Any, right: Any) -> Any:
    result = types.unliteral(left) if left == right else types.int64
    return result(result, result)


# These take signed integers or vectors of them. A kernel cannot call `min` or `max`.
@typed(_common_integer)
def minimum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.icmp_signed("<", left, right), left, right)


@typed(_common_integer)
def maximum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.icmp_signed(">", left, right), left, right)


# These count among the 64 bits of an integer. `bit_count` also takes an int64 vector.
_of_bits = typed(lambda x: x(x) if isinstance(x, LanesType) else types.int64(types.int64))
bit_count = _of_bits(lambda builder, bits: call_overloaded(builder, "ctpop", bits))
leading_zeros = _of_bits(lambda builder, bits: builder.ctlz(bits, ir.IntType(1)(0)))
trailing_zeros = _of_bits(lambda builder, bits: builder.cttz(bits, ir.IntType(1)(0)))


@inline
def hash_mix(lanes: Any, limit: int) -> Any:
    """Hash each int64 lane to below `limit` and 2^31. Regular patterns spread evenly."""
    mixed = lanes * GOLDEN_RATIO
    mixed = (mixed ^ (mixed >> 32 & 0xFFFFFFFF)) * GOLDEN_RATIO
    return (mixed >> 33 & 0x7FFFFFFF) * minimum(limit, 1 << 31) >> 31
