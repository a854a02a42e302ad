"""The types in which a segment reduction takes its weights and gives its result."""

from typing import Any

import numpy as np

from shoal._core.arrays import Array
from shoal._core.dtypes import FLOAT64, DType, opmath_dtype, parse_dtype, promote_types
from shoal._core.errors import UnsupportedError
from shoal._interop import as_values
from shoal._interop.base import Framework


def result_dtype(
    framework: Framework, op: str, data: DType, weights: DType | None, requested: Any
) -> DType:
    """The type of the result. `requested` is the argument `dtype`."""
    factors = promote_types(data, weights or data)
    if requested is not None:
        builtin = requested is int or requested is float
        result = parse_dtype(np.dtype(requested) if builtin else requested, "dtype")
        if not (result.is_float or (result.is_integer and not factors.is_float)):
            raise UnsupportedError(f"dtype is {result}, which cannot hold a {op} of {factors}")
        return result
    if data.is_float or (op in ("max", "min") and weights is None):
        return data
    if factors.is_float:
        raise UnsupportedError(
            f"weights has type {weights}, and no integer type holds its products with {data}; "
            "cast data to a float"
        )
    return framework.sum_dtype(factors)


def promote(
    framework: Framework, data: Array, weights: Array, given: Any, result: DType
) -> tuple[Array, Array, DType]:
    """The data and any weights as the kernels take them, and the type of the table to ask for.

    `weights` is what `unify` made of the argument `given`.
    """
    own, computed = framework.spec(data, "data").dtype, result
    if result.is_float and result is not own:
        if not own.is_float:
            data = framework.cast(data, own := opmath_dtype(result))
        computed = promote_types(own, result)
    if weights is not None:
        weights = as_weights(framework, weights, given, own, computed)
    return data, weights, computed


def as_weights(framework: Framework, array: Array, given: Any, data: DType, result: DType) -> Array:
    """Convert weights to a type that the kernels take beside `data`, without rounding a float.

    `array` is what `unify` made of the argument `given`.
    """
    if array is not given:  # a list has no type of its own
        if not result.is_float:
            return as_values(framework, array, given, result, "weights")
        array = framework.to_supported_dtype(as_values(framework, array, given, FLOAT64, "weights"))
    found = framework.spec(array, "weights").dtype
    if found is data:
        return array
    if not result.is_float:
        return framework.cast(array, result)
    common = promote_types(data, found)
    wanted = common if found.is_float or common is data else opmath_dtype(data)
    return array if wanted is found else framework.cast(array, wanted)
