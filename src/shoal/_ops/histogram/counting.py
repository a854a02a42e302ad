"""Turns checked arguments into calls of the histogram primitives."""

import functools
from collections.abc import Sequence
from math import isfinite, prod
from typing import Any, NamedTuple

import numpy as np

from shoal._core import dtypes
from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import FLOAT64, INT32, INT32_MAX, INT64, UINT64, DType
from shoal._core.errors import InvalidProblemError
from shoal._core.symbolic import ShapeOnly, check_constant, expect_at_most
from shoal._interop import as_arrays
from shoal._interop.base import Framework
from shoal._interop.tracing.function import traced
from shoal._interop.tracing.tracer import Tracer
from shoal._ops.histogram import bins as binning, op
from shoal._ops.histogram.bins import ExplicitEdges
from shoal._ops.histogram.op import Dimension, Edges, Histogram
from shoal._ops.histogram.results import Outputs, finish
from shoal._ops.reading import read_on_host, unreadable
from shoal._ops.search.rounding import is_64bit_integer
from shoal._ops.segment.op import REDUCE, Reduce


class _PendingRange(NamedTuple):
    """Equal bins whose range must first be read from the samples."""

    bins: int
    name: str
    dtype: DType
    source: int  # the position of their minimum among the extrema; the maximum follows it
    column: int | None  # their column in both, if the samples are packed

    def resolve(self, extrema: Any) -> Edges:
        (low,), (high,) = extrema[self.source : self.source + 2]
        if self.column is not None:
            low, high = low[self.column], high[self.column]
        check_extrema(low, high, self.name)
        ends = (np.float64(low), np.float64(high)) if self.dtype.is_float else (low, high)
        return binning.equal_bins(self.bins, ends, f"the range of {self.name}", self.dtype)


def check_extrema(low: float, high: float, name: str) -> None:
    if not (isfinite(low) and isfinite(high)):
        raise InvalidProblemError(
            f"{name} runs from {low} to {high}, which is not finite; pass range"
        )


@functools.cache
def is_complex(dtype: Any) -> bool:
    """Return whether a dtype of any framework is complex."""
    return "complex" in getattr(dtype, "name", str(dtype))


def as_real_weights(
    framework: Framework, weights: Array, outputs: Outputs
) -> tuple[Array, Outputs]:
    """View complex weights as pairs of reals, and note that in `outputs`."""
    if weights is None or not is_complex(weights.dtype):
        return weights, outputs
    return framework.as_real(weights), outputs._replace(is_complex=True)


def count_samples(
    framework: Framework, named: dict[str, Array], dimensions: Any, weights: Array, outputs: Outputs
) -> Any:
    """Return the `outputs` for the `named` samples.

    `dimensions` maps each dimension's subscript in messages, "" or "[d]", to its `(bins, range)`.
    """
    names, samples, packed = list(named), tuple(named.values()), len(named) < len(dimensions)
    sizes = [binning.parse_num_bins(bins, f"bins{key}") for key, (bins, _) in dimensions.items()]
    op.check_total_bins(sizes, prod(samples[0].shape[: -1 - packed]), outputs.flow)
    axes: list[ExplicitEdges | Edges | _PendingRange] = []
    extrema: list[Array] = []
    for at, (key, (given, ends)) in enumerate(dimensions.items()):
        sample, sample_name = samples[0 if packed else at], names[0 if packed else at]
        dtype = framework.spec(sample, "a sample").dtype
        if binning.is_sequence(given):
            axes.append(binning.as_edges((names[0], f"bins{key}"), samples[0], given, dtype))
        elif ends is not None and isinstance(given, ShapeOnly):
            dimension, edge_dtype = binning.equal_bins(1, ends, f"range{key}", dtype)
            axes.append(Edges(dimension._replace(bins=sizes[at]), edge_dtype))
        elif ends is not None:
            axes.append(binning.equal_bins(sizes[at], ends, f"range{key}", dtype))
        else:
            if not (packed and extrema):
                is_flat = packed or sample.ndim == 1
                values = sample if is_flat else framework.reshape(sample, (prod(sample.shape),))
                extrema += min_and_max(framework, values, sample_name)
            label = f"column {at} of {sample_name}" if packed else sample_name
            column = at if packed else None
            axes.append(_PendingRange(sizes[at], label, dtype, len(extrema) - 2, column))
    rest = samples, *as_real_weights(framework, weights, outputs)
    if extrema:
        return framework.with_host_values(extrema, _count_with_extrema, tuple(axes), *rest)
    return _count(axes, *rest)


def min_and_max(framework: Framework, values: Array, name: str) -> list[Array]:
    """Return the extrema of `[N]` or `[N, D]` along axis 0. They are 0 and 1 if N is 0."""
    if not (isinstance(framework, Tracer) or framework.is_distributed(values)):
        values = read_on_host(framework, values, name, "range")
    spec = framework.spec(values, name)
    operands = values, framework.int_array([0, spec.shape[0]], framework.device(values)), None, None
    one = dtypes.scalar_bits(1, spec.dtype, name)
    both = Reduce("min", "offsets", 1, fill=0), Reduce("max", "offsets", 1, fill=one)
    return [framework.apply(REDUCE, params, operands, True)[0] for params in both]


def _count_with_extrema(_: Framework, extrema: Any, axes: Any, *rest: Any) -> Any:
    if extrema is None:
        raise unreadable(next(x.name for x in axes if isinstance(x, _PendingRange)), "range")
    return _count([x.resolve(extrema) if isinstance(x, _PendingRange) else x for x in axes], *rest)


@traced
def _count(axes: Sequence[Any], samples: Sequence[Array], weights: Array, outputs: Outputs) -> Any:
    """Count into `axes` of `Edges` or `ExplicitEdges`."""
    (framework, _), packed = as_arrays(("x",), samples[0]), len(samples) < len(axes)
    *batch, length = samples[0].shape[: samples[0].ndim - packed]
    params = _sums_for(framework, length, weights, outputs)
    given_dtypes = [framework.spec(each, "a sample").dtype for each in samples]
    dimensions, edges, bounds = [], [], []
    for at, axis in enumerate(axes):
        dtype = given_dtypes[0 if packed else at]
        if isinstance(axis, Edges) and not binning.has_closed_form(axis, dtype):
            axis = ExplicitEdges(*[_compute_edges(framework, axis, samples[0])] * 2)
        given = isinstance(axis, ExplicitEdges)
        dimensions.append(Dimension(axis.edges.shape[0] - 1) if given else axis.dimension)
        edges.append(axis.edges if given else axis)
        bounds.append(axis.bounds if given else None)
    if len(set(given_dtypes)) > 1:
        common = functools.reduce(dtypes.promote_types, given_dtypes)
        promote = functools.partial(_promote, framework, common, outputs.flow)
        columns = map(promote, samples, dimensions, bounds)
        samples, dimensions, bounds = map(list, zip(*columns, strict=True))
    params = params._replace(dimensions=tuple(dimensions), packed=packed)
    (sums,) = apply_histogram(framework, params, *samples, *bounds, weights)
    edges = [_compute_edges(framework, x, sums) if isinstance(x, Edges) else x for x in edges]
    return finish(framework, sums, weights, outputs, edges, (*batch, *params.grid))


def count_ids(
    framework: Framework, ids: Array, weights: Array, bins: int, outputs: Outputs, with_max: bool
) -> Sequence[Array]:
    """Return the sums for the integers below `bins`, and with `with_max` also their maximum."""
    params = _sums_for(framework, ids.shape[0], weights, outputs)
    params = params._replace(dimensions=(Dimension(bins),), integers=True, with_max=with_max)
    return apply_histogram(framework, params, ids, None, weights)


def apply_histogram(framework: Framework, params: Histogram, *inputs: Array) -> Sequence[Array]:
    deterministic = inputs[-1] is None or framework.deterministic(None)
    return framework.apply(op.HISTOGRAM, params, inputs, deterministic)


def _compute_edges(framework: Framework, equal: Edges, beside: Array) -> Array:
    like = framework.empty(Spec((0,), FLOAT64), framework.device(beside))
    return framework.apply(op.EDGES, equal, (like,), True)[0]


def _promote(
    framework: Framework,
    common: DType,
    flow: bool,
    column: Array,
    dimension: Dimension,
    edges: Array,
) -> tuple[Array, Dimension, Array]:
    """Cast a column to the common dtype of all. If that might round it, use its bins instead."""
    own = framework.spec(column, "sample").dtype
    if common is FLOAT64 and edges is not None and is_64bit_integer(own):
        params = Histogram((dimension,), flow=flow)
        (column,) = framework.apply(op.LOCATE, params, (column, edges, None), True)
        check_constant(dimension.bins, "the number of bins", "give every column the same dtype")
        bins, low = int(dimension.bins), flow - 0.5
        dimension, edges = op.float_dimension(bins, low, low + bins), None
    return framework.cast(column, common), dimension, edges


def accumulator_dtype(weights: DType | None, as_floats: bool) -> DType:
    """Return the dtype that counts or weights are summed in. Integers widen as in `numpy.sum`."""
    if weights is None:
        return INT64
    return FLOAT64 if as_floats or weights.is_float else UINT64 if weights.kind == "uint" else INT64


def _sums_for(framework: Framework, length: int, weights: Array, outputs: Outputs) -> Histogram:
    """Return the parameters that say what is summed. The caller adds the dimensions."""
    squares = outputs.squares and weights is not None
    dtype = _count_dtype(framework, length, weights, outputs.density or squares)
    return Histogram(
        (), False, dtype, flow=outputs.flow, is_complex=outputs.is_complex, squares=squares
    )


def _count_dtype(framework: Framework, length: int, weights: Array, as_floats: bool) -> DType:
    if weights is not None or as_floats:
        dtype = None if weights is None else framework.spec(weights, "weights").dtype
        return accumulator_dtype(dtype, as_floats)
    if framework.index_dtype is INT32 and not expect_at_most(length, INT32_MAX):
        raise InvalidProblemError(
            f"a count of {length} samples might not fit int32; switch on jax_enable_x64"
        )
    return framework.index_dtype
