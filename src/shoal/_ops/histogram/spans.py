"""Works out what kernels need to know of equal bins."""

import math
import struct

from shoal._core.dtypes import FLOAT32, FLOAT64, DType
from shoal._ops.histogram.op import Dimension, Formula, Span, WholeSpan, bits_of_float

_ROUNDING = {FLOAT32: 2.0**-24, FLOAT64: 2.0**-53}
# Ends and scales within this factor of 1 neither overflow nor underflow.
_SAFE = {FLOAT32: 1e30, FLOAT64: 1e290}
_FORMATS = {FLOAT32: ("4f", "4I"), FLOAT64: ("4d", "4q")}  # of a formula, and of its bits

NO_FORMULA = {real: Formula(0, 0, 0, bits_of_float(math.inf, real)) for real in _SAFE}


def spanning(bins: int, low: float, high: float) -> Dimension:
    step = (high - low) / bins
    formulas = (_formula(bins, low, high, step, real) for real in (FLOAT32, FLOAT64))
    return Dimension(
        bins, Span(*struct.unpack("3q", struct.pack("3d", low, high, step)), *formulas)
    )


def spanning_integers(bins: int, low: int, high: int) -> Dimension:
    words = low, *divmod(high - low, bins)
    return Dimension(bins, WholeSpan(*((word + 2**63) % 2**64 - 2**63 for word in words)))


def _formula(bins: int, low: float, high: float, step: float, real: DType) -> Formula:
    farthest = max(-low, high)
    if not step or max(farthest, scale := 1 / step, step) > _SAFE[real]:
        return NO_FORMULA[real]
    origin = low if real is FLOAT64 else struct.unpack("f", struct.pack("f", low))[0]
    offset = (origin - low) * scale
    # Five roundings in the formula, and those that made the edges; each with some to spare.
    margin = 6 * _ROUNDING[real] * (bins + 2 + abs(offset))
    margin += 2 * _ROUNDING[FLOAT64] * (4 * bins + farthest * scale)
    floats, words = _FORMATS[real]
    return Formula(*struct.unpack(words, struct.pack(floats, origin, scale, offset, margin)))
