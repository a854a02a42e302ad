"""Converts the arguments of a segment function to operands, and decides their dtypes."""

from typing import Any

import numpy as np

from shoal._core.arrays import Array, Arrays, Spec
from shoal._core.dtypes import FLOAT32, FLOAT64, DType, opmath_dtype, parse_dtype, promote_types
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.options import as_bool, current_options
from shoal._core.sizes import check_rank
from shoal._interop import as_indices, as_values
from shoal._interop.base import Framework
from shoal._ops.grouping import operands as grouping
from shoal._ops.grouping.api import Groups
from shoal._ops.grouping.moved import as_arrays
from shoal._ops.grouping.op import Order, check_ids, ids_name, per_row
from shoal._ops.grouping.operands import IdsArgument
from shoal._ops.reading import check_range
from shoal._ops.segment.op import num_rows_of


def parse_operands(
    data: Array, ids: IdsArgument, num_segments: int | None, rows: Any, weights: Any
) -> tuple[Framework, Order, int, tuple[Array, ...], tuple[Any, ...]]:
    """Return the framework, the form of the ids, S, the inputs of `Reduce`, and their specs."""
    name, grouped = ids_name(ids[0]), isinstance(ids[1], Groups)
    given = {"data": data, name: ids[1]._array if grouped else ids[1]}
    if rows is not None:
        given["rows"] = rows._array if isinstance(rows, Groups) else rows
    if weights is not None:
        given["weights"] = weights
    framework, arrays = as_arrays(list(given), *given.values())
    id_array = as_indices(framework, arrays[1], given[name])
    data_spec, ids_spec = framework.spec(arrays[0], "data"), framework.spec(id_array, name)
    check_rank(data_spec.shape, "data")
    if not grouped:
        check_ids(ids_spec, name)
    row_indices = rows_spec = weights_spec = None
    if rows is not None:
        row_indices = as_indices(framework, arrays[2], given["rows"])
        rows_spec = framework.spec(row_indices, "rows")
        if isinstance(rows, Groups):
            size_name = "the number of rows of data"
            grouping.check_groups_size(rows, "rows", data_spec.shape[0], size_name)
        else:
            check_ids(rows_spec, "rows")
    if weights is not None:
        weights = arrays[-1]
        weights_spec = framework.spec(weights, "weights")

    order, num_segments = grouping.resolve_segments(framework, ids, id_array, num_segments)
    if current_options().check_indices:
        limit = num_rows_of(data_spec, rows_spec) if order == "offsets" else num_segments - 1
        grouping.check_id_values(framework, id_array, order, limit)
        if rows is not None:
            check_range(framework, per_row(row_indices), "rows", data_spec.shape[0] - 1)
    specs = data_spec, ids_spec, rows_spec, weights_spec
    return framework, order, num_segments, (arrays[0], id_array, row_indices, weights), specs


def parse_segments(
    data: Array, ids: IdsArgument, num_segments: int | None
) -> tuple[Framework, Order, int, Arrays, Spec]:
    """Return the framework, the form of the ids, S, the inputs `(data, ids)`, and the data's spec.

    This serves the functions that take any dtype, and neither `rows` nor `weights`.
    """
    framework, order, count, inputs, specs = parse_operands(data, ids, num_segments, None, None)
    return framework, order, count, inputs[:2], specs[0]


def parse_sparse_grad(sparse_grad: Any, rows: Any) -> bool:
    if (requested := as_bool(sparse_grad, "sparse_grad")) and rows is None:
        raise InvalidProblemError(
            "sparse_grad is True, but rows was not given; only a table that is read through rows "
            "has a sparse gradient"
        )
    return requested


def squeeze_weights(weights: Array, rank: int) -> Array:
    """Drop the trailing axes of size 1 from the weights of data that has `rank` axes."""
    while 1 < weights.ndim <= rank and weights.shape[-1] == 1:
        weights = weights[..., 0]
    return weights


def statistic_dtype(framework: Framework, data: DType) -> DType:
    """Return the dtype of a mean or a statistic. Integers give the framework's widest float."""
    if data.is_float:
        return data
    return FLOAT64 if framework.index_dtype.size == FLOAT64.size else FLOAT32


def result_dtype(
    framework: Framework, op: str, data: DType, weights: DType | None, requested: Any
) -> DType:
    """Return the dtype of a reduction's result. `requested` is the user's `dtype` argument."""
    product = promote_types(data, weights or data)
    if requested is not None:
        builtin = requested is int or requested is float
        result = parse_dtype(np.dtype(requested) if builtin else requested, "dtype")
        if not (result.is_float or (result.is_integer and not product.is_float)):
            raise UnsupportedError(f"dtype is {result}, which cannot hold a {op} of {product}")
        return result
    if op == "mean":
        return statistic_dtype(framework, data)
    if data.is_float or (op in ("max", "min") and weights is None):
        return data
    if product.is_float:
        raise UnsupportedError(
            f"weights has type {weights}, and no integer type holds its products with {data}; "
            "cast data to a float"
        )
    return framework.sum_dtype(product)


def promote(
    framework: Framework, data: Array, weights: Array, given: Any, result: DType
) -> tuple[Array, Array, DType]:
    """Cast the data and any weights for the kernels. Return both, and the kernel's output dtype.

    `given` is the user's `weights` argument, which may be a list, and `weights` is its array.
    """
    data_dtype, output = framework.spec(data, "data").dtype, result
    if result.is_float and result is not data_dtype:
        if not data_dtype.is_float:
            data = framework.cast(data, data_dtype := opmath_dtype(result))
        output = promote_types(data_dtype, result)
    if weights is not None:
        weights = _cast_weights(framework, weights, given, data_dtype, output)
    return data, weights, output


def promote_converted(
    framework: Framework, weights: Array, given: Any, result: DType
) -> tuple[Array, DType]:
    """Do the job of `promote` for integer data that the kernels convert to floats themselves."""
    output = opmath_dtype(result)
    if weights is None:
        return None, output
    weights = _cast_weights(framework, weights, given, output, output)
    return weights, framework.spec(weights, "weights").dtype


def _cast_weights(
    framework: Framework, weights: Array, given: Any, data: DType, output: DType
) -> Array:
    """Cast weights to a dtype that the kernels accept beside `data`, without rounding a float."""
    if weights is not given:  # A list has no dtype of its own.
        if not output.is_float:
            return as_values(framework, weights, given, output, "weights")
        weights = as_values(framework, weights, given, FLOAT64, "weights")
        weights = framework.to_supported_dtype(weights)
    dtype = framework.spec(weights, "weights").dtype
    if dtype is data:
        return weights
    if not output.is_float:
        return framework.cast(weights, output)
    common = promote_types(data, dtype)
    wanted = common if dtype.is_float or common is data else opmath_dtype(data)
    return weights if wanted is dtype else framework.cast(weights, wanted)
