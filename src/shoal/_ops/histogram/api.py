"""The histograms that users call."""

import builtins
import functools
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import (
    FLOAT64,
    INT32_MAX,
    UINT8,
    DType,
    promote_types,
)
from shoal._core.errors import InvalidProblemError
from shoal._core.options import as_bool, current_options
from shoal._core.sizes import as_axis, as_size, check_rank
from shoal._core.symbolic import ShapeOnly, expect_true
from shoal._interop import as_arrays, as_indices
from shoal._interop.base import Framework
from shoal._interop.tracing.function import traced
from shoal._ops.grouping.op import check_ids
from shoal._ops.histogram import bins as binning
from shoal._ops.histogram.bins import ExplicitEdges, as_edges
from shoal._ops.histogram.counting import (
    apply_histogram,
    as_samples_and_weights,
    cast_sums,
    check_weights,
    counts_dtype,
    narrow_result,
    to_density,
)
from shoal._ops.histogram.op import (
    EDGES,
    LOCATE,
    Dimension,
    Edges,
    Histogram,
    Locate,
    float_dimension,
)
from shoal._ops.public import public
from shoal._ops.reading import check_range, infer_size
from shoal._ops.search.rounding import is_64bit_integer
from shoal._runtime.symbols import sym_max


class _Unread(NamedTuple):
    """Equal bins whose range is in the extremes from `source` on, at `column` if they have any."""

    bins: int
    name: str
    dtype: DType
    source: int
    column: int | None


def _histogram(
    framework: Framework,
    names: Sequence[str],
    samples: Sequence[Array],
    bins: dict[str, Any],
    ranges: dict[str, Any],
    weights: Array,
    density: bool,
) -> tuple[Array, Any]:
    """`bins` and `ranges` have an entry for each dimension, under its name in the user's call."""
    density, packed = (
        as_bool(False if density is None else density, "density"),
        len(samples) < len(bins),
    )
    sizes = [binning.parse_num_bins(given, name) for name, given in bins.items()]
    binning.check_total_bins(sizes, prod(samples[0].shape[: -1 - packed]))
    axes: list[ExplicitEdges | Edges | _Unread] = []
    extremes: list[Array] = []
    for at, ((name, given), (range_name, ends)) in enumerate(
        zip(bins.items(), ranges.items(), strict=True)
    ):
        sample, sample_name = samples[0 if packed else at], names[0 if packed else at]
        dtype = framework.spec(sample, "a sample").dtype
        if binning.is_sequence(given):
            axes.append(as_edges((names[0], name), samples[0], given, dtype))
        elif ends is not None and isinstance(given, ShapeOnly):
            dimension, edge = binning.equal_bins(1, ends, range_name, dtype)
            axes.append(Edges(dimension._replace(bins=sizes[at]), edge))
        elif ends is not None:
            axes.append(binning.equal_bins(sizes[at], ends, range_name, dtype))
        else:
            if not (packed and extremes):
                values = sample if packed or sample.ndim == 1 else sample.reshape(-1)
                extremes += binning.min_and_max(framework, values, sample_name)
            column = f"column {at} of {sample_name}" if packed else sample_name
            axes.append(
                _Unread(sizes[at], column, dtype, len(extremes) - 2, at if packed else None)
            )
    rest = tuple(samples), weights, density, "bins" not in bins
    if extremes:
        return framework.with_host_values(extremes, _ranged, tuple(axes), *rest)
    return _counted(axes, *rest)


def _ranged(_: Framework, extremes: Any, axes: Sequence[Any], *rest: Any) -> tuple[Array, Any]:
    known = list(axes)
    for at, axis in enumerate(axes):
        if isinstance(axis, _Unread):
            (low,), (high,) = extremes[axis.source : axis.source + 2]
            if axis.column is not None:
                low, high = low[axis.column], high[axis.column]
            known[at] = binning.bins_from_extrema(axis.bins, low, high, axis.name, axis.dtype)
    return _counted(known, *rest)


@traced
def _counted(
    axes: Sequence[Any], samples: Sequence[Array], weights: Array, density: bool, listed: bool
) -> tuple[Array, Any]:
    """Count the samples. Each axis is `Edges` or `ExplicitEdges`."""
    (framework, _), packed = as_arrays(("x",), samples[0]), len(samples) < len(axes)
    *batch, length = samples[0].shape[: samples[0].ndim - packed]
    count_dtype = counts_dtype(framework, length, weights, density)
    dtypes = [framework.spec(each, "a sample").dtype for each in samples]
    dimensions, edges, bounds = [], [], []
    for at, axis in enumerate(axes):
        if isinstance(axis, Edges) and not binning.has_closed_form(
            axis, dtypes[0 if packed else at]
        ):
            axis = ExplicitEdges(*[_written(framework, axis, samples[0])] * 2)
        given = isinstance(axis, ExplicitEdges)
        dimensions.append(Dimension(axis.edges.shape[0] - 1) if given else axis.dimension)
        edges.append(axis.edges if given else axis)
        bounds.append(axis.bounds if given else None)
    sizes = [dimension.bins for dimension in dimensions]
    if len(set(dtypes)) > 1:
        columns = map(functools.partial(_column, framework, dtypes), samples, dimensions, bounds)
        samples, dimensions, bounds = map(list, zip(*columns, strict=True))
    params = Histogram(tuple(dimensions), packed, count_dtype)
    (totals,) = apply_histogram(framework, params, *samples, *bounds, weights)
    edges = [_written(framework, x, totals) if isinstance(x, Edges) else x for x in edges]
    hist = (
        to_density(framework, totals, edges) if density else cast_sums(framework, totals, weights)
    )
    hist = hist.reshape(*batch, *sizes) if len(sizes) > 1 else hist
    edges = [narrow_result(framework, each) for each in edges]
    return framework.to_supported_dtype(hist), edges if listed else edges[0]


def _written(framework: Framework, equal: Edges, beside: Array) -> Array:
    like = framework.empty(Spec((0,), FLOAT64), framework.device(beside))
    return framework.apply(EDGES, equal, (like,), True)[0]


def _column(
    framework: Framework, dtypes: Sequence[DType], column: Array, dimension: Dimension, edges: Array
) -> tuple[Array, Dimension, Array]:
    """One of columns that have different `dtypes`, in the type that they are counted in.

    If that would round it across an edge, its bins take its place.
    """
    common = functools.reduce(promote_types, dtypes)
    if (
        common is FLOAT64
        and edges is not None
        and is_64bit_integer(framework.spec(column, "sample").dtype)
    ):
        inputs, params = (column, edges, None), Locate(Histogram((dimension,)))
        (column,) = framework.apply(LOCATE, params, inputs, True)
        dimension, edges = float_dimension(bins := int(dimension.bins), -0.5, bins - 0.5), None
    return framework.cast(column, common), dimension, edges


@public
def histogram(
    x: Array,
    bins: Any = 10,
    range: Any = None,
    *,
    weights: Array = None,
    density: bool = False,
    axis: int | None = None,
) -> tuple[Array, Array]:
    """Count the values in each bin. Values are compared with the edges exactly.

    A bin holds its lower edge, and the last also its upper. NaN and outliers are dropped. A Python
    float in `bins` or `range` is first rounded to the float type of `x`, as in `x >= 0.7`.

    Args:
        bins: A number of equal bins, or their edges in increasing order.
        range: The first and the last edge of equal bins. If omitted they are the least and the
            greatest value, which must be finite, and reading those synchronises.
        weights: In the shape of `x`. Floats are summed in float64, and have a gradient. Their sums
            have the same bits on every run if `shoal.options` or PyTorch asks for determinism.
        density: Divide by the width of each bin and by the total, so that the integral is 1.
        axis: Make one histogram along this axis for each index of the others. They share edges.

    Returns:
        `(hist, edges)`. Counts are int64. Sums of integer weights are int64 or uint64, and those of
        floats float32 or float64. Densities are float64. So are `edges`, unless they are 64-bit
        integers that float64 might round.

    Example:
        >>> shoal.histogram(np.float32([1, 2, 4]), 2, (0, 4))
        (array([1, 2]), array([0., 2., 4.]))
    """
    framework, (x,), weights = as_samples_and_weights(["x"], [x], weights)
    shape = framework.spec(x, "x").shape
    check_rank(shape, "x", least=0)
    check_weights(framework, weights, shape)
    axis = None if axis is None else as_axis(axis, shape)

    def rows(array: Array) -> Array:
        array = framework.aligned(array)
        if axis is not None:
            return framework.moveaxis(array, axis, -1)
        return array if len(shape) == 1 else array.reshape(-1)

    weights = None if weights is None else rows(weights)
    binned = {"bins": bins}, {"range": range}
    return _histogram(framework, ["x"], [rows(x)], *binned, weights, density)


@public
def histogramdd(
    sample: Any,
    bins: Any = 10,
    range: Any = None,
    *,
    weights: Array = None,
    density: bool = False,
) -> tuple[Array, list[Array]]:
    """`histogram` for points in 1 to 32 dimensions.

    Args:
        sample: An `[N, D]` array, or a list or tuple of its D columns.
        bins: One number of bins for all dimensions, or for each a number or its edges.
        range: For each dimension, its first and last edge, or None.
        weights: `[N]`.

    Returns:
        `(hist, edges)`: an array with an axis for each dimension, and a list of their edges.

    Example:
        >>> hist, edges = shoal.histogramdd(np.float32([[0, 0], [0, 1], [0, 1], [1, 1]]), 2)
        >>> hist.tolist()
        [[1, 2], [0, 1]]
    """
    listed = isinstance(sample, (list, tuple)) and any(map(binning.is_sequence, sample[:1]))
    names = [f"sample[{at}]" for at in builtins.range(len(sample))] if listed else ["sample"]
    binning.check_dimensions(len(names), "sample")
    framework, samples, weights = as_samples_and_weights(
        names, list(sample) if listed else [sample], weights
    )
    specs = list(map(framework.spec, samples, names))
    shape = specs[0].shape
    for name, spec in zip(names, specs, strict=True):
        if spec.shape != shape or not 1 <= len(shape) <= 2 - listed:
            needed = f"that of a column, {shape[:1]}" if listed else "the shape [N, D]"
            raise InvalidProblemError(f"{name} has shape {spec.shape}; it must have {needed}")
    count = len(samples) * prod(shape[1:])
    binning.check_dimensions(count, "sample")
    check_weights(framework, weights, shape[:1])
    if shape[1:] == (1,):
        samples = [samples[0][:, 0]]

    def named(name: str, values: Any, shared: bool) -> dict[str, Any]:
        each = [values] * count if shared else binning.per_dimension(values, count, name)
        return {f"{name}[{at}]": value for at, value in enumerate(each)}

    binned = (
        named("bins", bins, not binning.is_sequence(bins)),
        named("range", range, range is None),
    )
    return _histogram(framework, names, samples, *binned, weights, density)


# Without a length, `bincount` first tries this many bins, since that pass also finds the maximum.
_LIKELY_BINS = 1024


@public
def bincount(
    x: Array, weights: Array = None, minlength: int = 0, *, length: int | None = None
) -> Array:
    """Count how often each integer occurs. One that is negative, or `length` or more, is skipped.

    Args:
        x: Integers or bools, `[N]`.
        weights: `[N]`, to sum in place of ones. See `histogram`.
        minlength: The least size of the result, if `length` is omitted.
        length: The size of the result. If omitted it is enough for the greatest of `x`, and reading
            that synchronises.

    Example:
        >>> shoal.bincount([2, 0, 2, 9], length=4)
        array([1, 0, 2, 0])
    """
    minlength, checks = as_length(minlength, "minlength"), current_options().check_indices
    if length is not None:
        return _count(x, weights, as_length(length, "length"), checks)
    framework, ids, weights = _ids(x, weights)
    tried = sym_max(minlength, _LIKELY_BINS)
    totals, peak = _tallied(framework, ids, weights, tried, True)
    return framework.with_host_values(
        [peak], _fitted, totals, tried, minlength, checks, ids, weights
    )


def _fitted(
    framework: Framework,
    peak: Any,
    totals: Array,
    tried: int,
    least: int,
    checks: bool,
    ids: Array,
    weights: Array,
) -> Array:
    """The counts up to the greatest id. `vmap` over the weights forbids reading the `peak`."""
    if peak is None or (needed := peak[0] + 1) > INT32_MAX:
        needed = infer_size(framework, ids, framework.spec(ids, "x"), "x", "length")
    if (length := max(needed, least)) > tried or checks:
        return _count(ids, weights, length, checks)
    return totals if length == tried else totals[:length]


def _ids(x: Array, weights: Array) -> tuple[Framework, Array, Array]:
    framework, (ids,), weights = as_samples_and_weights(["x"], [x], weights)
    ids = as_indices(framework, ids, x)
    if framework.spec(ids, "x").dtype.kind == "bool":
        ids = framework.cast(ids, UINT8)
    check_ids(spec := framework.spec(ids, "x"), "x")
    check_weights(framework, weights, spec.shape)
    return framework, ids, weights


@traced
def _count(x: Array, weights: Array, length: int, checks: bool) -> Array:
    framework, ids, weights = _ids(x, weights)
    if checks:
        check_range(framework, ids, "x", length - 1)
    return _tallied(framework, ids, weights, length, False)[0]


def _tallied(
    framework: Framework, ids: Array, weights: Array, bins: int, peak: bool
) -> list[Array]:
    dtype = counts_dtype(framework, ids.shape[0], weights, False)
    params = Histogram((Dimension(bins),), False, dtype, True, peak)
    totals, *rest = apply_histogram(framework, params, ids, None, weights)
    return [cast_sums(framework, totals, weights), *rest]


def as_length(value: Any, name: str) -> int:
    if not expect_true((size := as_size(value, name)) <= INT32_MAX):
        raise InvalidProblemError(f"{name} is {size}; it may be at most {INT32_MAX}")
    return size
