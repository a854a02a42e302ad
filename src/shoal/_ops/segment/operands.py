"""Turns the arguments that assign rows to segments into the operands of a primitive."""

from typing import Any

import numpy as np

from shoal._core.arrays import Array
from shoal._core.dtypes import FLOAT64, DType, opmath_dtype, parse_dtype, promote_types
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.options import current_options
from shoal._core.sizes import as_size
from shoal._core.symbolic import expect_true
from shoal._interop import as_arrays, as_indices, as_values
from shoal._interop.base import Framework
from shoal._ops.grouping.api import Groups
from shoal._ops.grouping.op import Order, check_ids, decreasing_offsets, ids_name, per_row
from shoal._ops.reading import check_range, first_true, infer_size
from shoal._ops.segment.op import check_data, num_rows_of

# The argument that assigns rows to segments, after its kind.


def parse(
    op: str,
    data: Array,
    order: Order,
    ids: Any,
    num_segments: int | None,
    rows: Any = None,
    weights: Array = None,
) -> tuple[Framework, Order, int, tuple[Array, ...], tuple[Any, ...]]:
    """The framework, the order, S, and the data, ids, sources and weights with their specs."""
    name, grouped = ids_name(order), isinstance(ids, Groups)
    names, given = ["data", name], [data, ids._array if grouped else ids]
    if rows is not None:
        names.append("rows")
        given.append(rows._array if isinstance(rows, Groups) else rows)
    if weights is not None:
        names.append("weights")
        given.append(weights)
    framework, arrays = as_arrays(names, *given)
    id_array, sources = as_indices(framework, arrays[1], given[1]), None
    data_spec, ids_spec = framework.spec(arrays[0], "data"), framework.spec(id_array, name)
    check_data(data_spec, op)
    if not grouped:
        check_ids(ids_spec, name)
    sources_spec = weights_spec = None
    if rows is not None:
        sources = as_indices(framework, arrays[2], given[2])
        sources_spec = framework.spec(sources, "rows")
        if isinstance(rows, Groups):
            _check_size(rows, "rows", data_spec.shape[0], "the number of rows of data")
        else:
            check_ids(sources_spec, "rows")
    if weights is not None:
        weights = arrays[-1]
        weights_spec = framework.spec(weights, "weights")

    if num_segments is not None:
        num_segments = as_size(num_segments, "num_segments")
    if grouped:
        _check_size(ids, name, num_segments, "num_segments")
        order, num_segments = "grouped", ids.num_segments
    elif num_segments is None and order == "offsets":
        num_segments = ids_spec.shape[0] - 1 if expect_true(ids_spec.shape[0] > 0) else 0
    elif num_segments is None:
        num_segments = infer_size(framework, id_array, ids_spec, "segment_ids", "num_segments")
    if current_options().check_indices:
        limit = num_rows_of(data_spec, sources_spec) if order == "offsets" else num_segments - 1
        _check_values(framework, per_row(id_array), order, limit)
        if rows is not None:
            check_range(framework, per_row(sources), "rows", data_spec.shape[0] - 1)
    arrays = arrays[0], id_array, sources, weights
    specs = data_spec, ids_spec, sources_spec, weights_spec
    return framework, order, num_segments, arrays, specs


def _check_values(framework: Framework, ids: Array, order: Order, limit: int) -> None:
    """Raise at the first id or offset that is out of range, or offset that decreases."""
    ids = check_range(framework, ids, ids_name(order), limit)
    if order == "offsets" and (at := first_true(framework, ids[1:] < ids[:-1])) is not None:
        raise decreasing_offsets(at + 1, ids[at + 1].item(), ids[at].item())


def squeeze_weights(weights: Array, rank: int) -> Array:
    """Drop trailing axes of one from the weights of data with `rank` axes, as broadcasting does."""
    while 1 < weights.ndim <= rank and weights.shape[-1] == 1:
        weights = weights[..., 0]
    return weights


def _check_size(ids: Groups, name: str, size: int | None, what: str) -> None:
    if size is not None and not expect_true(size == ids.num_segments):
        raise InvalidProblemError(
            f"{name} was grouped into {ids.num_segments} segments, but {what} is {size}; "
            "pass that to group"
        )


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
