"""Math functions of float32 or float64 vectors. Kernels cannot call the C library's."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from llvmlite import ir

from shoal._core.dtypes import FLOAT64
from shoal._runtime.cpu.lib.instructions import call_overloaded
from shoal._runtime.cpu.lib.lanes import converter
from shoal._runtime.cpu.lib.pointers import typed


class _Format(NamedTuple):
    fraction_bits: int
    bias: int
    # log 2 as a sum (Cody-Waite). The first part times any exponent is exact.
    log_two: tuple[float, float]
    # The lowest degree at which the Taylor series of exp errs by less than a tenth of an ulp.
    degree: int


_SINGLE = _Format(23, 127, (0.693359375, -2.1219444005469057e-4), 7)
_DOUBLE = _Format(52, 1023, (6.93147180369123816490e-1, 1.90821492927058770002e-10), 13)

_unary = typed(lambda x: x(x))


@_unary
def exp_neg(builder: Any, x: Any) -> Any:
    """Return exp(x) for x <= 0 within an ulp, as 2^n exp(r) where x = n log 2 + r."""
    real, word = x.type, bits_type(x)
    fraction_bits, bias, log_two, degree = _DOUBLE if word.element.width == 64 else _SINGLE
    # Scale 2^n up and the series down, so that only their product can be subnormal.
    lift = fraction_bits + 3
    # Adding this rounds to an integer, and leaves the exponent of 2^(n + lift) in the low bits.
    rounder = real(1.5 * 2**fraction_bits + bias + lift)
    rounded = _fmuladd(builder, x, real(1 / math.log(2)), rounder)
    n, r = builder.fsub(rounded, rounder), x
    for part in log_two:
        r = _fmuladd(builder, n, real(-part), r)
    series = _polynomial(builder, r, [2.0**-lift / math.factorial(k) for k in range(degree + 1)])
    power = builder.bitcast(builder.shl(builder.bitcast(rounded, word), word(fraction_bits)), real)
    vanishes = builder.fcmp_ordered("<", x, real(-(bias + fraction_bits + 1) * math.log(2)))
    return builder.select(vanishes, real(0.0), builder.fmul(series, power))


@_unary
def log(builder: Any, x: Any) -> Any:
    """Return log(x) for float64 x >= 1 within an ulp.

    With x = 2^n (1 + f) and s = f / (2 + f), the result is n log 2 + 2 atanh(s). The series is
    arranged as a correction to f, which is exact.
    """
    real, word, shift = x.type, bits_type(x), bits_type(x)(_DOUBLE.fraction_bits)
    bits = builder.bitcast(x, word)
    n = builder.ashr(builder.sub(bits, builder.bitcast(real(math.sqrt(0.5)), word)), shift)
    f = builder.fsub(builder.bitcast(builder.sub(bits, builder.shl(n, shift)), real), real(1.0))
    s = builder.fdiv(f, builder.fadd(f, real(2.0)))
    series = _polynomial(builder, builder.fmul(s, s), [0.0, *(2 / k for k in range(3, 23, 2))])
    n, (high, low) = builder.sitofp(n, real), _DOUBLE.log_two
    half = builder.fmul(builder.fmul(f, f), real(0.5))
    small = _fmuladd(builder, s, builder.fadd(half, series), builder.fmul(n, real(low)))
    result = _fmuladd(builder, n, real(high), builder.fsub(f, builder.fsub(half, small)))
    return builder.select(builder.fcmp_ordered("<", x, real(math.inf)), result, x)


sqrt = _unary(lambda builder, x: call_overloaded(builder, "sqrt", x))
floor = _unary(lambda builder, x: call_overloaded(builder, "floor", x))
absolute = _unary(lambda builder, x: call_overloaded(builder, "fabs", x))
as_doubles = converter(FLOAT64)


def bits_type(x: Any) -> Any:
    """Return the integer vector type that holds the bits of `x`."""
    return ir.VectorType(ir.IntType(64 if x.type.element == ir.DoubleType() else 32), x.type.count)


def _fmuladd(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    """Emit a multiply-add, which is fused if the processor can."""
    return call_overloaded(builder, "fmuladd", left, right, addend)


multiply_add = typed(lambda left, right, addend: left(left, left, left))(_fmuladd)


def _polynomial(builder: Any, x: Any, coefficients: Sequence[float]) -> Any:
    """Evaluate by Horner's rule. `coefficients` start with the constant term."""
    total = x.type(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = _fmuladd(builder, total, x, x.type(coefficient))
    return total
