"""Turns the arguments `bins` and `range` into dimensions and edges."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from shoal._core.dtypes import FLOAT64, INT32_MAX
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.primitive import Array
from shoal._core.sizes import as_size
from shoal._frameworks import framework_of, unify
from shoal._frameworks.base import Framework
from shoal._frameworks.numpy import ADAPTER as NUMPY
from shoal._ops.histogram.params import Dimension
from shoal._ops.reading import first, read
from shoal._ops.segment.params import Reduce
from shoal._ops.segment.primitives import REDUCE

MAX_DIMENSIONS = 32
_FEW_EDGES = 512  # these are read faster than a framework compares them
Range = tuple[float, float]


def is_sequence(value: Any) -> bool:
    return isinstance(value, (list, tuple, range)) or getattr(value, "ndim", 0) > 0


def check_dimensions(count: int, name: str) -> None:
    if not 1 <= count <= MAX_DIMENSIONS:
        raise InvalidProblemError(
            f"{name} has {count} dimensions; it must have from 1 to {MAX_DIMENSIONS}"
        )


def per_dimension(values: Any, count: int, name: str) -> Sequence[Any]:
    if not is_sequence(values):
        raise UnsupportedError(f"{name} is {values!r}; it must have an entry for each dimension")
    if len(values) != count:
        raise InvalidProblemError(
            f"{name} has {len(values)} entries; it must have one for each of {count} dimensions"
        )
    return list(values)


def as_bins(value: Any, name: str) -> int:
    return int(as_size(value, name, least=1))  # a symbol would not serve to check a range


def count_of(given: Any, name: str) -> int:
    """The number of bins, which may be given as their edges."""
    if isinstance(given, str):
        raise UnsupportedError(f"{name} is {given!r}; pass a number of bins or their edges")
    if is_sequence(given) and len(given) < 2:
        shape = (len(given), *getattr(given, "shape", ())[1:])
        raise InvalidProblemError(f"{name} has shape {shape}; it must hold at least two edges")
    return len(given) - 1 if is_sequence(given) else as_bins(given, name)


def check_cells(bins: Sequence[int], batch: int = 1) -> None:
    if batch * math.prod(bins) > INT32_MAX:
        sizes = " x ".join(map(str, [batch] * (batch != 1) + list(bins)))
        raise InvalidProblemError(
            f"bins asks for {sizes} counts; there may be at most {INT32_MAX} in all"
        )


def equal_bins(bins: int, ends: Any, name: str) -> Dimension:
    """An empty range is widened by a half each way, as in NumPy."""
    try:
        low, high = (float(end + 0) for end in ends)
    except (TypeError, ValueError, OverflowError) as error:
        raise UnsupportedError(f"{name} is {ends!r}; it must be a pair of real numbers") from error
    if not (low <= high and math.isfinite(high - low)):
        raise InvalidProblemError(
            f"{name} is {(low, high)}; it must be finite, also in its width, and not decrease"
        )
    if 0 < high - low < bins**2 * math.ulp(0):  # the rounding of a step would add up to a bin
        raise InvalidProblemError(f"{name} is {(low, high)}, which is too narrow for {bins} bins")
    return Dimension(bins, (low - 0.5, high + 0.5) if low == high else (low, high))


def ranges_of(framework: Framework, values: Array, name: str) -> list[Range]:
    """The least and the greatest of each column of `[N]` or `[N, D]`; 0 and 1 if there are none."""
    values = read(framework, values, name, "range")
    spec = framework.spec(values, name)
    if not spec.nbytes:
        return [(0, 1)] * math.prod(spec.shape[1:])
    operands = values, framework.adopt([0, spec.shape[0]], framework.device(values)), None, None
    specs = framework.specs(operands)
    lows, highs = (
        framework.apply(REDUCE, Reduce(op, "offsets", 1, fill=0), operands, specs, True)[0]
        for op in ("min", "max")
    )
    return list(zip(lows.reshape(-1).tolist(), highs.reshape(-1).tolist(), strict=True))


def finite(found: Range, name: str) -> Range:
    if not all(map(math.isfinite, found)):
        raise InvalidProblemError(
            f"{name} runs from {found[0]} to {found[1]}, which is not finite; pass range"
        )
    return found


def as_edges(names: tuple[str, str], sample: Array, given: Any) -> Array:
    """A float64 copy. Its order is checked unless tracing or graph capture forbids reading it."""
    name = names[1]
    framework, (_, edges) = unify(names, sample, given, exactly=True)
    if len(shape := framework.spec(edges, name).shape) != 1:
        raise InvalidProblemError(f"{name} has shape {shape}; edges must lie in one row")
    wide = framework.cast(edges, FLOAT64)
    edges = framework.copy(wide) if wide is given else wide
    if not framework_of(given):
        _check_order(NUMPY, np.asarray(given, float), name)
    elif (values := framework.readable(edges)) is not None:
        if framework is not NUMPY and len(values) <= _FEW_EDGES:
            framework, values = NUMPY, np.array(values.tolist())
        _check_order(framework, values, name)
    return edges


def _check_order(framework: Framework, edges: Array, name: str) -> None:
    if not (ordered := edges[:-1] <= edges[1:]).all():
        at = first(framework, ~ordered) or 0
        raise InvalidProblemError(
            f"{name} has the edge {edges[at + 1].item()} after {edges[at].item()}, at position "
            f"{at + 1}; edges must increase or stay equal"
        )
