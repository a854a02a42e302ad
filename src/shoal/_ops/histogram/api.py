"""The public functions `histogram`, `histogram2d`, `histogramdd` and `bincount`."""

from collections.abc import Sequence
from math import prod
from typing import Any

from shoal._core.arrays import Array
from shoal._core.dtypes import INT32_MAX, UINT8
from shoal._core.errors import InvalidProblemError
from shoal._core.options import as_bool, current_options
from shoal._core.sizes import as_axis, as_size, check_rank
from shoal._core.symbolic import check_constant, expect_at_most, same_shape
from shoal._interop import as_arrays, as_indices
from shoal._interop.base import Framework
from shoal._interop.tracing.function import traced
from shoal._ops.grouping.op import check_ids
from shoal._ops.histogram import counting, rules
from shoal._ops.histogram.bins import (
    check_dimensions,
    for_two_dimensions,
    is_sequence,
    per_dimension,
)
from shoal._ops.histogram.results import Outputs, finish, parse_outputs
from shoal._ops.public import public
from shoal._ops.reading import check_range, infer_size
from shoal._ops.search.literals import preserve_integers
from shoal._runtime.symbols import sym_max

# Without a length, `bincount` first tries this many bins, since that pass also finds the maximum.
_LIKELY_BINS = 1024


@public
def histogram(
    x: Array,
    bins: Any = 10,
    range: Any = None,
    *,
    weights: Array = None,
    density: bool = False,
    axis: int | None = None,
    flow: bool = False,
    return_squares: bool = False,
) -> Any:
    """Count the values in each bin, as `numpy.histogram` does.

    A bin includes its lower edge, and the last bin also its upper edge. NaN and outliers are
    dropped, unless `flow` is set. Values are compared with the edges exactly, but a Python float in
    `bins` or `range` is first rounded to the float dtype of `x`, as in `x >= 0.7`.

    Parameters
    ----------
    x : array
        The samples, of any shape and dtype.
    bins : int, str or array of shape [B + 1], default 10
        The number B of equal bins, or the bin edges, which must not decrease. One of NumPy's rules
        "auto", "fd", "doane", "scott", "stone", "rice", "sturges" and "sqrt" chooses B from all the
        samples in `range`. That synchronizes with the device.
    range : (float, float), optional
        The first and the last edge of equal bins. By default they are the minimum and the maximum
        of `x`, which must be finite. Reading those synchronizes with the device.
    weights : array, optional
        The weight of each sample, in the shape of `x`. Floats and complex numbers are summed in
        double precision and have a gradient. The sums are deterministic if `shoal.options` or
        PyTorch asks for that.
    density : bool, default False
        Whether to divide by the width of each bin and by the total, so that the integral is 1.
    axis : int, optional
        Make one histogram for each slice along this axis. All of them share their edges.
    flow : bool, default False
        Whether to add two bins, so that no sample is dropped. The first bin then counts the values
        below the edges, and the last counts those above them and NaN. The edges do not change.
    return_squares : bool, default False
        Whether to return `squares` too. Integer weights are then summed in float64.

    Returns
    -------
    hist : array of shape [B], or with `flow` [B + 2]
        With `axis`, the other axes of `x` come first.
        Counts are int64 and densities are float64. Sums of integer weights are int64 or uint64,
        and other sums have the dtype of the weights, with at least single precision.
    edges : array of shape [B + 1]
        They are float64, unless they are 64-bit integers that float64 might round.
    squares : array in the shape of `hist`, optional
        The float64 sum of each bin's `abs(weights)**2`, which estimates the variance of `hist`.

    Raises
    ------
    InvalidProblemError
        If the edges or the range decrease, the range is not finite or too narrow for its bins,
        there are 2^31 bins or more, `weights` has another shape, or `density` comes with `flow` or
        `return_squares`. On a GPU, an array of edges that decrease fails a device assertion.
    UnsupportedError
        If a named rule comes with `weights`, or `range` is not a pair of real numbers.

    Examples
    --------
    >>> shoal.histogram(np.float32([1, 2, 4]), 2, (0, 4))
    (array([1, 2]), array([0., 2., 4.]))
    >>> hist, edges, squares = shoal.histogram(
    ...     [-1, 1, 1, 9], 2, (0, 4), weights=[1.0, 2.0, 3.0, 4.0], flow=True, return_squares=True
    ... )
    >>> hist, squares
    (array([1., 5., 0., 4.]), array([ 1., 13.,  0., 16.]))
    """
    outputs = parse_outputs("spread", density, flow, return_squares)
    framework, (x,), weights = _as_arrays(["x"], [x], weights)
    shape = framework.spec(x, "x").shape
    check_rank(shape, "x", least=0)
    _check_weights(framework, weights, shape)
    axis = None if axis is None else as_axis(axis, shape)

    if isinstance(bins, str):
        bins = rules.choose_num_bins(framework, x, bins, range, weights)

    def as_slices(array: Array) -> Array:
        array = framework.aligned(array)
        if axis is not None:
            return framework.moveaxis(array, axis, -1)
        return array if len(shape) == 1 else framework.reshape(array, (prod(shape),))

    weights = None if weights is None else as_slices(weights)
    binning = {"": (bins, range)}
    return counting.count_samples(framework, {"x": as_slices(x)}, binning, weights, outputs)


@public
def histogram2d(
    x: Array,
    y: Array,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: Array = None,
    *,
    flow: bool = False,
    return_squares: bool = False,
) -> Any:
    """Count the points in each bin of a plane, as `numpy.histogram2d` does.

    Each dimension follows the rules of `histogram`.

    Parameters
    ----------
    x, y : array of shape [N]
        The coordinates of the points.
    bins : int, array or pair, default 10
        A number of bins or at least three edges for both dimensions, or a pair of those, or of two
        edges, with one for each dimension.
    range : pair, optional
        For each dimension, its first and last edge, or None.
    density, weights, flow, return_squares
        As in `histogramdd`.

    Returns
    -------
    hist : array
        Axis 0 follows `x`, and axis 1 follows `y`. The dtype is what `histogram` would return.
    x_edges, y_edges : array
        The bin edges of each dimension.
    squares : array, optional
        As in `histogram`.

    Raises
    ------
    InvalidProblemError, UnsupportedError
        As in `histogramdd`.

    Examples
    --------
    >>> hist, x_edges, y_edges = shoal.histogram2d([0, 0, 0, 1], [0, 1, 1, 1], 2)
    >>> hist.tolist()
    [[1, 2], [0, 1]]
    """
    outputs = parse_outputs("spread", density, flow, return_squares)
    return _count_points({"x": x, "y": y}, for_two_dimensions(bins), range, weights, outputs)


@public
def histogramdd(
    sample: Any,
    bins: Any = 10,
    range: Any = None,
    *,
    weights: Array = None,
    density: bool = False,
    flow: bool = False,
    return_squares: bool = False,
) -> Any:
    """Count the points in each bin of a grid, as `numpy.histogramdd` does.

    Each dimension follows the rules of `histogram`.

    Parameters
    ----------
    sample : array of shape [N, D], or sequence of D arrays of shape [N]
        The points, in 1 to 32 dimensions. As in NumPy, a list of lists holds columns.
    bins : int or sequence of length D, default 10
        One number of bins for all dimensions, or a number or the edges for each.
    range : sequence of length D, optional
        For each dimension, its first and last edge, or None.
    weights, density, flow, return_squares
        As in `histogram`. The weights have the shape [N], and `flow` adds two bins to each axis.

    Returns
    -------
    hist : array
        It has one axis for each dimension, and the dtype that `histogram` would return.
    edges : list of D arrays
        The bin edges of each dimension.
    squares : array, optional
        As in `histogram`.

    Raises
    ------
    InvalidProblemError
        If `sample`, `bins` or `range` does not have the size above, or as in `histogram`.
    UnsupportedError
        If `range` is not a sequence, `bins` is a named rule, or as in `histogram`.

    Examples
    --------
    >>> hist, edges = shoal.histogramdd(np.float32([[0, 0], [0, 1], [0, 1], [1, 1]]), 2)
    >>> hist.tolist()
    [[1, 2], [0, 1]]
    """
    outputs = parse_outputs("list", density, flow, return_squares)
    return _count_points(name_columns(sample), bins, range, weights, outputs)


def name_columns(sample: Any) -> dict[str, Any]:
    """Return the columns of `histogramdd` by name, or its one array under the name "sample"."""
    if isinstance(sample, (list, tuple)) and any(map(is_sequence, sample[:1])):
        return {f"sample[{at}]": column for at, column in enumerate(sample)}
    return {"sample": sample}


def _count_points(
    given: dict[str, Any], bins: Any, range: Any, weights: Array, outputs: Outputs
) -> Any:
    names, columns = list(given), "sample" not in given
    check_dimensions(len(names), "sample")
    framework, samples, weights = _as_arrays(names, list(given.values()), weights)
    specs = list(map(framework.spec, samples, names))
    shape = specs[0].shape
    for name, spec in zip(names, specs, strict=True):
        if spec.shape != shape or not 1 <= len(shape) <= 2 - columns:
            needed = f"that of a column, {shape[:1]}" if columns else "the shape [N, D]"
            raise InvalidProblemError(f"{name} has shape {spec.shape}; it must have {needed}")
    count = len(samples) * prod(shape[1:])
    check_constant(count, "the number of columns of sample")
    check_dimensions(count, "sample")
    _check_weights(framework, weights, shape[:1])
    if shape[1:] == (1,):
        samples = [samples[0][:, 0]]
    bins = per_dimension(bins, count, "bins") if is_sequence(bins) else [bins] * count
    ranges = [None] * count if range is None else per_dimension(range, count, "range")
    binning = {f"[{at}]": pair for at, pair in enumerate(zip(bins, ranges, strict=True))}
    named = dict(zip(names, samples, strict=True))
    return counting.count_samples(framework, named, binning, weights, outputs)


@public
def bincount(
    x: Array,
    weights: Array = None,
    minlength: int = 0,
    *,
    length: int | None = None,
    return_squares: bool = False,
) -> Any:
    """Count how often each integer occurs, as `numpy.bincount` does.

    An integer that is negative, or at least `length`, is skipped.

    Parameters
    ----------
    x : array of shape [N]
        Integers or bools.
    weights : array of shape [N], optional
        The weights to sum in place of ones, as in `histogram`.
    minlength : int, default 0
        The minimum size of the result, if `length` is omitted.
    length : int, optional
        The size of the result. By default it is enough for the maximum of `x`. Reading that
        synchronizes with the device.
    return_squares : bool, default False
        Whether to return `squares` too, as in `histogram`.

    Returns
    -------
    counts : array of shape [length]
        The int64 counts, or the sums of weights in the dtype that `histogram` would return.
    squares : array of shape [length], optional
        The float64 sums of the squared weights.

    Raises
    ------
    InvalidProblemError
        If a shape differs from the above, the size would be 2^31 or more, `length` is omitted under
        tracing or graph capture, or `check_indices` is on and an integer would be skipped.
    UnsupportedError
        If `x` has a float dtype.

    Examples
    --------
    >>> shoal.bincount([2, 0, 2, 9], length=4)
    array([1, 0, 2, 0])
    """
    minlength, checks = as_length(minlength, "minlength"), current_options().check_indices
    outputs = Outputs(squares=as_bool(return_squares, "return_squares"))
    if length is not None:
        return _bincount(x, weights, as_length(length, "length"), checks, outputs)
    framework, ids, weights = _as_ids(x, weights)
    if (length := framework.size_at_run_time(ids, 1, minlength)) is not None:
        return _bincount(ids, weights, as_length(length, "length"), checks, outputs)
    check_constant(minlength, "minlength", "pass length")
    tried = sym_max(minlength, _LIKELY_BINS)
    reals, outputs = counting.as_real_weights(framework, weights, outputs)
    counts, maximum = counting.count_ids(framework, ids, reals, tried, outputs, with_max=True)
    state = tried, minlength, checks, outputs, ids, weights, reals
    if not (outputs.squares or outputs.is_complex):  # then the program can finish them itself
        counts = finish(framework, counts, reals, outputs)
        if not checks:
            return framework.with_prefix(counts, maximum, minlength, _resize_counts, *state)
    return framework.with_host_values([maximum], _resize_counts, counts, *state)


@traced
def _bincount(x: Array, weights: Array, length: int, checks: bool, outputs: Outputs) -> Any:
    framework, ids, weights = _as_ids(x, weights)
    if checks:
        check_range(framework, ids, "x", length - 1)
    weights, outputs = counting.as_real_weights(framework, weights, outputs)
    (sums,) = counting.count_ids(framework, ids, weights, length, outputs, with_max=False)
    return finish(framework, sums, weights, outputs)


def _resize_counts(framework: Framework, maximum: Any, *state: Any) -> Any:
    """Trim the counts to the greatest id, or count again if too few bins were tried."""
    counts, tried, minlength, checks, outputs, ids, weights, reals = state
    # Under `vmap` over the weights, the maximum cannot be read and is None.
    if maximum is None or (needed := maximum[0] + 1) > INT32_MAX:
        needed = infer_size(framework, ids, framework.spec(ids, "x"), "x", "length")
    if (length := max(needed, minlength)) > tried or checks:
        return _bincount(ids, weights, length, checks, outputs)
    counts = counts if length == tried else counts[:length]
    if outputs.squares or outputs.is_complex:
        return finish(framework, counts, reals, outputs)
    return counts


def as_length(value: Any, name: str) -> int:
    if not expect_at_most(size := as_size(value, name), INT32_MAX):
        raise InvalidProblemError(f"{name} is {size}; it may be at most {INT32_MAX}")
    return size


def _as_ids(x: Array, weights: Array) -> tuple[Framework, Array, Array]:
    framework, (ids,), weights = _as_arrays(["x"], [x], weights)
    ids = as_indices(framework, ids, x)
    if framework.spec(ids, "x").dtype.kind == "bool":
        ids = framework.cast(ids, UINT8)
    check_ids(spec := framework.spec(ids, "x"), "x")
    _check_weights(framework, weights, spec.shape)
    return framework, ids, weights


def _as_arrays(
    names: list[str], samples: Sequence[Any], weights: Array
) -> tuple[Framework, Sequence[Array], Array]:
    """Convert the samples and any weights to arrays of one framework."""
    samples = list(map(preserve_integers, samples, names))
    if weights is None:
        return *as_arrays(names, *samples, exactly=True), None
    framework, (*arrays, weights) = as_arrays([*names, "weights"], *samples, weights, exactly=True)
    return framework, arrays, weights


def _check_weights(framework: Framework, weights: Array, shape: tuple[int, ...]) -> None:
    if weights is None:
        return
    if not same_shape(found := tuple(weights.shape), shape):
        raise InvalidProblemError(
            f"weights has shape {found}; it must have one for each sample, in the shape {shape}"
        )
