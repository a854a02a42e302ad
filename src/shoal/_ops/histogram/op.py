"""The histogram primitives: static parameters, shapes and derivatives.

Their inputs are the *samples*, then an array of bin edges for each dimension, and then the weights.

- The samples are one array `[*batch, N, D]` if they are `packed`, and otherwise D arrays
  `[*batch, N]` of one dtype. Each slice of N samples has its own histogram.
- Edges are float64, int64 or uint64, have the shape `[bins + 1]`, and do not decrease. If they do
  decrease or hold NaN, a sample still goes to one bin or to none. They are None for a dimension
  that has a range. For samples that are 64-bit integers, a range must lie within 2^53 of 0.
- The weights are optional, have the shape `[*batch, N]`, and may have any dtype. Complex weights
  are floats of shape `[*batch, N, 2]`.

Comparisons are exact. A value x is dropped unless `edges[0] <= x <= edges[bins]`. Otherwise its bin
is the number of inner edges that are at most x. A sample's *flat bin* combines its bins in C order.

With `flow`, nothing is dropped, and each dimension has two more bins. The first takes the values
below `edges[0]`, and the last takes those above `edges[bins]` and NaN.
"""

import functools
import struct
from collections.abc import Sequence
from math import inf, prod
from typing import Any, NamedTuple, TypeVar

from shoal._core.arrays import Array, Spec
from shoal._core.derivative import Derivative, LinearMap, LinearMaps, zero_derivative
from shoal._core.dtypes import FLOAT32, FLOAT64, INT32, INT32_MAX, INT64, DType, scalar_bits
from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Axes, Caller, Primitive
from shoal._core.symbolic import exceeds
from shoal._ops.linear import cast_map, dtype_of
from shoal._ops.scatter.op import GATHER, Gather
from shoal._ops.search.op import Search
from shoal._ops.search.rounding import lossless_dtype

T = TypeVar("T")


def bits_of_float(number: float, dtype: DType = FLOAT64) -> int:
    """Return the bits of a float64 or float32. Non-negative floats are ordered like their bits."""
    return scalar_bits(number, dtype, "a constant")


class BinFormula(NamedTuple):
    """The fractional bin of x is `(x - origin) * scale + offset`, to within `margin`."""

    origin: int
    scale: int
    offset: int
    margin: int


class FloatRange(NamedTuple):
    """Equal bins with the edges of `numpy.linspace`: `i * step + low`, and finally `high`.

    The product and the sum are rounded separately, so kernels must not use a fused multiply-add.
    Floats are stored as their bits, because an integer can be a symbol and a float cannot.
    """

    low: int
    high: int
    step: int
    single: BinFormula  # in float32
    double: BinFormula


class IntegerRange(NamedTuple):
    """Equal bins of integers. Edge i is `low + i * (step + rest / bins)`, rounded up.

    Rounding up leaves each integer in its bin. `low` and `step` wrap to int64.
    """

    low: int
    step: int
    rest: int


class Dimension(NamedTuple):
    """The bins along one dimension. They have a `range` if they are equal, and else need edges."""

    bins: int
    range: FloatRange | IntegerRange | None = None

    @property
    def linspace(self) -> tuple[int, ...]:
        """The words from which kernels compute an edge."""
        return self.bins, *(self.range[:3] if self.range else (0, 0, 0))


_ROUNDING = {FLOAT32: 2.0**-24, FLOAT64: 2.0**-53}
# Ends and scales within this factor of 1 neither overflow nor underflow.
_SAFE = {FLOAT32: 1e30, FLOAT64: 1e290}
_FORMATS = {FLOAT32: ("4f", "4I"), FLOAT64: ("4d", "4q")}  # as floats, and as bits

NO_FORMULA = {real: BinFormula(0, 0, 0, bits_of_float(inf, real)) for real in _SAFE}


def float_dimension(bins: int, low: float, high: float) -> Dimension:
    """Return equal bins from `low` to `high`, with formulas that find a value's bin."""
    step = (high - low) / bins
    formulas = (_formula(bins, low, high, step, real) for real in (FLOAT32, FLOAT64))
    words = struct.unpack("3q", struct.pack("3d", low, high, step))
    return Dimension(bins, FloatRange(*words, *formulas))


def integer_dimension(bins: int, low: int, high: int) -> Dimension:
    words = low, *divmod(high - low, bins)
    return Dimension(bins, IntegerRange(*((word + 2**63) % 2**64 - 2**63 for word in words)))


def _formula(bins: int, low: float, high: float, step: float, real: DType) -> BinFormula:
    farthest = max(-low, high)
    if not step or max(farthest, scale := 1 / step, step) > _SAFE[real]:
        return NO_FORMULA[real]
    origin = low if real is FLOAT64 else struct.unpack("f", struct.pack("f", low))[0]
    offset = (origin - low) * scale
    # Allow for five roundings in the formula and for those in the edges, with some to spare.
    margin = 6 * _ROUNDING[real] * (bins + 2 + abs(offset))
    margin += 2 * _ROUNDING[FLOAT64] * (4 * bins + farthest * scale)
    floats, words = _FORMATS[real]
    return BinFormula(*struct.unpack(words, struct.pack(floats, origin, scale, offset, margin)))


class Histogram(NamedTuple):
    """Maps the inputs to `(sums,)`: counts or sums of weights, of shape `[*batch, total_bins]`.

    Float weights are summed in float64. Other sums have `count_dtype`, and integers wrap.

    With `integers`, each sample is its own bin. There is then one dimension, which has neither a
    range nor edges and may have no bins. `with_max` then adds an int64 output `[*batch]`: the
    greatest sample, clamped to [-1, 2^31 - 1], or -1 if there is none.

    With `is_complex` or `squares`, a bin has several float64 sums, along one more axis: one for
    each component of the weights, and then with `squares` that of their squared magnitudes.
    """

    dimensions: tuple[Dimension, ...]
    packed: bool = False
    count_dtype: DType = INT64
    integers: bool = False
    with_max: bool = False
    flow: bool = False
    is_complex: bool = False
    squares: bool = False

    @property
    def grid(self) -> list[int]:
        """The number of bins in each dimension, with any flow bins."""
        return [each.bins + 2 if self.flow else each.bins for each in self.dimensions]

    @property
    def total_bins(self) -> int:
        return prod(self.grid)

    @property
    def components(self) -> int:
        """The number of reals in a weight."""
        return 1 + self.is_complex

    @property
    def channels(self) -> int:
        """The number of sums in a bin."""
        return self.components + self.squares

    def for_bins_only(self) -> "Histogram":
        """Return the parameters that find the same bins, and have one sum in each."""
        return self._replace(with_max=False, is_complex=False, squares=False)

    def output_dtype(self, weights: Spec | None) -> DType:
        return FLOAT64 if weights and weights.dtype.is_float else self.count_dtype

    def split(self, inputs: Sequence[T]) -> tuple[Sequence[T], Sequence[T], T]:
        """Return the samples, edges and weights among specs or addresses. Ignore any outputs."""
        count = 1 if self.packed else len(self.dimensions)
        end = count + len(self.dimensions)
        return inputs[:count], inputs[count:end], inputs[end]

    def points_shape(self, sample: Spec) -> tuple[int, ...]:
        """Return `[*batch, N]`."""
        return sample.shape[:-1] if self.packed else sample.shape

    def sizes(self, sample: Spec) -> tuple[int, int, int]:
        """Return the number of slices, the length of each, and the bins of each."""
        *batch, length = self.points_shape(sample)
        return prod(batch), length, self.total_bins


class Edges(NamedTuple):
    """Maps `(like,)` to the `(edges,)` of a dimension with a range. `like` only names the device.

    The range is an `IntegerRange` exactly if `dtype` is an integer dtype.
    """

    dimension: Dimension
    dtype: DType = FLOAT64


class CheckEdges(NamedTuple):
    """Maps `(edges,)` of shape `[*batch, n]` to a copy in their `lossless_dtype`.

    A decrease along the last axis, or a NaN, is an error.
    """

    name: str  # the argument to name in that error


class Digitize(NamedTuple):
    """Maps `(x, bins)` to `(indices,)`, in the shape of `x`, as `numpy.digitize` does.

    `bins` is a row of any dtype but a 16-bit float. It is an error if it is not monotonic.
    """

    right: bool
    index_dtype: DType

    @property
    def search(self) -> Search:
        """The search of the bins in increasing order."""
        return Search(not self.right, self.index_dtype)


def check_total_bins(bins: Sequence[int], batch: int = 1, flow: bool = False) -> None:
    bins = [each + 2 for each in bins] if flow else bins
    if exceeds(batch * prod(bins), INT32_MAX + 1):
        sizes = " x ".join(map(str, [batch] * (batch != 1) + list(bins)))
        raise InvalidProblemError(
            f"bins asks for {sizes} counts; there may be at most {INT32_MAX} in all"
        )


def _infer_histogram(params: Histogram, *inputs: Any) -> tuple[Spec, ...]:
    batch, weights = params.points_shape(inputs[0])[:-1], inputs[-1]
    check_total_bins(params.grid, prod(batch))
    channels = [params.channels] * (params.channels > 1)
    sums = Spec((*batch, params.total_bins, *channels), params.output_dtype(weights))
    return (sums, Spec(batch, INT64)) if params.with_max else (sums,)


def _batch_axes(params: Histogram) -> Axes:
    samples, edges, _ = params.split(range(2 * len(params.dimensions) + 1))
    return *[0] * len(samples), *[None] * len(edges), 0


def _infer_locate(params: Histogram, first: Spec, *_: Spec | None) -> tuple[Spec]:
    return (Spec(params.points_shape(first), INT32),)


def _infer_checked_edges(params: CheckEdges, edges: Spec) -> tuple[Spec]:
    return (Spec(edges.shape, lossless_dtype(edges.dtype)),)


def _infer_digitize(params: Digitize, x: Spec, bins: Spec) -> tuple[Spec]:
    return (Spec(x.shape, params.index_dtype),)


def _infer_edges(params: Edges, like: Spec) -> tuple[Spec]:
    return (Spec((params.dimension.bins + 1,), params.dtype),)


HISTOGRAM = Primitive(
    "histogram",
    infer=_infer_histogram,
    batch_axes=_batch_axes,
    output_batch_axis=0,
    is_linear=lambda params: not params.squares,
)
# Maps the inputs of a `Histogram` to int32 flat bins `[*batch, N]`. A dropped sample gets -1.
LOCATE = Primitive(
    "histogram_locate",
    infer=_infer_locate,
    derivative=zero_derivative,
    batch_axes=_batch_axes,
    output_batch_axis=0,
)
CHECK_EDGES = Primitive(
    "histogram_check_edges",
    infer=_infer_checked_edges,
    batch_axes=(0,),
    output_batch_axis=0,
)
DIGITIZE = Primitive(
    "digitize",
    infer=_infer_digitize,
    derivative=zero_derivative,
    batch_axes=(0, None),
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
def _histogram_derivative(
    params: Histogram, inputs: Sequence[Array], _: Sequence[Array]
) -> Derivative:
    *binning, weights = inputs
    if weights is None or not dtype_of(weights).is_float:
        return zero_derivative()
    dtype = weights.dtype
    if params.squares:
        return Derivative(tuple(inputs), functools.partial(_maps_with_squares, params))

    def maps(call: Caller, *saved: Array) -> LinearMaps:
        def adjoint(sums: Array) -> Array:
            (flat_bins,) = call(LOCATE, params.for_bins_only(), *saved, None)
            return _read_bins(call, call.cast(sums, dtype), flat_bins)

        return {len(saved): LinearMap(lambda w: call(HISTOGRAM, params, *saved, w)[0], adjoint)}

    return Derivative(tuple(binning), maps)


def _read_bins(call: Caller, sums: Array, flat_bins: Array) -> Array:
    """Return the sum, or all the sums, of each sample's bin. A dropped sample gets 0."""
    if sums.ndim == flat_bins.ndim:
        return call(GATHER, Gather(-1), sums, flat_bins)[0]
    index = call.xp.broadcast_to(flat_bins[..., None], (*flat_bins.shape, sums.shape[-1]))
    return call(GATHER, Gather(-2), sums, index)[0]


def _maps_with_squares(params: Histogram, call: Caller, *inputs: Array) -> LinearMaps:
    (*binning, weights), xp, plain = inputs, call.xp, params.for_bins_only()

    def with_axis(array: Array) -> Array:
        return array if params.is_complex else array[..., None]

    slopes = 2 * call.cast(with_axis(weights), xp.float64)

    def apply(tangent: Array) -> Array:
        sums = call(HISTOGRAM, plain._replace(is_complex=params.is_complex), *binning, tangent)[0]
        changes = (slopes * call.cast(with_axis(tangent), xp.float64)).sum(-1)
        (squares,) = call(HISTOGRAM, plain, *binning, changes)
        return xp.concatenate([with_axis(sums), squares[..., None]], -1)

    def adjoint(sums: Array) -> Array:
        (flat_bins,) = call(LOCATE, plain, *binning, None)
        read = _read_bins(call, sums, flat_bins)
        kept = xp.where(flat_bins[..., None] < 0, 0, slopes)  # a dropped weight may be NaN
        gradient = call.cast(read[..., :-1] + kept * read[..., -1:], weights.dtype)
        return gradient.reshape(weights.shape)

    return {len(binning): LinearMap(apply, adjoint)}


@CHECK_EDGES.define_derivative
def _check_edges_derivative(
    params: CheckEdges, inputs: Sequence[Array], outputs: Sequence[Array]
) -> Derivative:
    given, made = dtype_of(inputs[0]), dtype_of(outputs[0])
    if not given.is_float:
        return zero_derivative()
    return Derivative((), lambda call: {0: cast_map(call, given, made)})
