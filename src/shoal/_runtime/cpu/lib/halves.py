"""Conversions between the bits of 16-bit floats and wider floats, as LLVM instructions.

Numba has no 16-bit floats. These functions take a scalar or a vector, and use no branches and no
processor-specific instructions. Widening and then narrowing preserves every bit, even of a NaN.
"""

from typing import Any

from llvmlite import ir

from shoal._core.dtypes import BFLOAT16, DType

_INFINITY = 0x7F800000
_REBIAS = (127 - 15) << 23  # from float16's exponent to float32's


def widen(builder: Any, half: Any, dtype: DType) -> Any:
    """Return the float32 that equals the 16-bit float with the bits `half`."""
    word, single = _like(half, ir.IntType(32)), _like(half, ir.FloatType())
    bits = builder.zext(half, word)
    if dtype is BFLOAT16:
        return builder.bitcast(builder.shl(bits, word(16)), single)
    magnitude = builder.and_(bits, word(0x7FFF))
    special = builder.icmp_unsigned(">=", magnitude, word(0x7C00))
    rebias = builder.select(special, word(2 * _REBIAS), word(_REBIAS))
    normal = builder.add(builder.shl(magnitude, word(13)), rebias)
    subnormal = builder.fmul(builder.sitofp(magnitude, single), single(2.0**-24))
    small = builder.icmp_unsigned("<", magnitude, word(0x400))
    wide = builder.select(small, builder.bitcast(subnormal, word), normal)
    sign = builder.shl(builder.xor(bits, magnitude), word(16))
    return builder.bitcast(builder.or_(wide, sign), single)


def narrow(builder: Any, value: Any, dtype: DType) -> Any:
    """Round a float32 or float64 to nearest, ties to even, and return the 16-bit float's bits."""
    word, single = _like(value, ir.IntType(32)), _like(value, ir.FloatType())
    bits = builder.bitcast(value, word) if value.type == single else _round_to_odd(builder, value)
    magnitude = builder.and_(bits, word(0x7FFFFFFF))
    if dtype is BFLOAT16:
        dropped, infinity = 16, 0x7F80
        rounded = _shift_to_nearest(builder, magnitude, dropped)
    else:
        dropped, infinity = 13, 0x7C00
        normal = _shift_to_nearest(builder, builder.sub(magnitude, word(_REBIAS)), dropped)
        overflows = builder.icmp_unsigned(">", normal, word(infinity))
        normal = builder.select(overflows, word(infinity), normal)
        # Floats just above 0.5 are spaced as float16's subnormals are, so adding it rounds to one.
        shifted = builder.fadd(builder.bitcast(magnitude, single), single(0.5))
        subnormal = builder.sub(builder.bitcast(shifted, word), word(0x3F000000))
        small = builder.icmp_unsigned("<", magnitude, word(_REBIAS + (1 << 23)))
        rounded = builder.select(small, subnormal, normal)

    # A NaN keeps the top of its payload, and must not become an infinity if that is zero.
    nan = builder.and_(builder.lshr(magnitude, word(dropped)), word(0x7FFF))
    nan = builder.select(builder.icmp_unsigned("==", nan, word(infinity)), word(0x7FFF), nan)
    half = builder.select(builder.icmp_unsigned(">", magnitude, word(_INFINITY)), nan, rounded)
    sign = builder.lshr(builder.xor(bits, magnitude), word(16))
    return builder.trunc(builder.or_(half, sign), _like(value, ir.IntType(16)))


def _like(value: Any, scalar: Any) -> Any:
    """Return the type `scalar`, with as many lanes as `value` has."""
    vector = isinstance(value.type, ir.VectorType)
    return ir.VectorType(scalar, value.type.count) if vector else scalar


def _shift_to_nearest(builder: Any, bits: Any, dropped: int) -> Any:
    word = bits.type
    odd = builder.and_(builder.lshr(bits, word(dropped)), word(1))
    bias = builder.add(odd, word((1 << dropped - 1) - 1))
    return builder.lshr(builder.add(bits, bias), word(dropped))


def _round_to_odd(builder: Any, value: Any) -> Any:
    """Round a float64 to float32 bits, to odd, so that a second rounding adds no error."""
    word, long = _like(value, ir.IntType(32)), _like(value, ir.IntType(64))
    nearest = builder.fptrunc(value, _like(value, ir.FloatType()))
    restored = builder.fpext(nearest, value.type)
    inexact = builder.fcmp_ordered("!=", restored, value)
    grew = builder.icmp_unsigned(">", builder.bitcast(restored, long), builder.bitcast(value, long))
    bits = builder.bitcast(nearest, word)
    truncated = builder.sub(bits, builder.zext(grew, word))
    return builder.select(inexact, builder.or_(truncated, word(1)), bits)
