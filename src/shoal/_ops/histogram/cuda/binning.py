"""What `binning.cuh` needs to know of each dimension."""

from typing import NamedTuple

from shoal._core.algorithm import DeviceProps
from shoal._core.dtypes import FLOAT32, FLOAT64, DType, promote_types
from shoal._core.sizes import next_power_of_2, round_up
from shoal._ops.histogram.cuda import tuning
from shoal._ops.histogram.op import (
    NO_FORMULA,
    BinFormula,
    Dimension,
    FloatRange,
    Histogram,
    bits_of_float,
)


class Binning(NamedTuple):
    real: DType
    searched: int  # a bit for each dimension
    tree_bytes: int
    words: list[int]


def binning_of(props: DeviceProps, params: Histogram, value: DType) -> Binning:
    dimensions, real = params.dimensions, promote_types(value, FLOAT32)
    most = bits_of_float(tuning.FLOAT32_MARGIN, FLOAT32)
    if real is FLOAT32 and any(d.range and _formula(d, real).margin > most for d in dimensions):
        real = FLOAT64
    words, searched, nodes = [], 0, 0
    for at, dimension in enumerate(dimensions):
        formula, leaves = _formula(dimension, real), next_power_of_2(dimension.bins)
        words += [*dimension.linspace, *formula, nodes, leaves.bit_length() - 1]
        if formula.margin > bits_of_float(tuning.MOST_MARGIN, real) and not params.integers:
            searched, nodes = searched | 1 << at, nodes + leaves + 1
    fits = nodes * real.size <= props.shared_bytes * tuning.TREE_SHARE
    return Binning(real, searched, round_up(nodes * real.size * fits, 16), words)


def _formula(dimension: Dimension, real: DType) -> BinFormula:
    if not isinstance(span := dimension.range, FloatRange):
        return NO_FORMULA[real]
    return span.single if real is FLOAT32 else span.double
