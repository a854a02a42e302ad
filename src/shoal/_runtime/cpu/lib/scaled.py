"""Extended-range numbers for products: a float64 `value` times two to an int64 `exponent`.

A number is rescaled only if it would leave float64's normal range, which is rare and exact. A
product that stays in range therefore has the same bits as a plain one, and costs little more.
"""

import math
import sys
from collections.abc import Callable
from typing import Any

from numba import types

from shoal._runtime.cpu.lib.compiler import inline
from shoal._runtime.cpu.lib.floats import bits_type
from shoal._runtime.cpu.lib.instructions import any_lane, call_overloaded
from shoal._runtime.cpu.lib.lanes import LanesType, any_true, convert, load, splat, store
from shoal._runtime.cpu.lib.pointers import Pointer, intrinsic, typed
from shoal._runtime.cpu.numba_internals import alloca_once_value

_FRACTION_BITS, _BIAS = 52, 1023
_LIFT = 64  # multiplying by two to this power makes any subnormal normal
_MAX_POWER = 1100  # two to this power, or its reciprocal, takes any mantissa out of range


@intrinsic
def multiply(typing: Any, value: Any, exponent: Any, factor: Any) -> Any:
    """Multiply a number by a vector of floats, and return the new `(value, exponent)`."""
    result = types.Tuple((value, exponent))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = args[0], convert(context, builder, args[2], factor, value)
        product, real = builder.fmul(left, right), left.type
        size, least = call_overloaded(builder, "fabs", product), real(sys.float_info.min)
        small = builder.fcmp_ordered("<", size, least)
        large = builder.fcmp_ordered("==", size, real(math.inf))
        parts = [alloca_once_value(builder, each) for each in (product, args[1])]
        with builder.if_then(any_lane(builder, builder.or_(small, large)), likely=False):
            for operand in left, right:  # a zero needs no rescaling, and pads a short vector
                small = builder.and_(small, builder.fcmp_ordered("!=", operand, real(0.0)))
            with builder.if_then(any_lane(builder, builder.or_(small, large)), likely=False):
                mantissas, shifts = zip(_split(builder, left), _split(builder, right), strict=True)
                builder.store(builder.fmul(*mantissas), parts[0])
                builder.store(builder.add(args[1], builder.add(*shifts)), parts[1])
        return context.make_tuple(builder, result, [builder.load(part) for part in parts])

    return result(value, exponent, factor), emit


@intrinsic
def normalize(typing: Any, value: Any, exponent: Any) -> Any:
    """Rescale a number so that its value has a magnitude in [1, 2), unless 0 or not finite."""
    result = types.Tuple((value, exponent))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mantissa, shift = _split(builder, args[0])
        return context.make_tuple(builder, result, [mantissa, builder.add(args[1], shift)])

    return result(value, exponent), emit


@typed(lambda value, exponent: value(value, LanesType(types.int64, value.count)))
def ldexp(builder: Any, value: Any, exponent: Any) -> Any:
    """Return the float64 nearest to a number."""
    result, word = alloca_once_value(builder, value), exponent.type
    with builder.if_then(any_lane(builder, builder.icmp_signed("!=", exponent, word(0))), False):
        scaled, shift = _split(builder, value)
        power = builder.add(exponent, shift)
        for symbol, limit in (">", word(_MAX_POWER)), ("<", word(-_MAX_POWER)):
            power = builder.select(builder.icmp_signed(symbol, power, limit), limit, power)
        half = builder.ashr(power, word(1))
        for part in half, builder.sub(power, half):  # only the second step can round
            bits = builder.shl(builder.add(part, word(_BIAS)), word(_FRACTION_BITS))
            scaled = builder.fmul(scaled, builder.bitcast(bits, scaled.type))
        builder.store(scaled, result)
    return builder.load(result)


def multiplier(lanes: int) -> Callable[..., None]:
    """Return a function that multiplies `count` numbers in memory. It rarely touches exponents."""

    @inline
    def multiply_at(values: Pointer, exponents: Pointer, count: int, factors: Any) -> None:
        products, shifts = multiply(load(values, count, lanes), splat(0, lanes), factors)
        store(values, count, products)
        if any_true(shifts != 0):
            store(exponents, count, shifts + load(exponents, count, lanes))

    return multiply_at


def _split(builder: Any, x: Any) -> tuple[Any, Any]:
    """Return the mantissa and the exponent of `x`, or `(x, 0)` if it is 0 or not finite."""
    real, word, size = x.type, bits_type(x), call_overloaded(builder, "fabs", x)
    tiny = builder.fcmp_ordered("<", size, real(sys.float_info.min))
    bits = builder.bitcast(builder.fmul(x, builder.select(tiny, real(2.0**_LIFT), real(1.0))), word)
    field = builder.and_(builder.lshr(bits, word(_FRACTION_BITS)), word(2 * _BIAS + 1))
    ordinary = builder.icmp_unsigned("<", builder.sub(field, word(1)), word(2 * _BIAS))
    shift = builder.sub(field, word(_BIAS))
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(shift, word(_FRACTION_BITS))), real)
    exponent = builder.sub(shift, builder.select(tiny, word(_LIFT), word(0)))
    return builder.select(ordinary, mantissa, x), builder.select(ordinary, exponent, word(0))
