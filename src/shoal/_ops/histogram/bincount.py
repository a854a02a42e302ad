"""The count of integers that users call."""

from typing import Any

from shoal._core.dtypes import (
    INT32_MAX,
    UINT8,
)
from shoal._core.errors import InvalidProblemError
from shoal._core.options import current_options
from shoal._core.primitive import Array
from shoal._core.sizes import as_size
from shoal._core.symbolic import expect_true
from shoal._interop import as_indices
from shoal._interop.base import Framework
from shoal._interop.tracing.function import traced
from shoal._ops.histogram.op import Dimension, Histogram
from shoal._ops.histogram.totals import (
    check_weights,
    counts_dtype,
    rounded_totals,
    totals_of,
    with_weights,
)
from shoal._ops.public import public
from shoal._ops.reading import check_range, infer_size
from shoal._ops.segment.op import check_ids
from shoal._runtime.symbols import sym_max

# Without a length, `bincount` first tries this many bins, since that pass also finds the maximum.
_LIKELY_BINS = 1024


@public
def bincount(
    x: Array, weights: Array = None, minlength: int = 0, *, length: int | None = None
) -> Array:
    """Count how often each integer occurs. One that is negative, or `length` or more, is skipped.

    Args:
        x: Integers or bools, `[N]`.
        weights: `[N]`, to sum in place of ones. See `histogram`.
        minlength: The least size of the result, if `length` is omitted.
        length: The size of the result. If omitted it is enough for the greatest of `x`, and reading
            that synchronises.

    Example:
        >>> shoal.bincount([2, 0, 2, 9], length=4)
        array([1, 0, 2, 0])
    """
    minlength, checks = as_length(minlength, "minlength"), current_options().check_indices
    if length is not None:
        return _count(x, weights, as_length(length, "length"), checks)
    framework, ids, weights = _ids(x, weights)
    tried = sym_max(minlength, _LIKELY_BINS)
    totals, peak = _tallied(framework, ids, weights, tried, True)
    return framework.with_host_values(
        [peak], _fitted, totals, tried, minlength, checks, ids, weights
    )


def _fitted(
    framework: Framework,
    peak: Any,
    totals: Array,
    tried: int,
    least: int,
    checks: bool,
    ids: Array,
    weights: Array,
) -> Array:
    """The counts up to the greatest id. `vmap` over the weights forbids reading the `peak`."""
    if peak is None or (needed := peak[0] + 1) > INT32_MAX:
        needed = infer_size(framework, ids, framework.spec(ids, "x"), "x", "length")
    if (length := max(needed, least)) > tried or checks:
        return _count(ids, weights, length, checks)
    return totals if length == tried else totals[:length]


def _ids(x: Array, weights: Array) -> tuple[Framework, Array, Array]:
    framework, (ids,), weights = with_weights(["x"], [x], weights)
    ids = as_indices(framework, ids, x)
    if framework.spec(ids, "x").dtype.kind == "bool":
        ids = framework.cast(ids, UINT8)
    check_ids(spec := framework.spec(ids, "x"), "x")
    check_weights(framework, weights, spec.shape)
    return framework, ids, weights


@traced
def _count(x: Array, weights: Array, length: int, checks: bool) -> Array:
    framework, ids, weights = _ids(x, weights)
    if checks:
        check_range(framework, ids, "x", length - 1)
    return _tallied(framework, ids, weights, length, False)[0]


def _tallied(
    framework: Framework, ids: Array, weights: Array, bins: int, peak: bool
) -> list[Array]:
    dtype = counts_dtype(framework, ids.shape[0], weights, False)
    params = Histogram((Dimension(bins),), False, dtype, True, peak)
    totals, *rest = totals_of(framework, params, ids, None, weights)
    return [rounded_totals(framework, totals, weights), *rest]


def as_length(value: Any, name: str) -> int:
    if not expect_true((size := as_size(value, name)) <= INT32_MAX):
        raise InvalidProblemError(f"{name} is {size}; it may be at most {INT32_MAX}")
    return size
