"""The histograms that users call."""

import builtins
import functools
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from shoal._core.dtypes import (
    FLOAT64,
    INT32,
    INT32_MAX,
    INT64,
    UINT8,
    UINT64,
    DType,
    promoted,
    widened,
)
from shoal._core.errors import InvalidProblemError
from shoal._core.options import as_switch, current_options
from shoal._core.primitive import Array, Spec
from shoal._core.sizes import as_axis, as_size, check_rank
from shoal._core.symbolic import holds, same_shape
from shoal._frameworks import as_indices, unify
from shoal._frameworks.base import Framework
from shoal._frameworks.traced import traced
from shoal._launch.symbols import greater
from shoal._ops.histogram import bins as binning
from shoal._ops.histogram.edges import Explicit, as_edges
from shoal._ops.histogram.params import Dimension, Edges, Histogram, Locate
from shoal._ops.histogram.primitives import EDGES, HISTOGRAM, LOCATE
from shoal._ops.histogram.spans import spanning
from shoal._ops.public import public
from shoal._ops.reading import check_range, size_for
from shoal._ops.search.literals import unrounded
from shoal._ops.search.rounding import is_long
from shoal._ops.segment.params import Reduce
from shoal._ops.segment.primitives import REDUCE
from shoal._ops.segment.shapes import check_ids

# Without a length, `bincount` first tries this many bins, since that pass also finds the maximum.
_LIKELY_BINS = 1024


def _with_weights(
    names: list[str], samples: list[Any], weights: Array
) -> tuple[Framework, Sequence[Array], Array]:
    samples = list(map(unrounded, samples, names))
    if weights is None:
        return *unify(names, *samples, exactly=True), None
    framework, (*arrays, weights) = unify([*names, "weights"], *samples, weights, exactly=True)
    return framework, arrays, weights


def _check_weights(framework: Framework, weights: Array, shape: tuple[int, ...]) -> None:
    if weights is not None and not same_shape(
        found := framework.spec(weights, "weights").shape, shape
    ):
        raise InvalidProblemError(
            f"weights has shape {found}; it must have one for each sample, in the shape {shape}"
        )


def total_dtype(weights: DType | None, density: bool) -> DType:
    """The type that counts or weights are summed in. Integers widen as in `numpy.sum`."""
    if weights is None:
        return INT64
    return FLOAT64 if density or weights.is_float else UINT64 if weights.kind == "uint" else INT64


def _count_dtype(framework: Framework, length: int, weights: Array, density: bool) -> DType:
    if weights is not None or density:
        return total_dtype(
            None if weights is None else framework.spec(weights, "weights").dtype, density
        )
    if framework.index_dtype is INT32 and length > INT32_MAX:
        raise InvalidProblemError(
            f"a count of {length} samples might not fit int32; switch on jax_enable_x64"
        )
    return framework.index_dtype


def _totals(framework: Framework, params: Histogram, *inputs: Array) -> Sequence[Array]:
    deterministic = inputs[-1] is None or framework.deterministic(None)
    return framework.apply(HISTOGRAM, params, inputs, framework.specs(inputs), deterministic)


def _rounded(framework: Framework, totals: Array, weights: Array) -> Array:
    if weights is None:
        return totals
    dtype = framework.spec(weights, "weights").dtype
    if dtype.is_float:
        totals = framework.cast(totals, widened(dtype))
    elif framework.index_dtype is INT64:
        totals = framework.cast(totals, framework.total_dtype(dtype))
    return _handed_out(framework, totals)


def _handed_out(framework: Framework, array: Array) -> Array:
    """Without 64-bit types, integers are rounded to floats, since they would otherwise wrap."""
    if framework.index_dtype is INT32 and framework.spec(array, "a result").dtype.is_integer:
        array = framework.cast(array, FLOAT64)
    return framework.narrowed(array)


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
        as_switch(False if density is None else density, "density"),
        len(samples) < len(bins),
    )
    sizes = [binning.count_of(given, name) for name, given in bins.items()]
    binning.check_cells(sizes, prod(samples[0].shape[: -1 - packed]))
    axes: list[Explicit | Edges | _Unread] = []
    extremes: list[Array] = []
    for at, ((name, given), (range_name, ends)) in enumerate(
        zip(bins.items(), ranges.items(), strict=True)
    ):
        sample, sample_name = samples[0 if packed else at], names[0 if packed else at]
        dtype = framework.spec(sample, "a sample").dtype
        if binning.is_sequence(given):
            axes.append(as_edges((names[0], name), samples[0], given, dtype))
        elif ends is not None:
            axes.append(binning.equal_bins(sizes[at], ends, range_name, dtype))
        else:
            if not (packed and extremes):
                values = sample if packed or sample.ndim == 1 else sample.reshape(-1)
                extremes += binning.extremes_of(framework, values, sample_name)
            column = f"column {at} of {sample_name}" if packed else sample_name
            axes.append(
                _Unread(sizes[at], column, dtype, len(extremes) - 2, at if packed else None)
            )
    rest = tuple(samples), weights, density, "bins" not in bins
    if extremes:
        return framework.after_reading(extremes, _ranged, tuple(axes), *rest)
    return _counted(axes, *rest)


def _ranged(_: Framework, extremes: Any, axes: Sequence[Any], *rest: Any) -> tuple[Array, Any]:
    known = list(axes)
    for at, axis in enumerate(axes):
        if isinstance(axis, _Unread):
            (low,), (high,) = extremes[axis.source : axis.source + 2]
            if axis.column is not None:
                low, high = low[axis.column], high[axis.column]
            known[at] = binning.found_bins(axis.bins, low, high, axis.name, axis.dtype)
    return _counted(known, *rest)


@traced
def _counted(
    axes: Sequence[Any], samples: Sequence[Array], weights: Array, density: bool, listed: bool
) -> tuple[Array, Any]:
    """Each axis is `Edges` or `Explicit`. The edges are `listed`, or else those of the only one."""
    (framework, _), packed = unify(("x",), samples[0]), len(samples) < len(axes)
    *batch, length = samples[0].shape[: samples[0].ndim - packed]
    count_dtype = _count_dtype(framework, length, weights, density)
    dtypes = [framework.spec(each, "a sample").dtype for each in samples]
    dimensions, edges, bounds = [], [], []
    for at, axis in enumerate(axes):
        if isinstance(axis, Edges) and not binning.is_computed(axis, dtypes[0 if packed else at]):
            axis = Explicit(*[_written(framework, axis, samples[0])] * 2)
        given = isinstance(axis, Explicit)
        dimensions.append(Dimension(axis.edges.shape[0] - 1) if given else axis.dimension)
        edges.append(axis.edges if given else axis)
        bounds.append(axis.bounds if given else None)
    sizes = [dimension.bins for dimension in dimensions]
    if len(set(dtypes)) > 1:
        columns = map(functools.partial(_column, framework, dtypes), samples, dimensions, bounds)
        samples, dimensions, bounds = map(list, zip(*columns, strict=True))
    params = Histogram(tuple(dimensions), packed, count_dtype)
    (totals,) = _totals(framework, params, *samples, *bounds, weights)
    edges = [_written(framework, x, totals) if isinstance(x, Edges) else x for x in edges]
    hist = density_of(framework, totals, edges) if density else _rounded(framework, totals, weights)
    hist = hist.reshape(*batch, *sizes) if len(sizes) > 1 else hist
    edges = [_handed_out(framework, each) for each in edges]
    return framework.narrowed(hist), edges if listed else edges[0]


def _written(framework: Framework, equal: Edges, beside: Array) -> Array:
    like = framework.empty(spec := Spec((0,), FLOAT64), framework.device(beside))
    return framework.apply(EDGES, equal, (like,), (spec,), True)[0]


def _column(
    framework: Framework, dtypes: Sequence[DType], column: Array, dimension: Dimension, edges: Array
) -> tuple[Array, Dimension, Array]:
    """One of columns that have different `dtypes`, in the type that they are counted in.

    If that would round it across an edge, its bins take its place.
    """
    common = functools.reduce(promoted, dtypes)
    if common is FLOAT64 and edges is not None and is_long(framework.spec(column, "sample").dtype):
        inputs, params = (column, edges, None), Locate(Histogram((dimension,)))
        (column,) = framework.apply(LOCATE, params, inputs, framework.specs(inputs), True)
        dimension, edges = spanning(bins := int(dimension.bins), -0.5, bins - 0.5), None
    return framework.cast(column, common), dimension, edges


def _widths(framework: Framework, edges: Array) -> Array:
    if framework.spec(edges, "edges").dtype.is_float:
        return edges[1:] - edges[:-1]
    edges = framework.cast(edges, INT64)  # which every framework subtracts, and which wraps
    return framework.cast(framework.cast(edges[1:] - edges[:-1], UINT64), FLOAT64)


def density_of(framework: Framework, totals: Array, edges: Sequence[Array]) -> Array:
    """A framework's own sum would have bits that depend on its threads."""
    widths = [_widths(framework, each) for each in edges]
    volumes = functools.reduce(lambda a, b: (a[:, None] * b).reshape(-1), widths)
    totals, zeros = framework.cast(totals, FLOAT64), framework.cast(volumes < volumes, UINT8)
    inputs = framework.moveaxis(totals, -1, 0), zeros, None, None
    sums = framework.apply(
        REDUCE, Reduce("sum", "sorted", 1, 0), inputs, framework.specs(inputs), True
    )
    return totals / volumes / framework.moveaxis(sums[0], 0, -1)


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
    framework, (x,), weights = _with_weights(["x"], [x], weights)
    shape = framework.spec(x, "x").shape
    check_rank(shape, "x", least=0)
    _check_weights(framework, weights, shape)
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
    framework, samples, weights = _with_weights(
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
    _check_weights(framework, weights, shape[:1])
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
    tried = greater(minlength, _LIKELY_BINS)
    totals, peak = _tallied(framework, ids, weights, tried, True)
    return framework.after_reading([peak], _fitted, totals, tried, minlength, checks, ids, weights)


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
        needed = size_for(framework, ids, framework.spec(ids, "x"), "x", "length")
    if (length := max(needed, least)) > tried or checks:
        return _count(ids, weights, length, checks)
    return totals if length == tried else totals[:length]


def _ids(x: Array, weights: Array) -> tuple[Framework, Array, Array]:
    framework, (ids,), weights = _with_weights(["x"], [x], weights)
    ids = as_indices(framework, ids, x)
    if framework.spec(ids, "x").dtype.kind == "bool":
        ids = framework.cast(ids, UINT8)
    check_ids(spec := framework.spec(ids, "x"), "x")
    _check_weights(framework, weights, spec.shape)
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
    dtype = _count_dtype(framework, ids.shape[0], weights, False)
    params = Histogram((Dimension(bins),), False, dtype, True, peak)
    totals, *rest = _totals(framework, params, ids, None, weights)
    return [_rounded(framework, totals, weights), *rest]


def as_length(value: Any, name: str) -> int:
    if not holds((size := as_size(value, name)) <= INT32_MAX):
        raise InvalidProblemError(f"{name} is {size}; it may be at most {INT32_MAX}")
    return size
