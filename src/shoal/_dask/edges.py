"""Turns the arguments `bins` and `range` into dimensions, and their edges as Dask arrays."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shoal._core.arrays import Array
from shoal._core.dtypes import FLOAT64
from shoal._core.errors import InvalidProblemError, prefix_errors
from shoal._dask.graph import array_of, each_block
from shoal._dask.operands import (
    Operand,
    adopt,
    check_known,
    empty_like,
    is_chunked,
    lazy,
    leading,
    spec_of,
)
from shoal._interop import as_arrays
from shoal._ops.histogram.bins import (
    Range,
    as_edges,
    check_edges_order,
    check_edges_shape,
    check_total_bins,
    equal_bins,
    is_sequence,
    parse_num_bins,
    parse_range,
)
from shoal._ops.histogram.op import EDGES, Edges
from shoal._ops.search.rounding import lossless_dtype


class Binned(NamedTuple):
    """The lazy `edges` of a dimension, and the `bins` and `range` to count a chunk with.

    `bins` is None if the chunk needs those edges.
    """

    edges: Array
    bins: Any = None
    range: Range | None = None


def dimensions_of(
    caller: str, given: Sequence[tuple[Operand, str, Any, Any]], batch: Sequence[int] = ()
) -> list[Binned]:
    """`given` has each dimension's sample, subscript in the user's call, bins and range."""
    for _, subscript, bins, _ in given:
        if is_chunked(bins):
            check_known(bins, f"bins{subscript}")
    sizes = [parse_num_bins(bins, f"bins{subscript}") for _, subscript, bins, _ in given]
    check_total_bins(sizes, math.prod(batch))
    return [_dimension(caller, size, *each) for size, each in zip(sizes, given, strict=True)]


def _dimension(
    caller: str, size: int, sample: Operand, subscript: str, bins: Any, ends: Any
) -> Binned:
    name, like = f"bins{subscript}", empty_like(sample.array, (0,), "float64")
    dtype = spec_of(sample.array, sample.name).dtype
    if is_chunked(bins):
        adopt({sample.name: like, name: bins})
        check_edges_shape((spec := spec_of(bins, name)).shape, name)
        parts = each_block(functools.partial(_edges, caller, name), leading(name, bins, 0))
        return Binned(array_of(parts, 0, lossless_dtype(spec.dtype), sizes=[size + 1]))
    if is_sequence(bins):
        edges, bounds = as_edges((sample.name, name), like, bins, dtype)
        return Binned(lazy(edges), None if bounds is edges else list(bins))
    if ends is None:
        raise InvalidProblemError(
            f"range{subscript} cannot be read from Dask arrays without computing them; "
            "pass range, or edges as bins"
        )
    ends = parse_range(ends, f"range{subscript}")
    equal = equal_bins(size, ends, f"range{subscript}", dtype)
    parts = each_block(functools.partial(_linspace, equal), leading(name, like, 0))
    return Binned(array_of(parts, 0, equal.dtype, sizes=[size + 1]), size, ends)


def _edges(caller: str, name: str, given: Array) -> tuple[Array]:
    """They are checked on the host, since a device assertion would cost a worker its GPU."""
    with prefix_errors(caller):
        check_edges_order(np.array(given.tolist(), object), name)
        return (as_edges((name, name), given, given, FLOAT64).edges,)


def _linspace(equal: Edges, like: Array) -> tuple[Array]:
    framework, inputs = as_arrays(("x",), like)
    return (framework.apply(EDGES, equal, inputs, True)[0],)
