"""Numbers of unlimited range, as float64 lanes times two to the power of int64 lanes.

A number is rescaled only where it would leave float64's normal range, which is rare and exact. So
a product that stays inside has the bits of a plain one, and costs little more.
"""

import math
import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from shoal._runtime.cpu.compiler import inline
from shoal._runtime.cpu.lib.floats import magnitudes, words_like
from shoal._runtime.cpu.lib.lanes import LanesType, any_true, convert, load, splat, store
from shoal._runtime.cpu.lib.pointers import Pointer, intrinsic

_FRACTION_BITS, _BIAS = 52, 1023
_LIFT = 64  # makes any subnormal normal
_FAR = 1100  # two to this power, or its reciprocal, takes any mantissa out of range


@intrinsic
def multiply(typing: Any, value: Any, exponent: Any, factor: Any) -> Any:
    """The value and the exponent of a number times float lanes."""
    result = types.Tuple((value, exponent))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = args[0], convert(context, builder, args[2], factor, value)
        product, real = builder.fmul(left, right), left.type
        size, least = magnitudes(builder, product), real(sys.float_info.min)
        small = builder.fcmp_ordered("<", size, least)
        large = builder.fcmp_ordered("==", size, real(math.inf))
        parts = [cgutils.alloca_once_value(builder, each) for each in (product, args[1])]
        with builder.if_then(_any(builder, builder.or_(small, large)), likely=False):
            for operand in left, right:  # a zero needs no rescaling, and pads a short vector
                small = builder.and_(small, builder.fcmp_ordered("!=", operand, real(0.0)))
            with builder.if_then(_any(builder, builder.or_(small, large)), likely=False):
                mantissas, shifts = zip(_split(builder, left), _split(builder, right), strict=True)
                builder.store(builder.fmul(*mantissas), parts[0])
                builder.store(builder.add(args[1], builder.add(*shifts)), parts[1])
        return context.make_tuple(builder, result, [builder.load(part) for part in parts])

    return result(value, exponent, factor), emit


@intrinsic
def normalize(typing: Any, value: Any, exponent: Any) -> Any:
    """The same number, with a magnitude from 1 to 2 unless it is 0 or not finite."""
    result = types.Tuple((value, exponent))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mantissa, shift = _split(builder, args[0])
        return context.make_tuple(builder, result, [mantissa, builder.add(args[1], shift)])

    return result(value, exponent), emit


@intrinsic
def ldexp(typing: Any, value: Any, exponent: Any) -> Any:
    """The float64 nearest to a number."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result, word = cgutils.alloca_once_value(builder, args[0]), args[1].type
        with builder.if_then(_any(builder, builder.icmp_signed("!=", args[1], word(0))), False):
            scaled, shift = _split(builder, args[0])
            power = builder.add(args[1], shift)
            for symbol, limit in (">", word(_FAR)), ("<", word(-_FAR)):
                power = builder.select(builder.icmp_signed(symbol, power, limit), limit, power)
            half = builder.ashr(power, word(1))
            for part in half, builder.sub(power, half):  # only the second step can round
                bits = builder.shl(builder.add(part, word(_BIAS)), word(_FRACTION_BITS))
                scaled = builder.fmul(scaled, builder.bitcast(bits, scaled.type))
            builder.store(scaled, result)
        return builder.load(result)

    return value(value, LanesType(types.int64, value.count)), emit


def multiplier(lanes: int) -> Callable[..., None]:
    """The step that multiplies `count` numbers in memory. Their exponents are seldom touched."""

    @inline
    def multiply_at(values: Pointer, exponents: Pointer, count: int, factors: Any) -> None:
        products, shifts = multiply(load(values, count, lanes), splat(0, lanes), factors)
        store(values, count, products)
        if any_true(shifts != 0):
            store(exponents, count, shifts + load(exponents, count, lanes))

    return multiply_at


def _split(builder: Any, x: Any) -> tuple[Any, Any]:
    """The mantissa and the exponent of `x`; or `x` and 0, if it is 0 or not finite."""
    real, word, size = x.type, words_like(x), magnitudes(builder, x)
    tiny = builder.fcmp_ordered("<", size, real(sys.float_info.min))
    bits = builder.bitcast(builder.fmul(x, builder.select(tiny, real(2.0**_LIFT), real(1.0))), word)
    field = builder.and_(builder.lshr(bits, word(_FRACTION_BITS)), word(2 * _BIAS + 1))
    ordinary = builder.icmp_unsigned("<", builder.sub(field, word(1)), word(2 * _BIAS))
    shift = builder.sub(field, word(_BIAS))
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(shift, word(_FRACTION_BITS))), real)
    exponent = builder.sub(shift, builder.select(tiny, word(_LIFT), word(0)))
    return builder.select(ordinary, mantissa, x), builder.select(ordinary, exponent, word(0))


def _any(builder: Any, flags: Any) -> Any:
    bits = ir.IntType(flags.type.count)
    return builder.icmp_unsigned("!=", builder.bitcast(flags, bits), bits(0))
