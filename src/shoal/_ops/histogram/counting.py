"""The weights that histograms and `bincount` take, and the types of their totals."""

import functools
from collections.abc import Sequence
from typing import Any

from shoal._core.arrays import Array
from shoal._core.dtypes import (
    FLOAT64,
    INT32,
    INT32_MAX,
    INT64,
    UINT8,
    UINT64,
    DType,
    opmath_dtype,
)
from shoal._core.errors import InvalidProblemError
from shoal._core.symbolic import same_shape
from shoal._interop import as_arrays
from shoal._interop.base import Framework
from shoal._ops.histogram.op import HISTOGRAM, Histogram
from shoal._ops.search.literals import preserve_integers
from shoal._ops.segment.op import REDUCE, Reduce


def as_samples_and_weights(
    names: list[str], samples: list[Any], weights: Array
) -> tuple[Framework, Sequence[Array], Array]:
    samples = list(map(preserve_integers, samples, names))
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


def accumulator_dtype(weights: DType | None, density: bool) -> DType:
    """The type that counts or weights are summed in. Integers widen as in `numpy.sum`."""
    if weights is None:
        return INT64
    return FLOAT64 if density or weights.is_float else UINT64 if weights.kind == "uint" else INT64


def counts_dtype(framework: Framework, length: int, weights: Array, density: bool) -> DType:
    if weights is not None or density:
        return accumulator_dtype(
            None if weights is None else framework.spec(weights, "weights").dtype, density
        )
    if framework.index_dtype is INT32 and length > INT32_MAX:
        raise InvalidProblemError(
            f"a count of {length} samples might not fit int32; switch on jax_enable_x64"
        )
    return framework.index_dtype


def apply_histogram(framework: Framework, params: Histogram, *inputs: Array) -> Sequence[Array]:
    deterministic = inputs[-1] is None or framework.deterministic(None)
    return framework.apply(HISTOGRAM, params, inputs, deterministic)


def cast_sums(framework: Framework, totals: Array, weights: Array) -> Array:
    if weights is None:
        return totals
    dtype = framework.spec(weights, "weights").dtype
    if dtype.is_float:
        totals = framework.cast(totals, opmath_dtype(dtype))
    elif framework.index_dtype is INT64:
        totals = framework.cast(totals, framework.sum_dtype(dtype))
    return narrow_result(framework, totals)


def narrow_result(framework: Framework, array: Array) -> Array:
    """Without 64-bit types, integers are rounded to floats, since they would otherwise wrap."""
    if framework.index_dtype is INT32 and framework.spec(array, "a result").dtype.is_integer:
        array = framework.cast(array, FLOAT64)
    return framework.to_supported_dtype(array)


def _widths(framework: Framework, edges: Array) -> Array:
    if framework.spec(edges, "edges").dtype.is_float:
        return edges[1:] - edges[:-1]
    edges = framework.cast(edges, INT64)  # which every framework subtracts, and which wraps
    return framework.cast(framework.cast(edges[1:] - edges[:-1], UINT64), FLOAT64)


def to_density(framework: Framework, totals: Array, edges: Sequence[Array]) -> Array:
    """A framework's own sum would have bits that depend on its threads."""
    widths = [_widths(framework, each) for each in edges]
    volumes = functools.reduce(lambda a, b: (a[:, None] * b).reshape(-1), widths)
    totals, zeros = framework.cast(totals, FLOAT64), framework.cast(volumes < volumes, UINT8)
    inputs = framework.moveaxis(totals, -1, 0), zeros, None, None
    sums = framework.apply(REDUCE, Reduce("sum", "sorted", 1, 0), inputs, True)
    return totals / volumes / framework.moveaxis(sums[0], 0, -1)
