"""The weights that histograms and `bincount` take, and the types of their totals."""

from collections.abc import Sequence
from typing import Any

from shoal._core.dtypes import (
    FLOAT64,
    INT32,
    INT32_MAX,
    INT64,
    UINT64,
    DType,
    opmath_dtype,
)
from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Array
from shoal._core.symbolic import same_shape
from shoal._interop import as_arrays
from shoal._interop.base import Framework
from shoal._ops.histogram.op import HISTOGRAM, Histogram
from shoal._ops.search.literals import unrounded


def with_weights(
    names: list[str], samples: list[Any], weights: Array
) -> tuple[Framework, Sequence[Array], Array]:
    samples = list(map(unrounded, samples, names))
    if weights is None:
        return *as_arrays(names, *samples, exactly=True), None
    framework, (*arrays, weights) = as_arrays([*names, "weights"], *samples, weights, exactly=True)
    return framework, arrays, weights


def check_weights(framework: Framework, weights: Array, shape: tuple[int, ...]) -> None:
    if weights is not None and not same_shape(
        found := framework.spec(weights, "weights").shape, shape
    ):
        raise InvalidProblemError(
            f"weights has shape {found}; it must have one for each sample, in the shape {shape}"
        )


def total_dtype(weights: DType | None, density: bool) -> DType:
    """The type that counts or weights are summed in. Integers widen as in `numpy.sum`."""
    if weights is None:
        return INT64
    return FLOAT64 if density or weights.is_float else UINT64 if weights.kind == "uint" else INT64


def counts_dtype(framework: Framework, length: int, weights: Array, density: bool) -> DType:
    if weights is not None or density:
        return total_dtype(
            None if weights is None else framework.spec(weights, "weights").dtype, density
        )
    if framework.index_dtype is INT32 and length > INT32_MAX:
        raise InvalidProblemError(
            f"a count of {length} samples might not fit int32; switch on jax_enable_x64"
        )
    return framework.index_dtype


def totals_of(framework: Framework, params: Histogram, *inputs: Array) -> Sequence[Array]:
    deterministic = inputs[-1] is None or framework.deterministic(None)
    return framework.apply(HISTOGRAM, params, inputs, deterministic)


def rounded_totals(framework: Framework, totals: Array, weights: Array) -> Array:
    if weights is None:
        return totals
    dtype = framework.spec(weights, "weights").dtype
    if dtype.is_float:
        totals = framework.cast(totals, opmath_dtype(dtype))
    elif framework.index_dtype is INT64:
        totals = framework.cast(totals, framework.sum_dtype(dtype))
    return handed_out(framework, totals)


def handed_out(framework: Framework, array: Array) -> Array:
    """Without 64-bit types, integers are rounded to floats, since they would otherwise wrap."""
    if framework.index_dtype is INT32 and framework.spec(array, "a result").dtype.is_integer:
        array = framework.cast(array, FLOAT64)
    return framework.to_supported_dtype(array)
