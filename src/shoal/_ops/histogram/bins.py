"""Parses the arguments `bins` and `range` into equal bins or explicit bin edges."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shoal._core.arrays import Array
from shoal._core.dtypes import FLOAT64, INT64, UINT64, DType, array_dtype, opmath_dtype
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.sizes import as_size
from shoal._core.symbolic import ShapeOnly, check_constant, is_undecided
from shoal._interop import as_arrays
from shoal._ops.histogram import op
from shoal._ops.histogram.op import Edges
from shoal._ops.search import literals
from shoal._ops.search.rounding import EXACT_INTEGER_LIMIT, is_64bit_integer, round_directed

MAX_DIMENSIONS = 32
Range = tuple[float, float]


def is_sequence(value: Any) -> bool:
    return isinstance(value, (list, tuple, range)) or getattr(value, "ndim", 0) > 0


def _length(sequence: Any) -> int:
    """Return `len(sequence)`, which may be a symbolic size."""
    length: int = sequence.shape[0] if hasattr(sequence, "shape") else len(sequence)
    return length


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


def for_two_dimensions(bins: Any) -> Any:
    """Read `bins` as `histogram2d` does: any sequence but a pair holds the edges of both."""
    return [bins, bins] if is_sequence(bins) and _length(bins) != 2 else bins


def as_num_bins(value: Any, name: str) -> int:
    return as_size(value.size if isinstance(value, ShapeOnly) else value, name, least=1)


def parse_num_bins(given: Any, name: str) -> int:
    """Return the number of bins, given either that number or their edges."""
    if isinstance(given, str):
        raise UnsupportedError(
            f"{name} is {given!r}; pass a number of bins or their edges, since only histogram "
            "takes a named rule, and only for samples in memory"
        )
    if not is_sequence(given):
        check_constant(given, name, "pass the edges, whose number may be symbolic")
        return as_num_bins(given, name)
    if not is_undecided(2, length := _length(given)) and length < 2:
        shape = (length, *getattr(given, "shape", ())[1:])
        raise InvalidProblemError(f"{name} has shape {shape}; it must hold at least two edges")
    return as_size(length - 1, f"the number of bins in {name}", least=1)


def parse_range(given: Any, name: str) -> Range:
    """Return the checked ends of a range. A float that is not weak-typed becomes `np.float64`."""

    def number(end: Any) -> float:
        if isinstance(end, float):
            return end if type(end) in (float, np.float64) else np.float64(end)
        # `item` would turn a masked value into 0, and nanoseconds into an integer.
        if np.ma.is_masked(end) or getattr(getattr(end, "dtype", None), "kind", "") in ("M", "m"):
            raise TypeError("an end is masked, or is a time")
        value = (end.item() if hasattr(end, "item") else end) + 0
        return value if isinstance(value, int) else np.float64(float(value))

    try:
        low, high = map(number, given)
        floats = float(low), float(high)
    except (TypeError, ValueError, OverflowError) as error:
        raise UnsupportedError(f"{name} is {given!r}; it must be a pair of real numbers") from error
    if not (operator.le(*as_python_numbers((low, high))) and math.isfinite(floats[1] - floats[0])):
        raise InvalidProblemError(
            f"{name} is {floats}; it must be finite, also in its width, and not decrease"
        )
    return low, high


def as_python_numbers(ends: Range) -> Range:
    """Return the ends as Python ints and floats, which compare exactly with each other."""
    low, high = (end if type(end) is int else float(end) for end in ends)
    return low, high


def equal_bins(bins: int, given: Any, name: str, dtype: DType) -> Edges:
    """Return equal bins for samples of `dtype`. An empty range grows by 0.5 each way."""
    ends, bins = parse_range(given, name), int(bins)
    shown = low, high = as_python_numbers(ends)
    # A Python float is weak-typed: it takes the precision of the samples.
    if dtype.is_float and dtype is not FLOAT64 and float in map(type, ends):
        near = literals.round_to_nearest(np.array(ends, float), dtype).tolist()
        low, high = (near[at] if type(ends[at]) is float else shown[at] for at in range(2))
    # Where float64 rounds integers, use integer edges if possible, or else round the ends inwards.
    if max(-low, high) >= EXACT_INTEGER_LIMIT:
        exact = np.array([low, high], object)
        if is_64bit_integer(dtype):
            floats = [FLOAT64] * (float in (type(low), type(high)))
            dtypes = [*floats, dtype, INT64, UINT64, FLOAT64]
            exact = literals.require_dtype(literals.cast_if_exact(exact, dtypes), name)
            if exact.dtype.kind != "f":
                low, high = exact.tolist()
                if high - low < bins:
                    raise _too_narrow(name, shown, bins, exact.dtype)
                return Edges(op.integer_dimension(bins, low, high), array_dtype(exact.dtype, name))
        low, high = round_directed(exact, FLOAT64, [True, False]).values.tolist()
    low, high = (low - 0.5, high + 0.5) if shown[0] == shown[1] else (float(low), float(high))
    spacing = math.ulp(math.nextafter(max(-low, high), 0))
    # Among subnormals, the rounding errors of the step could add up to a whole bin.
    if high - low < bins * max(spacing, bins * math.ulp(0)):
        raise _too_narrow(name, shown, bins, dtype if low >= high and dtype.is_float else FLOAT64)
    return Edges(op.float_dimension(bins, low, high))


def _too_narrow(name: str, ends: Range, bins: int, dtype: Any) -> InvalidProblemError:
    return InvalidProblemError(
        f"{name} is {ends}, which is too narrow for {bins} bins: {dtype} has so few values there "
        "that some would have no width; pass fewer bins or a wider range"
    )


def has_closed_form(equal: Edges, dtype: DType) -> bool:
    """Return whether kernels can bin samples of `dtype` from the range alone, without edges."""
    if not isinstance(span := equal.dimension.range, op.FloatRange):
        return False
    magnitudes = (bits % 2**63 for bits in (span.low, span.high))
    return not is_64bit_integer(dtype) or max(magnitudes) < op.bits_of_float(EXACT_INTEGER_LIMIT)


class ExplicitEdges(NamedTuple):
    """The `edges` to return, and the `bounds` that samples are compared with."""

    edges: Array
    bounds: Array


def as_edges(names: tuple[str, str], sample: Array, given: Any, dtype: DType) -> ExplicitEdges:
    """Check and copy edges for samples of `dtype`, on the device of `sample`, without a sync."""
    name = names[1]
    if literals.is_literal(given):
        framework, _ = as_arrays(names[:1], sample)
        edges, bounds = _literal_edges(given, name, dtype)
        copy = framework.asarray(edges, device := framework.device(sample))
        return ExplicitEdges(copy, copy if bounds is edges else framework.asarray(bounds, device))
    framework, (_, edges) = as_arrays(names, sample, given)
    check_edges_shape(framework.spec(edges, name).shape, name)
    edges = literals.round_weak_typed(framework, edges, dtype)
    if (found := framework.spec(edges, name).dtype).is_float and found.size == 2:
        edges = framework.cast(edges, opmath_dtype(found))  # NumPy may not know bfloat16
    (edges,) = framework.apply(op.CHECK_EDGES, op.CheckEdges(name), (edges,), True)
    return ExplicitEdges(edges, edges)


def _literal_edges(given: Any, name: str, dtype: DType) -> ExplicitEdges:
    """Convert a list of edges to NumPy arrays. Edges that no one dtype holds become float64."""
    edges = _widen(literals.to_exact_array(given, name))
    check_edges_shape(edges.shape, name)
    check_edges_order(edges, name)
    bounds, up = edges, np.arange(len(edges)) < len(edges) - 1
    if dtype.is_float and dtype is not FLOAT64:
        near = _widen(literals.to_exact_array(given, name, dtype))
        bounds = edges if near.dtype == edges.dtype and (near == edges).all() else near
    if bounds.dtype == object:
        ends = round_directed(bounds, dtype, up)
        # A bin wholly beyond the dtype would be clamped onto the dtype's last value, and count it.
        beyond = ends.below[-1] or ends.above[:-1].any()
        bounds = literals.require_dtype(bounds, name) if beyond else ends.values
    if edges.dtype == object:
        edges = round_directed(edges, FLOAT64, up).values
    return ExplicitEdges(edges, bounds)


def _widen(edges: Any) -> Any:
    """Return the edges as float64, unless they are integers that reach 2^53."""
    near = edges if edges.dtype == object else edges.astype(float)
    return edges if edges.dtype.kind in "iu" and (abs(near) >= EXACT_INTEGER_LIMIT).any() else near


def check_edges_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 1:
        raise InvalidProblemError(f"{name} has shape {shape}; edges must lie in one row")


@np.errstate(invalid="ignore")
def check_edges_order(edges: Any, name: str) -> None:
    """Raise if a NumPy array of edges decreases or holds NaN."""
    if not (ordered := edges[:-1] <= edges[1:]).all():
        raise unordered_edges_error(edges, ordered.argmin() + 1, name)


@np.errstate(invalid="ignore")
def is_decreasing(edges: Any) -> bool:
    """Return whether a NumPy array of edges decreases. Raise if it is not monotonic."""
    decreases = len(edges) > 1 and bool(edges[0] > edges[-1])
    ordered = edges[:-1] >= edges[1:] if decreases else edges[:-1] <= edges[1:]
    if not ordered.all():
        raise unordered_edges_error(edges, ordered.argmin() + 1, "bins", "be monotonic")
    return decreases


def unordered_edges_error(
    edges: Any, at: int, name: str, rule: str = "increase or stay equal"
) -> InvalidProblemError:
    return InvalidProblemError(
        f"{name} has the edge {edges.item(at)} after {edges.item(at - 1)}, at position {at}; "
        f"edges must {rule}"
    )
