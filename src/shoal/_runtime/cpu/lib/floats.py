"""Functions of float32 or float64 lanes. Kernels cannot call the C library's."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from llvmlite import ir

from shoal._core.dtypes import FLOAT64
from shoal._runtime.cpu.lib.instructions import call_llvm
from shoal._runtime.cpu.lib.lanes import converter
from shoal._runtime.cpu.lib.pointers import intrinsic


class _Format(NamedTuple):
    fraction_bits: int
    bias: int
    # The two parts of log 2. The first has so few bits that its product with an exponent is exact.
    log_two: tuple[float, float]
    # Of the series for exp, the first degree that leaves a remainder below a tenth of an ulp.
    degree: int


_SINGLE = _Format(23, 127, (0.693359375, -2.1219444005469057e-4), 7)
_DOUBLE = _Format(52, 1023, (6.93147180369123816490e-1, 1.90821492927058770002e-10), 13)


def _unary(body: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    @intrinsic
    def function(typing: Any, value: Any) -> Any:
        return value(value), lambda context, builder, signature, args: body(builder, args[0])

    return function


@_unary
def exp_neg(builder: Any, x: Any) -> Any:
    """exp(x) for an x that is not positive, within an ulp: 2^n exp(r), where x = n log 2 + r."""
    real, word = x.type, words_like(x)
    fraction_bits, bias, log_two, degree = _DOUBLE if word.element.width == 64 else _SINGLE
    # 2^n is raised, and the series lowered, so that only their product can be subnormal.
    lift = fraction_bits + 3
    # Adding this rounds to an integer, and leaves the exponent of 2^(n + lift) in the low bits.
    rounder = real(1.5 * 2**fraction_bits + bias + lift)
    rounded = _multiply_add(builder, x, real(1 / math.log(2)), rounder)
    n, r = builder.fsub(rounded, rounder), x
    for part in log_two:
        r = _multiply_add(builder, n, real(-part), r)
    series = _polynomial(builder, r, [2.0**-lift / math.factorial(k) for k in range(degree + 1)])
    power = builder.bitcast(builder.shl(builder.bitcast(rounded, word), word(fraction_bits)), real)
    vanishes = builder.fcmp_ordered("<", x, real(-(bias + fraction_bits + 1) * math.log(2)))
    return builder.select(vanishes, real(0.0), builder.fmul(series, power))


@_unary
def log(builder: Any, x: Any) -> Any:
    """log(x) for a float64 that is not below 1, within an ulp.

    With x = 2^n (1 + f) and s = f / (2 + f), that is n log 2 + 2 atanh(s). The series is arranged
    as a correction to f, which is exact.
    """
    real, word, shift = x.type, words_like(x), words_like(x)(_DOUBLE.fraction_bits)
    bits = builder.bitcast(x, word)
    n = builder.ashr(builder.sub(bits, builder.bitcast(real(math.sqrt(0.5)), word)), shift)
    f = builder.fsub(builder.bitcast(builder.sub(bits, builder.shl(n, shift)), real), real(1.0))
    s = builder.fdiv(f, builder.fadd(f, real(2.0)))
    series = _polynomial(builder, builder.fmul(s, s), [0.0, *(2 / k for k in range(3, 23, 2))])
    n, (high, low) = builder.sitofp(n, real), _DOUBLE.log_two
    half = builder.fmul(builder.fmul(f, f), real(0.5))
    small = _multiply_add(builder, s, builder.fadd(half, series), builder.fmul(n, real(low)))
    result = _multiply_add(builder, n, real(high), builder.fsub(f, builder.fsub(half, small)))
    return builder.select(builder.fcmp_ordered("<", x, real(math.inf)), result, x)


@_unary
def sqrt(builder: Any, x: Any) -> Any:
    return _overloaded(builder, "sqrt", x)


def magnitudes(builder: Any, x: Any) -> Any:
    return _overloaded(builder, "fabs", x)


absolute, as_doubles = _unary(magnitudes), converter(FLOAT64)


def words_like(x: Any) -> Any:
    """The integer type that holds the bits of `x`."""
    return ir.VectorType(ir.IntType(64 if x.type.element == ir.DoubleType() else 32), x.type.count)


def _overloaded(builder: Any, name: str, *args: Any) -> Any:
    real = args[0].type
    is_vector = isinstance(real, ir.VectorType)
    kind = f"v{real.count}{real.element.intrinsic_name}" if is_vector else real.intrinsic_name
    return call_llvm(builder, f"llvm.{name}.{kind}", real, *args)


def _multiply_add(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    """Fused, if the processor can."""
    return _overloaded(builder, "fmuladd", left, right, addend)


def _polynomial(builder: Any, x: Any, coefficients: Sequence[float]) -> Any:
    """`coefficients` start with the constant term."""
    total = x.type(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = _multiply_add(builder, total, x, x.type(coefficient))
    return total
