"""Histograms. Each chunk is counted into all the bins, and the partial histograms are added."""

import builtins
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shoal._core.arrays import Array
from shoal._core.dtypes import FLOAT64, UINT8, opmath_dtype
from shoal._core.errors import InvalidProblemError, prefix_errors
from shoal._core.options import as_bool, current_options
from shoal._core.sizes import as_axis, check_rank
from shoal._dask import operands
from shoal._dask.graph import Function, extract, map_chunks, tree_reduce
from shoal._dask.operands import Operand, as_operands, check_known, is_dask, leading, spec_of
from shoal._interop import as_arrays
from shoal._ops.grouping.op import check_ids
from shoal._ops.histogram import bins as binning
from shoal._ops.histogram.api import as_length
from shoal._ops.histogram.counting import accumulator_dtype, to_density
from shoal._ops.histogram.op import EDGES, Edges
from shoal._ops.search.rounding import lossless_dtype

Dimensions = Sequence[tuple[Any, Any]]  # The `bins` and the `range` of each `_Binning`.


class _Binning(NamedTuple):
    """The lazy `edges` of a dimension, and the `bins` and `range` to pass with each chunk.

    If `bins` is None, the edges are passed instead.
    """

    edges: Array
    bins: Any = None
    range: binning.Range | None = None


def histogram(
    function: Function, x: Array, bins: Any, range: Any, weights: Array, density: Any, axis: Any
) -> tuple[Array, Array]:
    x, weights = as_operands({"x": x, "weights": weights})
    check_rank(shape := spec_of(x, "x").shape, "x", least=0)
    _check_weights(weights, shape)
    axes = list(builtins.range(x.ndim)) if axis is None else [axis := as_axis(axis, shape)]
    batch = [size for at, size in enumerate(shape) if at not in axes and not math.isnan(size)]
    count = functools.partial(_histogram, function, axis)
    sample = leading("x", x)
    dimensions = _binnings(function.__name__, [(sample, "", bins, range)], batch)
    hist, (edges,) = _graph(count, [sample], dimensions, weights, density, axes)
    return hist, edges


def histogramdd(
    function: Function, sample: Any, bins: Any, range: Any, weights: Array, density: Any
) -> tuple[Array, list[Array]]:
    listed = isinstance(sample, (list, tuple)) and any(map(binning.is_sequence, sample[:1]))
    given = {f"sample[{at}]": x for at, x in enumerate(sample)} if listed else {"sample": sample}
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
    count = functools.partial(_histogramdd, function)
    dimensions = _binnings(function.__name__, binned)
    return _graph(count, samples, dimensions, weights, density, [0])


def bincount(function: Function, x: Array, weights: Array, minlength: Any, length: Any) -> Array:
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
    count = functools.partial(_bincount, function, length)
    parts = map_chunks(count, leading("x", ids), leading("weights", weights), with_spans=True)
    return _totals(tree_reduce(parts, _add, [0]), weights, [0], [length])


def _check_weights(weights: Array, shape: tuple[int, ...]) -> None:
    if weights is not None and not operands.may_equal(spec_of(weights, "weights").shape, shape):
        raise InvalidProblemError(
            f"weights has shape {weights.shape}; it must have one for each sample, "
            f"in the shape {shape}"
        )


def _graph(
    count: Function,
    samples: Sequence[Operand],
    binned: Sequence[_Binning],
    weights: Array,
    density: Any,
    axes: Sequence[int],
) -> tuple[Array, list[Array]]:
    edges = [each.edges for each in binned]
    sizes = [len(each) - 1 for each in edges]
    density = density is not None and as_bool(density, "density")
    uneven = [leading("bins", each.edges if each.bins is None else None, 0) for each in binned]
    task = functools.partial(count, [(each.bins, each.range) for each in binned], density)
    parts = map_chunks(task, *samples, *uneven, leading("weights", weights))
    parts = tree_reduce(parts, _add, axes)
    if not density:
        return _totals(parts, weights, axes, sizes), edges
    parts = map_chunks(_density, leading("hist", parts), *(leading("bins", e, 0) for e in edges))
    return extract(parts, 0, FLOAT64, axes, sizes, parts.ndim), edges


def _totals(parts: Array, weights: Array, axes: Sequence[int], sizes: Sequence[int]) -> Array:
    found = None if weights is None else spec_of(weights, "weights").dtype
    totals = extract(parts, 0, accumulator_dtype(found, False), axes, sizes, parts.ndim)
    return totals.astype(opmath_dtype(found).name) if found and found.is_float else totals


def _widen(weights: Array, density: bool = False) -> Array:
    """Cast weights that are summed in float64 to it, so that a chunk's sums are not rounded."""
    found = None if weights is None else spec_of(weights, "weights").dtype
    return operands.as_float64(weights) if accumulator_dtype(found, density).is_float else weights


def _histogram(
    function: Function, axis: int | None, dimensions: Dimensions, density: bool, *chunks: Array
) -> Array:
    ((bins, ends),), (x, edges, weights) = dimensions, chunks
    return function(x, bins or edges, ends, weights=_widen(weights, density), axis=axis)[0]


def _histogramdd(
    function: Function, dimensions: Dimensions, density: bool, *chunks: Array
) -> Array:
    *samples, weights = chunks
    samples, edges = samples[: -len(dimensions)], samples[-len(dimensions) :]
    bins = [given or each for (given, _), each in zip(dimensions, edges, strict=True)]
    sample = samples if len(samples) > 1 else samples[0]
    ranges = [ends for _, ends in dimensions]
    return function(sample, bins, ranges, weights=_widen(weights, density))[0]


def _bincount(
    function: Function, length: int, spans: Sequence[slice], ids: Array, weights: Array
) -> Array:
    if current_options().check_indices:
        with prefix_errors(function.__name__):
            operands.check_id_range(ids, spans[0].start, "x", length - 1)
    return function(ids, _widen(weights), length=length)


def _add(parts: Sequence[Array]) -> Array:
    totals = parts[0] + parts[1]
    for other in parts[2:]:
        totals += other
    return totals


def _density(totals: Array, *edges: Array) -> Array:
    num_bins = math.prod(totals.shape[-len(edges) :])
    flat = totals.reshape(*totals.shape[: -len(edges)], num_bins)
    return to_density(operands.framework_for(totals), flat, edges).reshape(totals.shape)


def _binnings(
    caller: str, given: Sequence[tuple[Operand, str, Any, Any]], batch: Sequence[int] = ()
) -> list[_Binning]:
    """Parse each dimension's `(sample, subscript for error messages, bins, range)`."""
    for _, subscript, bins, _ in given:
        if is_dask(bins):
            check_known(bins, f"bins{subscript}")
    sizes = [binning.parse_num_bins(bins, f"bins{subscript}") for _, subscript, bins, _ in given]
    binning.check_total_bins(sizes, math.prod(batch))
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
