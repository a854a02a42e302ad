"""Histograms. Every chunk is counted into all the bins, and the tables are added."""

import builtins
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from shoal._core.arrays import Array
from shoal._core.dtypes import FLOAT64, UINT8, opmath_dtype
from shoal._core.errors import InvalidProblemError, prefix_errors
from shoal._core.options import as_bool, current_options
from shoal._core.sizes import as_axis, check_rank
from shoal._dask.chunks import as_float64, check_within, framework_for
from shoal._dask.edges import Binned, dimensions_of
from shoal._dask.graph import array_of, each_block, fold
from shoal._dask.operands import (
    Operand,
    adopt,
    check_known,
    leading,
    may_equal,
    size_from,
    spec_of,
)
from shoal._ops.grouping.op import check_ids
from shoal._ops.histogram import bins as binning
from shoal._ops.histogram.api import as_length
from shoal._ops.histogram.counting import accumulator_dtype, to_density

Function = Callable[..., Any]
Dimensions = Sequence[tuple[Any, Any]]  # the `bins` and the `range` of each `Binned`


def histogram(
    function: Function, x: Array, bins: Any, range: Any, weights: Array, density: Any, axis: Any
) -> tuple[Array, Array]:
    x, weights = adopt({"x": x, "weights": weights})
    check_rank(shape := spec_of(x, "x").shape, "x", least=0)
    _check_weights(weights, shape)
    axes = list(builtins.range(x.ndim)) if axis is None else [axis := as_axis(axis, shape)]
    batch = [size for at, size in enumerate(shape) if at not in axes and not math.isnan(size)]
    count = functools.partial(_histogram, function, axis)
    sample = leading("x", x)
    dimensions = dimensions_of(function.__name__, [(sample, "", bins, range)], batch)
    hist, (edges,) = _binned(count, [sample], dimensions, weights, density, axes)
    return hist, edges


def histogramdd(
    function: Function, sample: Any, bins: Any, range: Any, weights: Array, density: Any
) -> tuple[Array, list[Array]]:
    listed = isinstance(sample, (list, tuple)) and any(map(binning.is_sequence, sample[:1]))
    given = {f"sample[{at}]": x for at, x in enumerate(sample)} if listed else {"sample": sample}
    *arrays, weights = adopt({**given, "weights": weights})
    samples = [leading(name, array, 1) for name, array in zip(given, arrays, strict=True)]
    shape = spec_of(arrays[0], samples[0].name).shape
    for name, array, _ in samples:
        if not (may_equal(spec_of(array, name).shape, shape) and 1 <= len(shape) <= 2 - listed):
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
    dimensions = dimensions_of(function.__name__, binned)
    return _binned(count, samples, dimensions, weights, density, [0])


def bincount(function: Function, x: Array, weights: Array, minlength: Any, length: Any) -> Array:
    ids, weights = adopt({"x": x, "weights": weights}, indices=["x"])
    spec = spec_of(ids, "x")
    check_ids(spec._replace(dtype=UINT8) if spec.dtype.kind == "bool" else spec, "x")
    _check_weights(weights, spec.shape)
    minlength = as_length(minlength, "minlength")
    if length is None:
        length = max(size_from(ids, "x", "length"), minlength)
    length = as_length(length, "length")
    if current_options().check_indices:
        check_known(ids, "x")
    count = functools.partial(_bincount, function, length)
    parts = each_block(count, leading("x", ids), leading("weights", weights), located=True)
    return _rounded(fold(parts, _add, [0]), weights, [0], [length])


def _check_weights(weights: Array, shape: tuple[int, ...]) -> None:
    if weights is not None and not may_equal(spec_of(weights, "weights").shape, shape):
        raise InvalidProblemError(
            f"weights has shape {weights.shape}; it must have one for each sample, "
            f"in the shape {shape}"
        )


def _binned(
    count: Function,
    samples: Sequence[Operand],
    binned: Sequence[Binned],
    weights: Array,
    density: Any,
    axes: Sequence[int],
) -> tuple[Array, list[Array]]:
    edges = [each.edges for each in binned]
    sizes = [len(each) - 1 for each in edges]
    density = density is not None and as_bool(density, "density")
    uneven = [leading("bins", each.edges if each.bins is None else None, 0) for each in binned]
    task = functools.partial(count, [(each.bins, each.range) for each in binned], density)
    parts = fold(each_block(task, *samples, *uneven, leading("weights", weights)), _add, axes)
    if not density:
        return _rounded(parts, weights, axes, sizes), edges
    parts = each_block(_density, leading("hist", parts), *(leading("bins", e, 0) for e in edges))
    return array_of(parts, 0, FLOAT64, axes, sizes, parts.ndim), edges


def _rounded(parts: Array, weights: Array, axes: Sequence[int], sizes: Sequence[int]) -> Array:
    found = None if weights is None else spec_of(weights, "weights").dtype
    totals = array_of(parts, 0, accumulator_dtype(found, False), axes, sizes, parts.ndim)
    return totals.astype(opmath_dtype(found).name) if found and found.is_float else totals


def _wide(weights: Array, density: bool = False) -> Array:
    """Weights that are summed in float64 as that, so that a chunk's sums come back unrounded."""
    found = None if weights is None else spec_of(weights, "weights").dtype
    return as_float64(weights) if accumulator_dtype(found, density).is_float else weights


def _histogram(
    function: Function, axis: int | None, dimensions: Dimensions, density: bool, *chunks: Array
) -> tuple[Array]:
    ((bins, ends),), (x, edges, weights) = dimensions, chunks
    return (function(x, bins or edges, ends, weights=_wide(weights, density), axis=axis)[0],)


def _histogramdd(
    function: Function, dimensions: Dimensions, density: bool, *chunks: Array
) -> tuple[Array]:
    *samples, weights = chunks
    samples, edges = samples[: -len(dimensions)], samples[-len(dimensions) :]
    bins = [given or each for (given, _), each in zip(dimensions, edges, strict=True)]
    sample = samples if len(samples) > 1 else samples[0]
    ranges = [ends for _, ends in dimensions]
    return (function(sample, bins, ranges, weights=_wide(weights, density))[0],)


def _bincount(
    function: Function, length: int, place: Sequence[slice], ids: Array, weights: Array
) -> tuple[Array]:
    if current_options().check_indices:
        with prefix_errors(function.__name__):
            check_within(ids, place[0].start, "x", length - 1)
    return (function(ids, _wide(weights), length=length),)


def _add(parts: Sequence[tuple[Array]]) -> tuple[Array]:
    (first,), (second,), *others = parts
    totals = first + second
    for (other,) in others:
        totals += other
    return (totals,)


def _density(part: tuple[Array], *edges: Array) -> tuple[Array]:
    (totals,) = part
    cells = math.prod(totals.shape[-len(edges) :])
    rows = totals.reshape(*totals.shape[: -len(edges)], cells)
    return (to_density(framework_for(totals), rows, edges).reshape(totals.shape),)
