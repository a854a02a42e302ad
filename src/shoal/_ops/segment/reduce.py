"""What the ten segment reductions share: from their arguments to calls of primitives."""

from typing import Any, NamedTuple

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import DType, parse_index_dtype, scalar_bits
from shoal._core.options import as_bool
from shoal._interop.base import Framework, Specs
from shoal._ops.grouping.operands import IdsArgument, presorted
from shoal._ops.results import ValuesAndIndices
from shoal._ops.segment.op import DIVIDE, REDUCE, Divide, Op, Reduce, num_rows_of, working_dtype
from shoal._ops.segment.operands import parse, promote, result_dtype, squeeze_weights


class Extremum(NamedTuple):
    """The arguments that only a maximum and a minimum take."""

    fill_value: Any = 0
    return_indices: Any = False
    index_dtype: Any = None


def reduce(
    op: Op,
    data: Array,
    membership: IdsArgument,
    num_segments: int | None,
    rows: Any,
    weights: Any,
    deterministic: bool | None = True,
    *,
    dtype: Any = None,
    extremum: Extremum | None = None,
    by_count: bool = False,
) -> Array:
    """Reduce segments. With `by_count`, a weighted mean divides by the number of rows."""
    framework, order, segments, (data, ids, sources, factors), specs = parse(
        op, data, *membership, num_segments, rows, weights
    )
    own = specs[0].dtype
    # A list of weights takes the type that the data needs.
    typed = specs[3] and (specs[3].dtype if factors is weights else own)
    result = computed = result_dtype(framework, op, own, typed, dtype)
    if weights is not None or dtype is not None:
        data, factors, computed = promote(framework, data, factors, weights, result)
        if weights is not None:
            factors = squeeze_weights(factors, data.ndim)
        specs = framework.specs((data, ids, sources, factors))
        own = framework.spec(data, "data").dtype
    inputs: tuple[Array, ...] = data, ids, sources, factors

    fill, positions = scalar_bits(1, computed, "data") if op == "prod" else 0, None
    if extremum:
        fill = scalar_bits(extremum.fill_value, result, "fill_value")
        wanted = as_bool(extremum.return_indices, "return_indices")
        largest = num_rows_of(specs[0], specs[2]) if wanted else 0
        index = parse_index_dtype(extremum.index_dtype, framework.index_dtype, largest)
        positions = index if wanted else None
    if deterministic is not True:
        deterministic = framework.deterministic(deterministic)
    params = Reduce(op, order, segments, fill, positions, None if computed is own else computed)
    if framework.outer_scope(ids):
        params, inputs, specs = presorted(framework, REDUCE, params, inputs, deterministic)
    if op == "mean" and weights is not None and not by_count:
        return _weighted_mean(framework, params, inputs, specs, result, deterministic)
    outputs = framework.apply(REDUCE, params, inputs, deterministic)
    if positions:
        return ValuesAndIndices(*outputs)
    return outputs[0] if computed is result else framework.cast(outputs[0], result)


def _weighted_mean(
    framework: Framework,
    params: Reduce,
    inputs: tuple[Array, ...],
    specs: Specs,
    result: DType,
    deterministic: bool,
) -> Array:
    """Divide the weighted sums by the sums of the weights. Only the quotient is rounded."""
    assert specs[3]
    params = params._replace(op="sum", dtype=working_dtype(result, specs[3].dtype))
    (totals,) = framework.apply(REDUCE, params, inputs, deterministic)
    inputs = totals, total_weights(framework, params, inputs, deterministic)
    return framework.apply(DIVIDE, Divide(result), inputs, True)[0]


def total_weights(
    framework: Framework, params: Reduce, inputs: tuple[Array, ...], deterministic: bool
) -> Array:
    """The sums of the weights of the rows that count in the weighted sum `params` of `inputs`."""
    data, ids, sources, weights = inputs
    inputs = weights, ids, None, None
    if sources is not None:  # the weight of a row whose source is out of range must not count
        spec = framework.spec(weights, "weights")
        shape = (data.shape[0], *spec.shape[1:])
        ones = framework.ones(Spec(shape, spec.dtype), framework.device(data))
        inputs = ones, ids, sources, weights
    return framework.apply(REDUCE, params, inputs, deterministic)[0]
