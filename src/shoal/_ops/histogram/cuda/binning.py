"""What `binning.cuh` needs to know of each dimension."""

import math
from typing import NamedTuple

import numpy as np

from shoal._core.algorithm import DeviceFacts
from shoal._core.dtypes import FLOAT32, FLOAT64, UINT64, DType, promoted, scalar_bits
from shoal._core.sizes import power_of_two, round_up
from shoal._ops.histogram.cuda import tuning
from shoal._ops.histogram.params import Dimension, Histogram

_ROUNDING = {FLOAT32: 2.0**-24, FLOAT64: 2.0**-53}
# Ends and scales within this factor of 1 neither overflow nor underflow.
_SAFE = {FLOAT32: 1e30, FLOAT64: 1e290}


class _Formula(NamedTuple):
    """A value's place among the bins is `(x - origin) * scale + offset`, to within `margin`."""

    origin: float = 0
    scale: float = 0
    offset: float = 0
    margin: float = math.inf


class Binning(NamedTuple):
    real: DType
    searched: int  # a bit for each dimension
    tree_bytes: int
    words: list[int]


def linspace_words(dimension: Dimension, dtype: DType = FLOAT64) -> list[int]:
    """A `Linspace`, or for an integer type a `WholeLinspace`."""
    bins, (low, high) = dimension.bins, dimension.range or (0, 0)
    if dtype is FLOAT64:
        numbers = low, high, (high - low) / max(bins, 1)
        return [bins, *(scalar_bits(number, FLOAT64, "range") for number in numbers)]
    whole = low % 2**64, *divmod(high - low, bins)
    return [bins, *(scalar_bits(number, UINT64, "range") for number in whole)]


def binning_of(facts: DeviceFacts, params: Histogram, value: DType) -> Binning:
    dimensions, real = params.dimensions, promoted(value, FLOAT32)
    if any(d.range and _formula(d, real).margin > tuning.FLOAT32_MARGIN for d in dimensions):
        real = FLOAT64
    words, searched, nodes = [], 0, 0
    for at, dimension in enumerate(dimensions):
        formula, leaves = _formula(dimension, real), power_of_two(dimension.bins)
        words += linspace_words(dimension)
        words += [scalar_bits(number, real, "range") for number in formula]
        words += [nodes, leaves.bit_length() - 1]
        if formula.margin > tuning.MOST_MARGIN and not params.integers:
            searched, nodes = searched | 1 << at, nodes + leaves + 1
    fits = nodes * real.size <= facts.shared_bytes * tuning.TREE_SHARE
    return Binning(real, searched, round_up(nodes * real.size * fits, 16), words)


def _formula(dimension: Dimension, real: DType) -> _Formula:
    if dimension.range is None or not dimension.step:
        return _Formula()
    (low, high), scale, bins = dimension.range, 1 / dimension.step, dimension.bins
    farthest = max(abs(low), abs(high))
    if max(farthest, scale, dimension.step) > _SAFE[real]:
        return _Formula()
    origin = float(np.array(low, real.name))
    offset = (origin - low) * scale
    # Five roundings in the formula, and those that made the edges; each with some to spare.
    margin = 6 * _ROUNDING[real] * (bins + 2 + abs(offset))
    margin += 2 * _ROUNDING[FLOAT64] * (4 * bins + farthest * scale)
    return _Formula(origin, scale, offset, margin)
