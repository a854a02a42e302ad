"""Turns the arguments `bins` and `range` into dimensions."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from shoal._core.dtypes import FLOAT64, INT32_MAX, INT64, UINT64, DType, array_dtype
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.primitive import Array
from shoal._core.sizes import as_size
from shoal._frameworks.base import Framework
from shoal._ops.histogram.params import Dimension, Edges
from shoal._ops.reading import read
from shoal._ops.search.literals import held, typed
from shoal._ops.search.rounding import DENSE_LIMIT, at_precision, is_long, rounded
from shoal._ops.segment.params import Reduce
from shoal._ops.segment.primitives import REDUCE

MAX_DIMENSIONS = 32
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
    return as_size(value, name, least=1)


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


def ends_of(given: Any, name: str) -> Range:
    """Python integers and floats. A float that had a type of its own is a `numpy.float64`."""

    def number(end: Any) -> float:
        value = (end.item() if hasattr(end, "item") else end) + 0
        if isinstance(value, int):
            return value
        return end if type(end) is float else np.float64(float(value))

    try:
        low, high = map(number, given)
        floats = float(low), float(high)
    except (TypeError, ValueError, OverflowError) as error:
        raise UnsupportedError(f"{name} is {given!r}; it must be a pair of real numbers") from error
    if not (operator.le(*plain((low, high))) and math.isfinite(floats[1] - floats[0])):
        raise InvalidProblemError(
            f"{name} is {floats}; it must be finite, also in its width, and not decrease"
        )
    return low, high


def plain(ends: Range) -> Range:
    """As Python's own numbers, which compare exactly."""
    low, high = (end if type(end) is int else float(end) for end in ends)
    return low, high


def equal_bins(bins: int, given: Any, name: str, dtype: DType) -> Edges:
    """For samples of `dtype`. An empty range is widened by a half each way, as in NumPy."""
    ends = ends_of(given, name)
    shown = low, high = plain(ends)
    if dtype.is_float and dtype is not FLOAT64:
        near = at_precision(np.array(ends, float), dtype).tolist()
        low, high = (near[at] if type(ends[at]) is float else shown[at] for at in range(2))
    if max(-low, high) >= DENSE_LIMIT:
        exact = np.array([low, high], object)
        if is_long(dtype):
            floats = [FLOAT64] * (float in (type(low), type(high)))
            exact = held(typed(exact, [*floats, dtype, INT64, UINT64, FLOAT64]), name)
            if exact.dtype.kind != "f":
                low, high = exact.tolist()
                if high - low < bins:
                    raise _too_narrow(name, shown, bins, exact.dtype)
                return Edges(Dimension(bins, (low, high)), array_dtype(exact.dtype, name))
        low, high = rounded(exact, FLOAT64, [True, False]).values.tolist()
    low, high = (low - 0.5, high + 0.5) if shown[0] == shown[1] else (float(low), float(high))
    spacing = math.ulp(math.nextafter(max(-low, high), 0))

    def is_narrow(bins: int) -> bool:
        """Among subnormals, the rounding of a step would add up to a bin."""
        return high - low < bins * max(spacing, bins * math.ulp(0))

    # Nearly every range has room for any number of bins, which may then stay a symbol.
    if is_narrow(INT32_MAX) and is_narrow(int(bins)):
        raise _too_narrow(name, shown, bins, dtype if low >= high and dtype.is_float else FLOAT64)
    return Edges(Dimension(bins, (low, high)))


def _too_narrow(name: str, ends: Range, bins: int, dtype: Any) -> InvalidProblemError:
    return InvalidProblemError(
        f"{name} is {ends}, which is too narrow for {bins} bins: {dtype} has so few values there "
        "that some would have no width; pass fewer bins or a wider range"
    )


def is_computed(equal: Edges, dtype: DType) -> bool:
    """Whether kernels find the bins of such samples from the range alone, without its edges."""
    assert equal.dimension.range
    return not is_long(dtype) or max(map(abs, equal.dimension.range)) < DENSE_LIMIT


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
