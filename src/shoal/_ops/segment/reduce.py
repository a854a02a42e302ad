"""The body that the segment reductions share: from their arguments to calls of primitives."""

from typing import Any

from shoal._core.arrays import Array, Arrays, Spec, ValuesAndIndices
from shoal._core.dtypes import DTYPES, parse_index_dtype
from shoal._core.options import as_bool
from shoal._core.primitive import Primitive
from shoal._interop.base import Framework
from shoal._ops.grouping.operands import IdsArgument, presort
from shoal._ops.missing import fill_bits, skips
from shoal._ops.segment.op import (
    DIVIDE,
    IDENTITIES,
    REDUCE,
    SPARSE_REDUCE,
    Divide,
    Op,
    Reduce,
    num_rows_of,
    working_dtype,
)
from shoal._ops.segment.operands import (
    parse_operands,
    parse_sparse_grad,
    promote,
    promote_converted,
    result_dtype,
    squeeze_weights,
)
from shoal._ops.segment.sparse import find_lookups


def reduce(
    op: Op,
    data: Array,
    segment_ids: IdsArgument,
    num_segments: int | None,
    rows: Any,
    weights: Any,
    deterministic: bool | None = True,
    *,
    dtype: Any = None,
    skip_nan: Any = False,
    fill_value: Any = None,
    indices: tuple[Any, Any] | None = None,
    by_count: bool = False,
    sparse_grad: bool = False,
) -> Array:
    """Reduce segments. With `by_count`, a weighted mean divides by the number of rows.

    `indices` holds the `return_indices` and `index_dtype` of a maximum or a minimum.
    """
    framework, order, num_segments, inputs, specs = parse_operands(
        data, segment_ids, num_segments, rows, weights
    )
    (data, ids, row_indices, weight_array), data_dtype = inputs, specs[0].dtype
    # A list of weights takes the dtype of the data.
    weights_dtype = specs[3] and (specs[3].dtype if weight_array is weights else data_dtype)
    result = output_dtype = result_dtype(framework, op, data_dtype, weights_dtype, dtype)
    if weights is not None or dtype is not None:
        if op != "prod" and result.is_float and not data_dtype.is_float:
            weight_array, output_dtype = promote_converted(framework, weight_array, weights, result)
        else:
            data, weight_array, output_dtype = promote(
                framework, data, weight_array, weights, result
            )
        if weights is not None:
            weight_array = squeeze_weights(weight_array, data.ndim)
        inputs = data, ids, row_indices, weight_array
        specs = framework.specs(inputs)

    skipping, index_dtype = skips(skip_nan, data_dtype), None
    divides = op == "mean" and weights is not None and not by_count
    fill = fill_bits(fill_value, skip_nan, result if divides else output_dtype, IDENTITIES.get(op))
    if indices:
        return_indices, requested = indices
        return_indices = as_bool(return_indices, "return_indices")
        largest = num_rows_of(specs[0], specs[2]) if return_indices else 0
        checked = parse_index_dtype(requested, framework.index_dtype, largest)
        index_dtype = checked if return_indices else None
    if deterministic is not True:
        deterministic = framework.deterministic(deterministic)
    widened = None if output_dtype is specs[0].dtype else output_dtype
    params = Reduce(op, order, num_segments, fill, index_dtype, widened, skipping)
    if framework.outer_scope(ids):
        params, inputs = presort(framework, REDUCE, params, inputs, deterministic)
    is_sparse = parse_sparse_grad(sparse_grad, rows) and framework.needs_sparse_grad(data)
    primitive = SPARSE_REDUCE if is_sparse else REDUCE

    if divides:
        # Both sums stay in the working dtype, so that only their quotient is rounded.
        params = params._replace(op="sum", fill=0, dtype=working_dtype(result, specs[3].dtype))
        (sums,) = framework.apply(primitive, params, inputs, deterministic)
        inputs = sums, total_weights(framework, params, inputs, deterministic, is_sparse)
        return framework.apply(DIVIDE, Divide(result, fill), inputs, True)[0]
    outputs = framework.apply(primitive, params, inputs, deterministic)
    if index_dtype:
        return ValuesAndIndices(*outputs)
    return outputs[0] if output_dtype is result else framework.cast(outputs[0], result)


def reduce_truth(
    op: Op,
    data: Array,
    segment_ids: IdsArgument,
    num_segments: int | None,
    rows: Any,
    skip_nan: Any,
    fill_value: Any,
    deterministic: bool | None = True,
) -> Array:
    """Return the maximum or the minimum of `data != 0`, which are "any" and "all"."""
    framework, order, num_segments, inputs, specs = parse_operands(
        data, segment_ids, num_segments, rows, None
    )
    truth, own = DTYPES["bool"], specs[0].dtype
    skipping, fill = skips(skip_nan, own), fill_bits(fill_value, skip_nan, truth, int(op == "min"))
    params = Reduce(op, order, num_segments, fill, None, None if own is truth else truth, skipping)
    deterministic = framework.deterministic(deterministic)
    if framework.outer_scope(inputs[1]):
        params, inputs = presort(framework, REDUCE, params, inputs, deterministic)
    return framework.apply(REDUCE, params, inputs, deterministic)[0]


def total_weights(
    framework: Framework,
    params: Reduce,
    inputs: tuple[Array, ...],
    deterministic: bool,
    is_sparse: bool = False,
) -> Array:
    """Sum the weights of each segment, given the `params` and `inputs` of its weighted sum.

    With `is_sparse`, the cost does not depend on the length of the data.
    """
    if params.skip_nan:  # Each column has its own total.
        return framework.apply(REDUCE, params._replace(op="count"), inputs, deterministic)[0]
    data, ids, row_indices, weights = inputs
    inputs = weights, ids, None, None
    if row_indices is not None:  # A row whose gather index is out of range must not count.
        spec, length = framework.spec(weights, "weights"), data.shape[0]
        if is_sparse:  # Each row gathers a one from its own segment, which is -1 if it is skipped.

            def call(primitive: Primitive, params: Any, *inputs: Array) -> Arrays:
                return framework.apply(primitive, params, inputs, True)

            row_indices = find_lookups(call, params, ids, row_indices, length)[0]
            length = params.num_segments
        shape = (length, *spec.shape[1:])
        ones = framework.ones(Spec(shape, spec.dtype), framework.device(data))
        inputs = ones, ids, row_indices, weights
    return framework.apply(REDUCE, params, inputs, deterministic)[0]
