"""What `binning.cuh` needs to know of each dimension."""

from typing import NamedTuple

from shoal._core.algorithm import DeviceFacts
from shoal._core.dtypes import FLOAT32, FLOAT64, DType, promoted
from shoal._core.sizes import power_of_two, round_up
from shoal._ops.histogram.cuda import tuning
from shoal._ops.histogram.params import Dimension, Formula, Histogram, Span, bits_of_float
from shoal._ops.histogram.spans import NO_FORMULA


class Binning(NamedTuple):
    real: DType
    searched: int  # a bit for each dimension
    tree_bytes: int
    words: list[int]


def binning_of(facts: DeviceFacts, params: Histogram, value: DType) -> Binning:
    dimensions, real = params.dimensions, promoted(value, FLOAT32)
    most = bits_of_float(tuning.FLOAT32_MARGIN, FLOAT32)
    if real is FLOAT32 and any(d.range and _formula(d, real).margin > most for d in dimensions):
        real = FLOAT64
    words, searched, nodes = [], 0, 0
    for at, dimension in enumerate(dimensions):
        formula, leaves = _formula(dimension, real), power_of_two(dimension.bins)
        words += [*dimension.linspace, *formula, nodes, leaves.bit_length() - 1]
        if formula.margin > bits_of_float(tuning.MOST_MARGIN, real) and not params.integers:
            searched, nodes = searched | 1 << at, nodes + leaves + 1
    fits = nodes * real.size <= facts.shared_bytes * tuning.TREE_SHARE
    return Binning(real, searched, round_up(nodes * real.size * fits, 16), words)


def _formula(dimension: Dimension, real: DType) -> Formula:
    if not isinstance(span := dimension.range, Span):
        return NO_FORMULA[real]
    return span.single if real is FLOAT32 else span.double
