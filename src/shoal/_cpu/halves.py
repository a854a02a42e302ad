"""Conversions between the bits of 16-bit floats and wider floats, as LLVM instructions.

Numba has no such types. These use no branch, so loops over them vectorise, and no instruction
that only some processors have. Widening and then narrowing gives back the same bits, NaNs too.
"""

from typing import Any

from llvmlite import ir

from shoal._core.dtypes import BFLOAT16, DType

_HALF, _WORD, _FLOAT, _DOUBLE = ir.IntType(16), ir.IntType(32), ir.FloatType(), ir.DoubleType()
_INFINITY = 0x7F800000
_REBIAS = (127 - 15) << 23  # from float16's exponent to float32's


def widen(builder: Any, half: Any, dtype: DType) -> Any:
    """The float32 that equals the element with the bits `half`."""
    bits = builder.zext(half, _WORD)
    if dtype is BFLOAT16:
        return builder.bitcast(builder.shl(bits, _WORD(16)), _FLOAT)
    magnitude = builder.and_(bits, _WORD(0x7FFF))
    special = builder.icmp_unsigned(">=", magnitude, _WORD(0x7C00))
    rebias = builder.select(special, _WORD(2 * _REBIAS), _WORD(_REBIAS))
    normal = builder.add(builder.shl(magnitude, _WORD(13)), rebias)
    subnormal = builder.fmul(builder.sitofp(magnitude, _FLOAT), _FLOAT(2.0**-24))
    small = builder.icmp_unsigned("<", magnitude, _WORD(0x400))
    wide = builder.select(small, builder.bitcast(subnormal, _WORD), normal)
    sign = builder.shl(builder.xor(bits, magnitude), _WORD(16))
    return builder.bitcast(builder.or_(wide, sign), _FLOAT)


def narrow(builder: Any, value: Any, dtype: DType) -> Any:
    """The bits of the element nearest to a float32 or float64 `value`, with ties to even."""
    bits = _round_to_odd(builder, value) if value.type == _DOUBLE else builder.bitcast(value, _WORD)
    magnitude = builder.and_(bits, _WORD(0x7FFFFFFF))
    if dtype is BFLOAT16:
        dropped, infinity = 16, 0x7F80
        rounded = _shift_to_nearest(builder, magnitude, dropped)
    else:
        dropped, infinity = 13, 0x7C00
        normal = _shift_to_nearest(builder, builder.sub(magnitude, _WORD(_REBIAS)), dropped)
        overflows = builder.icmp_unsigned(">", normal, _WORD(infinity))
        normal = builder.select(overflows, _WORD(infinity), normal)
        # Floats just above 0.5 are spaced as float16's subnormals are, so adding it rounds to one.
        shifted = builder.fadd(builder.bitcast(magnitude, _FLOAT), _FLOAT(0.5))
        subnormal = builder.sub(builder.bitcast(shifted, _WORD), _WORD(0x3F000000))
        small = builder.icmp_unsigned("<", magnitude, _WORD(_REBIAS + (1 << 23)))
        rounded = builder.select(small, subnormal, normal)

    # A NaN keeps the top of its payload, and must not become an infinity if that is zero.
    nan = builder.and_(builder.lshr(magnitude, _WORD(dropped)), _WORD(0x7FFF))
    nan = builder.select(builder.icmp_unsigned("==", nan, _WORD(infinity)), _WORD(0x7FFF), nan)
    half = builder.select(builder.icmp_unsigned(">", magnitude, _WORD(_INFINITY)), nan, rounded)
    sign = builder.lshr(builder.xor(bits, magnitude), _WORD(16))
    return builder.trunc(builder.or_(half, sign), _HALF)


def _shift_to_nearest(builder: Any, bits: Any, dropped: int) -> Any:
    odd = builder.and_(builder.lshr(bits, _WORD(dropped)), _WORD(1))
    bias = builder.add(odd, _WORD((1 << dropped - 1) - 1))
    return builder.lshr(builder.add(bits, bias), _WORD(dropped))


def _round_to_odd(builder: Any, value: Any) -> Any:
    """The bits of a float32 that rounds to any narrower type as the float64 `value` would."""
    nearest = builder.fptrunc(value, _FLOAT)
    restored = builder.fpext(nearest, _DOUBLE)
    long = ir.IntType(64)
    inexact = builder.fcmp_ordered("!=", restored, value)
    grew = builder.icmp_unsigned(">", builder.bitcast(restored, long), builder.bitcast(value, long))
    bits = builder.bitcast(nearest, _WORD)
    truncated = builder.sub(bits, builder.zext(grew, _WORD))
    return builder.select(inexact, builder.or_(truncated, _WORD(1)), bits)
