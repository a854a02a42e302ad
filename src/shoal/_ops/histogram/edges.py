"""The edges of bins that a user gives."""

from typing import Any, NamedTuple

import numpy as np

from shoal._core.dtypes import FLOAT64, DType, opmath_dtype
from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Array
from shoal._interop import as_arrays
from shoal._ops.histogram.op import CHECK_EDGES, CheckEdges
from shoal._ops.search.literals import at_precision_of, held, is_literal, numbers_of
from shoal._ops.search.rounding import DENSE_LIMIT, rounded


class Explicit(NamedTuple):
    """The `edges` to return, and the `bounds` that samples are compared with."""

    edges: Array
    bounds: Array


def as_edges(names: tuple[str, str], sample: Array, given: Any, dtype: DType) -> Explicit:
    """Checked copies beside `sample`, for samples of `dtype`. Nothing is read from a device."""
    name = names[1]
    if is_literal(given):
        framework, _ = as_arrays(names[:1], sample)
        edges, bounds = _listed(given, name, dtype)
        adopted = framework.asarray(edges, device := framework.device(sample))
        return Explicit(adopted, adopted if bounds is edges else framework.asarray(bounds, device))
    framework, (_, edges) = as_arrays(names, sample, given)
    check_row(framework.spec(edges, name).shape, name)
    edges = at_precision_of(framework, edges, dtype)
    if (found := framework.spec(edges, name).dtype).is_float and found.size == 2:
        edges = framework.cast(edges, opmath_dtype(found))  # NumPy may not know bfloat16
    (edges,) = framework.apply(CHECK_EDGES, CheckEdges(name), (edges,), True)
    return Explicit(edges, edges)


def _listed(given: Any, name: str, dtype: DType) -> Explicit:
    """As NumPy arrays. Edges that no one type holds are returned as float64."""
    edges = _wide(numbers_of(given, name))
    check_row(edges.shape, name)
    check_order(edges, name)
    bounds, up = edges, np.arange(len(edges)) < len(edges) - 1
    if dtype.is_float and dtype is not FLOAT64:
        near = _wide(numbers_of(given, name, dtype))
        bounds = edges if near.dtype == edges.dtype and (near == edges).all() else near
    if bounds.dtype == object:
        ends = rounded(bounds, dtype, up)
        # The last value of the type would fall into a bin that lies beyond it.
        bounds = held(bounds, name) if ends.below[-1] or ends.above[:-1].any() else ends.values
    return Explicit(rounded(edges, FLOAT64, up).values if edges.dtype == object else edges, bounds)


def _wide(edges: Any) -> Any:
    """As float64, unless they are integers that reach 2^53."""
    near = edges if edges.dtype == object else edges.astype(float)
    return edges if edges.dtype.kind in "iu" and (abs(near) >= DENSE_LIMIT).any() else near


def check_row(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 1:
        raise InvalidProblemError(f"{name} has shape {shape}; edges must lie in one row")


@np.errstate(invalid="ignore")
def check_order(edges: Any, name: str) -> None:
    """Of a NumPy array."""
    if not (ordered := edges[:-1] <= edges[1:]).all():
        raise disorder(edges, ordered.argmin() + 1, name)


def disorder(edges: Any, at: int, name: str) -> InvalidProblemError:
    return InvalidProblemError(
        f"{name} has the edge {edges.item(at)} after {edges.item(at - 1)}, at position {at}; "
        "edges must increase or stay equal"
    )
