"""`unique`. It finds the distinct values of each chunk, and then merges neighboring results."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from shoal._core.arrays import Array, Spec, contiguous_strides
from shoal._core.dtypes import INT32, INT64, parse_index_dtype, scalar_bits
from shoal._core.errors import UnsupportedError
from shoal._core.options import as_bool, options
from shoal._core.sizes import as_axis, as_size, check_rank
from shoal._dask.graph import Function, extract, map_chunks, tree_reduce
from shoal._dask.operands import Operand, array_module, as_operands, check_known, leading, spec_of
from shoal._ops.segment.unsorted import unsorted_segment_sum
from shoal._ops.sort.api import argsort
from shoal._ops.unique.api import unique as distinct
from shoal._ops.unique.op import UNIQUE, Unique


class _Problem(NamedTuple):
    """The arguments of every task. First occurrences, if needed, are flat indices in `extent`."""

    axis: int | None
    size: int | None
    extent: tuple[int, ...] | None
    needs_counts: bool
    equal_nan: bool


class _Found(NamedTuple):
    """Distinct values, sorted along axis 0. Only the smallest `size` can be in the result."""

    values: Array
    first: Array
    counts: Array


def unique(
    function: Function,
    x: Array,
    axis: Any,
    return_index: Any,
    return_inverse: Any,
    return_counts: Any,
    equal_nan: Any,
    sorted: Any,
    size: Any,
    fill_value: Any,
    index_dtype: Any,
) -> Any:
    if return_inverse:
        raise UnsupportedError(
            "return_inverse is not offered on Dask arrays; searchsorted(unique(x), x) gives it "
            "for elements, and slices must be computed first"
        )
    as_operands({"x": x})
    shape, dtype, _ = spec_of(x, "x")
    check_rank(shape, "x", least=0)
    axes = list(range(x.ndim)) if axis is None else [axis := as_axis(axis, shape)]
    size = None if size is None else as_size(size, "size")
    scalar_bits(fill_value, dtype, "fill_value")
    extent = tuple(shape[at] for at in axes)
    index = parse_index_dtype(index_dtype, INT64, math.prod(extent))
    if size is not None:
        params = Unique(
            False, axis is not None, size, index, counts=return_counts, first=return_index
        )
        UNIQUE.infer(params, Spec((0, *(n for at, n in enumerate(shape) if at not in axes)), dtype))
    # Equal floats can differ in their bits, and the first one must win. Chunks that split a later
    # axis are not in the order of their elements, so the positions are needed to find it.
    tiled = dtype.is_float and any(x.numblocks[at] > 1 for at in axes[1:])
    needs_first = as_bool(return_index, "return_index") or tiled
    if needs_first or index is INT32:
        check_known(x, "x", axes)
    as_bool(sorted, "sorted")
    switches = bool(return_counts), as_bool(equal_nan, "equal_nan")
    problem = _Problem(axis, size, extent if needs_first else None, *switches)
    others = [0 if at == axis else None for at in range(x.ndim)]
    operand = leading("x", x) if axis is None else Operand("x", x, others)
    parts = map_chunks(functools.partial(_unique, problem), operand, with_spans=True)
    parts = tree_reduce(parts, functools.partial(_union, problem), grid := range(parts.ndim))
    finish = functools.partial(_finish, problem, fill_value, index.name)
    parts = map_chunks(finish, leading("x", parts))
    length = math.nan if size is None else size
    sizes = [length] if axis is None else [*shape[:axis], length, *shape[axis + 1 :]]
    values = extract(parts, 0, dtype, grid, sizes)
    wanted = [item for item, asked in enumerate((return_index, return_counts), 1) if asked]
    extras = [extract(parts, item, index, grid, [length]) for item in wanted]
    return (values, *extras) if extras else values


def _unique(problem: _Problem, spans: Sequence[slice], x: Array) -> _Found:
    axis, size, extent, needs_counts, equal_nan = problem
    x, axis = (x, None) if axis is None else (array_module(x).moveaxis(x, axis, 0), 0)
    found = distinct(x, extent is not None, False, needs_counts, axis, equal_nan=equal_nan)
    values, *rest = (
        _truncate(each, size) for each in (found if isinstance(found, tuple) else [found])
    )
    first = None if extent is None else _global_indices(rest[0], spans, extent)
    return _Found(values, first, rest[-1] if needs_counts else None)


def _truncate(array: Array, size: int | None) -> Array:
    """Return the first `size` entries as a copy, because a view would keep the rest alive."""
    return array if size is None or len(array) <= size else array[:size].copy()


def _global_indices(flat: Array, spans: Sequence[slice], extent: tuple[int, ...]) -> Array:
    """Convert flat indices in a chunk to flat indices in the whole array."""
    whole = array_module(flat).zeros_like(flat)
    for span, stride in reversed(list(zip(spans, contiguous_strides(extent), strict=True))):
        length = max(span.stop - span.start, 1)
        whole += (flat % length + span.start) * stride
        flat = flat // length
    return whole


def _union(problem: _Problem, parts: Sequence[_Found]) -> _Found:
    xp = array_module(parts[0].values)
    values, first, counts = (
        None if each[0] is None else xp.concatenate(each) for each in zip(*parts, strict=True)
    )
    if first is not None:
        order = argsort(first)
        values, first, counts = (a if a is None else a[order] for a in (values, first, counts))
    found = _deduplicate(problem, _Found(values, first, counts))
    return _Found(*(each if each is None else _truncate(each, problem.size) for each in found))


def _deduplicate(problem: _Problem, found: _Found, **padding: Any) -> _Found:
    """Merge equal values. Of each set, the earliest occurrence must come first in `found`."""
    values, first, counts = found
    shared = {
        "axis": None if problem.axis is None else 0,
        "equal_nan": problem.equal_nan,
        **padding,
    }
    if first is None and counts is None:
        return _Found(distinct(values, **shared), None, None)
    values, at, inverse = distinct(values, return_index=True, return_inverse=True, **shared)
    if problem.extent is not None:
        xp = array_module(first)
        first = xp.concatenate([first, xp.full(1, math.prod(problem.extent), first.dtype)])[at]
    if counts is not None:
        with options(check_indices=False):  # The inverse also numbers values past `size`.
            counts = unsorted_segment_sum(counts, inverse, len(values))
    return _Found(values, first, counts)


def _finish(problem: _Problem, fill_value: Any, index: str, found: _Found) -> tuple[Array, ...]:
    if problem.size is not None:
        found = _deduplicate(problem, found, size=problem.size, fill_value=fill_value)
    values, *rest = found
    if problem.axis:
        values = array_module(values).moveaxis(values, 0, problem.axis).copy()
    return values, *(each if each is None else each.astype(index, copy=False) for each in rest)
