"""Histograms. Each chunk is counted into all the bins, and the partial histograms are added."""

import builtins
import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shoal._core.arrays import Array
from shoal._core.dtypes import FLOAT64, INT64, UINT8, DType, opmath_dtype, parse_index_dtype
from shoal._core.errors import InvalidProblemError, prefix_errors
from shoal._core.options import as_bool, current_options
from shoal._core.sizes import as_axis, check_rank
from shoal._dask import operands
from shoal._dask.graph import Function, extract, map_chunks, tree_reduce
from shoal._dask.operands import (
    Operand,
    as_operands,
    check_known,
    is_dask,
    leading,
    meta_of,
    spec_of,
)
from shoal._interop import as_arrays
from shoal._ops.grouping.op import check_ids
from shoal._ops.histogram import bins as binning
from shoal._ops.histogram.api import as_length, name_columns
from shoal._ops.histogram.counting import accumulator_dtype, is_complex
from shoal._ops.histogram.digitize import convert_values, search_listed
from shoal._ops.histogram.op import EDGES, Edges, check_total_bins
from shoal._ops.histogram.results import Outputs, parse_outputs, to_density
from shoal._ops.histogram.rules import check_rule
from shoal._ops.search.literals import is_literal
from shoal._ops.search.rounding import lossless_dtype

Dimensions = Sequence[tuple[Any, Any]]  # The `bins` and the `range` of each `_Binning`.
Sums = tuple[Array, ...]  # A partial histogram, and then any sums of squares.


class _Binning(NamedTuple):
    """The lazy `edges` of a dimension, and the `bins` and `range` to pass with each chunk.

    If `bins` is None, the edges are passed instead.
    """

    edges: Array
    bins: Any = None
    range: binning.Range | None = None


def histogram(
    function: Function,
    x: Array,
    bins: Any,
    range: Any,
    weights: Array,
    density: Any,
    axis: Any,
    flow: Any,
    return_squares: Any,
) -> Any:
    outputs = parse_outputs("spread", density, flow, return_squares)
    x, weights = as_operands({"x": x, "weights": weights})
    check_rank(shape := spec_of(x, "x").shape, "x", least=0)
    _check_weights(weights, shape)
    if isinstance(bins, str):
        check_rule(bins, weights)
    axes = list(builtins.range(x.ndim)) if axis is None else [axis := as_axis(axis, shape)]
    batch = [size for at, size in enumerate(shape) if at not in axes and not math.isnan(size)]
    count = functools.partial(_histogram, function, axis)
    sample = leading("x", x)
    dimensions = _binnings(function.__name__, [(sample, "", bins, range)], outputs.flow, batch)
    return _graph(count, [sample], dimensions, weights, outputs, axes)


def histogram2d(
    function: Function,
    x: Array,
    y: Array,
    bins: Any,
    range: Any,
    density: Any,
    weights: Array,
    flow: Any,
    return_squares: Any,
) -> Any:
    outputs = parse_outputs("spread", density, flow, return_squares)
    bins = binning.for_two_dimensions(bins)
    return _count_points(function, {"x": x, "y": y}, bins, range, weights, outputs)


def histogramdd(
    function: Function,
    sample: Any,
    bins: Any,
    range: Any,
    weights: Array,
    density: Any,
    flow: Any,
    return_squares: Any,
) -> Any:
    outputs = parse_outputs("list", density, flow, return_squares)
    return _count_points(function, name_columns(sample), bins, range, weights, outputs)


def _count_points(
    function: Function,
    given: dict[str, Any],
    bins: Any,
    range: Any,
    weights: Array,
    outputs: Outputs,
) -> Any:
    listed = "sample" not in given
    *arrays, weights = as_operands({**given, "weights": weights})
    samples = [leading(name, array, 1) for name, array in zip(given, arrays, strict=True)]
    shape = spec_of(arrays[0], samples[0].name).shape
    has_valid_rank = len(shape) == 1 or (len(shape) == 2 and not listed)
    for name, array, _ in samples:
        if not (operands.may_equal(spec_of(array, name).shape, shape) and has_valid_rank):
            needed = f"that of a column, {shape[:1]}" if listed else "the shape [N, D]"
            raise InvalidProblemError(f"{name} has shape {array.shape}; it must have {needed}")
        check_known(array, name, builtins.range(1, array.ndim))
    binning.check_dimensions(rank := len(samples) * math.prod(shape[1:]), "sample")
    _check_weights(weights, shape[:1])
    bins = binning.per_dimension(bins, rank, "bins") if binning.is_sequence(bins) else [bins] * rank
    ranges = [None] * rank if range is None else binning.per_dimension(range, rank, "range")
    binned = [
        (samples[at % len(samples)], f"[{at}]", bins[at], ranges[at]) for at in builtins.range(rank)
    ]
    count = functools.partial(_histogramdd, function, outputs.edges == "list")
    dimensions = _binnings(function.__name__, binned, outputs.flow)
    return _graph(count, samples, dimensions, weights, outputs, [0])


def bincount(
    function: Function, x: Array, weights: Array, minlength: Any, length: Any, return_squares: Any
) -> Any:
    outputs = parse_outputs("spread", False, False, return_squares)
    ids, weights = as_operands({"x": x, "weights": weights}, indices=["x"])
    spec = spec_of(ids, "x")
    check_ids(spec._replace(dtype=UINT8) if spec.dtype.kind == "bool" else spec, "x")
    _check_weights(weights, spec.shape)
    minlength = as_length(minlength, "minlength")
    if length is None:
        length = max(operands.infer_length(ids, "x", "length"), minlength)
    length = as_length(length, "length")
    if current_options().check_indices:
        check_known(ids, "x")
    count = functools.partial(_bincount, function, length, outputs.squares)
    parts = map_chunks(count, leading("x", ids), leading("weights", weights), with_spans=True)
    return _totals(tree_reduce(parts, _add, [0]), weights, outputs, [], [0], [length])


def digitize(function: Function, x: Array, bins: Any, right: Any, index_dtype: Any) -> Array:
    right = as_bool(right, "right")
    if is_literal(bins):
        return search_listed(x, bins, right, index_dtype)
    (bins,) = as_operands({"bins": bins})
    shape, dtype, _ = spec_of(bins, "bins")
    x, bins = as_operands({"x": convert_values(x, dtype), "bins": bins})
    spec_of(x, "x")
    binning.check_edges_shape(shape, "bins")
    index = parse_index_dtype(index_dtype, INT64, shape[0])
    task = functools.partial(_digitize, function, right, index.name)
    return extract(map_chunks(task, leading("x", x), leading("bins", bins, 0)), 0, index)


def _digitize(function: Function, right: bool, index: str, x: Array, bins: Array) -> Array:
    if not isinstance(bins, np.ndarray):  # a device assertion would disable the worker's GPU
        with prefix_errors(function.__name__):
            binning.is_decreasing(np.array(bins.tolist(), object))
    return function(x, bins, right, index_dtype=index)


def _real_dtype(weights: Array) -> DType | None:
    """Return the dtype of the weights, or of their components if they are complex."""
    return None if weights is None else spec_of(meta_of(weights).real, "weights").dtype


def _like_weights(real: DType, weights: Array) -> Any:
    """Return `real`, or the complex dtype of that precision if the weights are complex."""
    has_pairs = weights is not None and is_complex(weights.dtype)
    return np.dtype(f"c{2 * real.size}") if has_pairs else real


def _check_weights(weights: Array, shape: tuple[int, ...]) -> None:
    if _real_dtype(weights) and not operands.may_equal(weights.shape, shape):
        raise InvalidProblemError(
            f"weights has shape {weights.shape}; it must have one for each sample, "
            f"in the shape {shape}"
        )


def _graph(
    count: Function,
    samples: Sequence[Operand],
    binned: Sequence[_Binning],
    weights: Array,
    outputs: Outputs,
    axes: Sequence[int],
) -> Any:
    edges = [each.edges for each in binned]
    sizes = [len(each) - 1 + 2 * outputs.flow for each in edges]
    uneven = [leading("bins", each.edges if each.bins is None else None, 0) for each in binned]
    task = functools.partial(count, [(each.bins, each.range) for each in binned], outputs)
    parts = map_chunks(task, *samples, *uneven, leading("weights", weights))
    parts = tree_reduce(parts, _add, axes)
    if not outputs.density:
        return _totals(parts, weights, outputs, edges, axes, sizes)
    parts = map_chunks(_density, leading("hist", parts), *(leading("bins", e, 0) for e in edges))
    return outputs.arrange(
        extract(parts, 0, _like_weights(FLOAT64, weights), axes, sizes, parts.ndim), edges
    )


def _totals(
    parts: Array,
    weights: Array,
    outputs: Outputs,
    edges: list[Array],
    axes: Sequence[int],
    sizes: Sequence[int],
) -> Any:
    found = _real_dtype(weights)
    dtypes = [
        _like_weights(accumulator_dtype(found, outputs.squares), weights),
        *[FLOAT64] * outputs.squares,
    ]
    hist, *squares = (extract(parts, *each, axes, sizes, parts.ndim) for each in enumerate(dtypes))
    if found and found.is_float:
        hist = hist.astype(_like_weights(opmath_dtype(found), weights).name)
    return outputs.arrange(hist, edges, *squares)


def _widen(weights: Array, density: bool = False) -> Array:
    """Cast weights that are summed in float64 to it, so that a chunk's sums are not rounded."""
    if not accumulator_dtype(_real_dtype(weights), density).is_float:
        return weights
    return operands.framework_for(weights).cast(weights, _like_weights(FLOAT64, weights))


def _histogram(
    function: Function, axis: int | None, dimensions: Dimensions, outputs: Outputs, *chunks: Array
) -> Sums:
    ((bins, ends),), (x, edges, weights) = dimensions, chunks
    return _count(function, (x, bins or edges, ends), weights, outputs, axis=axis)


def _histogramdd(
    function: Function, as_list: bool, dimensions: Dimensions, outputs: Outputs, *chunks: Array
) -> Sums:
    *samples, weights = chunks
    samples, edges = samples[: -len(dimensions)], samples[-len(dimensions) :]
    bins = [given or each for (given, _), each in zip(dimensions, edges, strict=True)]
    given = [samples] if as_list and len(samples) > 1 else samples
    ranges = [ends for _, ends in dimensions]
    return _count(function, (*given, bins, ranges), weights, outputs)


def _count(function: Function, args: Any, weights: Array, outputs: Outputs, **more: Any) -> Sums:
    weights, squares = _widen(weights, outputs.density), outputs.squares
    results = function(*args, weights=weights, flow=outputs.flow, return_squares=squares, **more)
    return results[0], *[results[-1]] * squares


def _bincount(
    function: Function,
    length: int,
    squares: bool,
    spans: Sequence[slice],
    ids: Array,
    weights: Array,
) -> Sums:
    if current_options().check_indices:
        with prefix_errors(function.__name__):
            operands.check_id_range(ids, spans[0].start, "x", length - 1)
    results = function(ids, _widen(weights), length=length, return_squares=squares)
    return tuple(results) if squares else (results,)


def _add(parts: Sequence[Sums]) -> Sums:
    each_sum = zip(*parts, strict=True)
    return tuple(functools.reduce(operator.iadd, rest, a + b) for a, b, *rest in each_sum)


def _density(sums: Sums, *edges: Array) -> Array:
    (totals,) = sums
    num_bins = math.prod(totals.shape[-len(edges) :])
    flat = totals.reshape(*totals.shape[: -len(edges)], num_bins)
    framework, has_pairs = operands.framework_for(totals), is_complex(totals.dtype)
    flat = framework.as_real(flat) if has_pairs else flat
    return to_density(framework, flat, edges, has_pairs).reshape(totals.shape)


def _binnings(
    caller: str,
    given: Sequence[tuple[Operand, str, Any, Any]],
    flow: bool,
    batch: Sequence[int] = (),
) -> list[_Binning]:
    """Parse each dimension's `(sample, subscript for error messages, bins, range)`."""
    for _, subscript, bins, _ in given:
        if is_dask(bins):
            check_known(bins, f"bins{subscript}")
    sizes = [binning.parse_num_bins(bins, f"bins{subscript}") for _, subscript, bins, _ in given]
    check_total_bins(sizes, math.prod(batch), flow)
    return [_binning(caller, size, *each) for size, each in zip(sizes, given, strict=True)]


def _binning(
    caller: str, size: int, sample: Operand, subscript: str, bins: Any, ends: Any
) -> _Binning:
    name, like = f"bins{subscript}", operands.empty_like(sample.array, (0,), "float64")
    dtype = spec_of(sample.array, sample.name).dtype
    if is_dask(bins):
        as_operands({sample.name: like, name: bins})
        binning.check_edges_shape((spec := spec_of(bins, name)).shape, name)
        parts = map_chunks(functools.partial(_check_edges, caller, name), leading(name, bins, 0))
        return _Binning(extract(parts, 0, lossless_dtype(spec.dtype), sizes=[size + 1]))
    if binning.is_sequence(bins):
        edges, bounds = binning.as_edges((sample.name, name), like, bins, dtype)
        return _Binning(operands.from_array(edges), None if bounds is edges else list(bins))
    if ends is None:
        raise InvalidProblemError(
            f"range{subscript} cannot be read from Dask arrays without computing them; "
            "pass range, or edges as bins"
        )
    ends = binning.parse_range(ends, f"range{subscript}")
    equal = binning.equal_bins(size, ends, f"range{subscript}", dtype)
    parts = map_chunks(functools.partial(_linspace, equal), leading(name, like, 0))
    return _Binning(extract(parts, 0, equal.dtype, sizes=[size + 1]), size, ends)


def _check_edges(caller: str, name: str, given: Array) -> Array:
    """Check edges on the host, because a device assertion would disable the worker's GPU."""
    with prefix_errors(caller):
        binning.check_edges_order(np.array(given.tolist(), object), name)
        return binning.as_edges((name, name), given, given, FLOAT64).edges


def _linspace(equal: Edges, like: Array) -> Array:
    framework, inputs = as_arrays(("x",), like)
    return framework.apply(EDGES, equal, inputs, True)[0]
