"""The static arguments of the histogram primitives.

Their inputs are the *samples*, then an array of edges for each dimension, and then the weights:

- The samples are one array `[*batch, N, D]` if they are `packed`, and otherwise D arrays
  `[*batch, N]` of one type.
- Edges are float64, int64 or uint64, `[bins + 1]`, and do not decrease. They are None for a
  dimension that has a range, which for samples that are 64-bit integers lies within 2^53 of 0. If
  they do decrease, or hold NaN, a sample still goes to one of the bins or to none.
- The weights are optional, `[*batch, N]`, and of any type.

Comparisons are exact. A value x is dropped unless `edges[0] <= x <= edges[bins]`, and its bin
is otherwise the number of the edges from 1 to `bins - 1` that are at most x. The *cell* of a sample
numbers its bins in C order.
"""

import math
import struct
from collections.abc import Sequence
from math import prod
from typing import Any, Generic, NamedTuple, TypeVar

from shoal._core.arrays import Array, Spec
from shoal._core.derivative import Derivative, LinearMap, LinearMaps, zero_derivative
from shoal._core.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType, array_dtype
from shoal._core.primitive import Axes, Caller, Primitive
from shoal._ops.scatter.op import GATHER, Gather
from shoal._ops.search.rounding import lossless_dtype

Operand = TypeVar("Operand")


def bits_of_float(number: float, dtype: DType = FLOAT64) -> int:
    """Of a float64 or a float32. Those that are not negative are in the order of their bits."""
    if dtype is FLOAT64:
        return int.from_bytes(struct.pack("<d", number), "little", signed=True)
    return int.from_bytes(struct.pack("<f", number), "little")


class BinFormula(NamedTuple):
    """A value's place among the bins is `(x - origin) * scale + offset`, to within `margin`."""

    origin: int
    scale: int
    offset: int
    margin: int


class FloatRange(NamedTuple):
    """The edges of `numpy.linspace`: `i * step + low`, and then `high`.

    The product and the sum are each rounded, so no fused multiply-add may make them. Floats are
    held as their bits, since one program serves all values of an integer, but only one of a float.
    """

    low: int
    high: int
    step: int
    single: BinFormula  # in float32
    double: BinFormula


class IntegerRange(NamedTuple):
    """Edge i is `low + i * (step + rest / bins)`, rounded up, so each integer stays in its bin.

    `low` and `step` wrap to int64.
    """

    low: int
    step: int
    rest: int


class Dimension(NamedTuple):
    """`spans.py` makes those that have a range."""

    bins: int
    range: FloatRange | IntegerRange | None = None

    @property
    def linspace(self) -> tuple[int, ...]:
        """What kernels need in order to compute an edge."""
        return self.bins, *(self.range[:3] if self.range else (0, 0, 0))


class Histogram(NamedTuple):
    """The inputs to `(totals,)`, `[*batch, cells]`: counts, or sums of weights.

    Float weights are summed in float64. Other totals have `count_dtype`, and integers wrap.

    With `integers` there is one dimension, with neither a range nor edges, whose samples are bins;
    it may have no bins. With `peak` too, a second output, int64 `[*batch]`, holds the greatest
    sample, limited to [-1, 2^31 - 1]; -1 if there is none.
    """

    dimensions: tuple[Dimension, ...]
    packed: bool = False
    count_dtype: DType = INT64
    integers: bool = False
    peak: bool = False

    @property
    def cells(self) -> int:
        return prod(dimension.bins for dimension in self.dimensions)

    def total_dtype(self, weights: Spec | None) -> DType:
        return FLOAT64 if weights and weights.dtype.is_float else self.count_dtype


class Locate(NamedTuple):
    """The inputs, whose weights are None, to `(cells,)`, `[*batch, N]` of int32; -1 if dropped."""

    histogram: Histogram


class Edges(NamedTuple):
    """`(like,)` to `(edges,)`: those of a dimension with a range. `like` only names the device.

    With an integer `dtype`, and only then, that is a `IntegerRange`.
    """

    dimension: Dimension
    dtype: DType = FLOAT64


class CheckEdges(NamedTuple):
    """`(edges,)` to `(edges,)`, as their `lossless_dtype`. A decrease or a NaN is an error."""

    name: str  # of the argument


class Operands(NamedTuple, Generic[Operand]):
    samples: Sequence[Operand]
    edges: Sequence[Operand]
    weights: Operand


def split_operands(params: Histogram, inputs: Sequence[Operand]) -> Operands[Operand]:
    """The inputs, be they arrays, specs or addresses. Outputs that follow are left out."""
    dimensions = len(params.dimensions)
    count = 1 if params.packed else dimensions
    end = count + dimensions
    return Operands(inputs[:count], inputs[count:end], inputs[end])


def points_shape(params: Histogram, shape: tuple[int, ...]) -> tuple[int, ...]:
    """`[*batch, N]`, from the shape of a sample."""
    return shape[:-1] if params.packed else shape


def _infer_histogram(params: Histogram, *inputs: Any) -> tuple[Spec, ...]:
    batch, weights = points_shape(params, inputs[0].shape)[:-1], inputs[-1]
    totals = Spec((*batch, params.cells), params.total_dtype(weights))
    return (totals, Spec(batch, INT64)) if params.peak else (totals,)


def _batch_axes(params: Histogram) -> Axes:
    samples, edges, _ = split_operands(params, range(2 * len(params.dimensions) + 1))
    return *[0] * len(samples), *[None] * len(edges), 0


def _infer_edges(params: Edges, like: Spec) -> tuple[Spec, ...]:
    return (Spec((params.dimension.bins + 1,), params.dtype),)


HISTOGRAM = Primitive(
    "histogram",
    infer=_infer_histogram,
    batch_axes=_batch_axes,
    output_batch_axis=0,
)
LOCATE = Primitive(
    "histogram_locate",
    infer=lambda params, first, *_: (Spec(points_shape(params.histogram, first.shape), INT32),),
    derivative=zero_derivative,
    batch_axes=lambda params: _batch_axes(params.histogram),
    output_batch_axis=0,
)
CHECK_EDGES = Primitive(
    "histogram_check_edges",
    infer=lambda params, edges: (Spec(edges.shape, lossless_dtype(edges.dtype)),),
    batch_axes=(None,),
    output_batch_axis=0,
)
EDGES = Primitive(
    "histogram_edges",
    infer=_infer_edges,
    derivative=zero_derivative,
    batch_axes=(None,),
    output_batch_axis=0,
)


@HISTOGRAM.define_derivative
def _derivative(params: Histogram, inputs: Sequence[Array], _: Sequence[Array]) -> Derivative:
    *binning, weights = inputs
    if weights is None or not array_dtype(weights.dtype, "weights").is_float:
        return zero_derivative()
    dtype = weights.dtype

    def maps(call: Caller, *saved: Array) -> LinearMaps:
        def adjoint(totals: Array) -> Array:
            (cells,) = call(LOCATE, Locate(params), *saved, None)
            return call(GATHER, Gather(-1), call.cast(totals, dtype), cells)[0]

        return {len(saved): LinearMap(lambda w: call(HISTOGRAM, params, *saved, w)[0], adjoint)}

    return Derivative(tuple(binning), maps)


@CHECK_EDGES.define_derivative
def _conversion(
    params: CheckEdges, inputs: Sequence[Array], outputs: Sequence[Array]
) -> Derivative:
    given, made = inputs[0].dtype, outputs[0].dtype
    if not array_dtype(given, params.name).is_float:
        return zero_derivative()

    def maps(call: Caller) -> LinearMaps:
        return {0: LinearMap(lambda x: call.cast(x, made), lambda x: call.cast(x, given))}

    return Derivative((), maps)


_ROUNDING = {FLOAT32: 2.0**-24, FLOAT64: 2.0**-53}
# Ends and scales within this factor of 1 neither overflow nor underflow.
_SAFE = {FLOAT32: 1e30, FLOAT64: 1e290}
_FORMATS = {FLOAT32: ("4f", "4I"), FLOAT64: ("4d", "4q")}  # of a formula, and of its bits

NO_FORMULA = {real: BinFormula(0, 0, 0, bits_of_float(math.inf, real)) for real in _SAFE}


def float_dimension(bins: int, low: float, high: float) -> Dimension:
    step = (high - low) / bins
    formulas = (_formula(bins, low, high, step, real) for real in (FLOAT32, FLOAT64))
    return Dimension(
        bins, FloatRange(*struct.unpack("3q", struct.pack("3d", low, high, step)), *formulas)
    )


def integer_dimension(bins: int, low: int, high: int) -> Dimension:
    words = low, *divmod(high - low, bins)
    return Dimension(bins, IntegerRange(*((word + 2**63) % 2**64 - 2**63 for word in words)))


def _formula(bins: int, low: float, high: float, step: float, real: DType) -> BinFormula:
    farthest = max(-low, high)
    if not step or max(farthest, scale := 1 / step, step) > _SAFE[real]:
        return NO_FORMULA[real]
    origin = low if real is FLOAT64 else struct.unpack("f", struct.pack("f", low))[0]
    offset = (origin - low) * scale
    # Five roundings in the formula, and those that made the edges; each with some to spare.
    margin = 6 * _ROUNDING[real] * (bins + 2 + abs(offset))
    margin += 2 * _ROUNDING[FLOAT64] * (4 * bins + farthest * scale)
    floats, words = _FORMATS[real]
    return BinFormula(*struct.unpack(words, struct.pack(floats, origin, scale, offset, margin)))
