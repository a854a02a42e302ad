"""The sharding rules of the segment primitives.

Each device reduces its own rows, in at least 32 bits, and the partial tables are combined before
they are rounded. If the table that `row_indices` point into is sharded, each device takes the rows
that read its own shard.
"""

from shoal._core.arrays import Array, Arrays, Spec
from shoal._core.dtypes import counter_dtype, opmath_dtype
from shoal._core.sharding import ROWS, SEGMENTS, TABLE, WHOLE, Rule, Shards, rule_of
from shoal._ops import combining
from shoal._ops.combining import add, merge, select
from shoal._ops.grouping.op import Order
from shoal._ops.grouping.sharding import id_labels, local_ids, local_row_indices, segments_label
from shoal._ops.linear import cast_to, column, dtype_of
from shoal._ops.segment import op

_COLUMNS = ROWS, ...


def count_rows(
    shards: Shards, order: Order, num_segments: int, ids: Array, row_indices: Array = None
) -> Array:
    """Return the size of each segment over all the devices, given this device's ids."""
    call, dtype = shards.call, counter_dtype(shards.sizes[ROWS])
    length = shards.length(ROWS if row_indices is None else TABLE)
    ones = cast_to(call, call.zeros((length,), ids), dtype) + 1
    (counts,) = call(
        op.REDUCE, op.Reduce("sum", order, num_segments, 0), ones, ids, row_indices, None
    )
    return add(shards, counts, ROWS, TABLE)


def count_elements(
    shards: Shards, params: op.Reduce, data: Array, ids: Array, row_indices: Array = None
) -> Array:
    """Return the number of elements that each result of a reduction has, over all the devices."""
    _, order, num_segments, *_ = params
    if not params.skip_nan:
        return count_rows(shards, order, num_segments, ids, row_indices)
    count = op.Reduce(
        "count", order, num_segments, 0, None, counter_dtype(shards.sizes[ROWS]), True
    )
    return add(shards, shards.call(op.REDUCE, count, data, ids, row_indices, None)[0], ROWS, TABLE)


def reduce_rows(
    shards: Shards,
    params: op.Reduce,
    data: Array,
    ids: Array,
    row_indices: Array = None,
    weights: Array = None,
) -> Arrays:
    """Reduce the rows of all the devices, given this device's `params` and operands."""
    call, own, fill = shards.call, dtype_of(data), params.fill
    result = wide = params.dtype or own
    is_extremum = params.op in ("max", "min")
    if result.is_float and not (is_extremum and weights is None):
        wide = op.working_dtype(result, None if weights is None else dtype_of(weights))
    start = combining.identity_bits(params.op, wide) if is_extremum else 0
    kind = "sum" if params.op == "mean" else params.op
    local = params._replace(op=kind, fill=start, dtype=None if wide is own else wide)
    partial, *positions = call(op.REDUCE, local, data, ids, row_indices, weights)

    if is_extremum:
        total, attains = combining.extremum(shards, partial, params.op, ROWS, TABLE)
    else:
        total = add(shards, partial, ROWS, TABLE)
    if positions:
        none = shards.sizes[ROWS]
        rows = call.xp.where(attains, combining.global_indices(shards, positions[0], ROWS), none)
        first = shards.all_reduce(rows, "min", ROWS, TABLE)
        return select(call, first < none, cast_to(call, total, result), fill), first
    if params.op != "mean" and fill == (start and combining.identity_bits(params.op, result)):
        return [cast_to(call, total, result)]
    counts = count_elements(shards, params, data, ids, row_indices)
    if params.op == "mean":
        return call(op.DIVIDE, op.Divide(result, fill), total, cast_to(call, counts, wide))
    return [select(call, column(counts, total.ndim) > 0, cast_to(call, total, result), fill)]


def _reduce(
    shards: Shards, params: op.Reduce, data: Array, ids: Array, row_indices: Array, weights: Array
) -> Arrays:
    params, ids = local_ids(shards, params, ids)
    inputs = data, ids, local_row_indices(shards, row_indices, TABLE), weights
    if shards.is_split(ROWS, TABLE):
        return reduce_rows(shards, params, *inputs)
    return shards.call(op.REDUCE, params, *inputs)


@rule_of(op.REDUCE)
def _reduce_rule(params: op.Reduce, _: Spec, ids: Spec, row_indices: Spec | None, __: Spec) -> Rule:
    if params.op == "prod":  # Partial products could overflow, and its gradient needs every row.
        return Rule([(None, ...), (), (), (None, ...)], [(None, ...)] * 2)
    data = TABLE if row_indices else ROWS, ...
    inputs = data, id_labels(ids, params.order), id_labels(row_indices), _COLUMNS
    return Rule(inputs, [(segments_label(params.order), ...)] * 2, _reduce)


def _local_positions(shards: Shards, positions: Array) -> Array:
    """Give the rows of other devices the position of an empty segment."""
    if positions is None or not shards.is_split(ROWS):
        return positions
    rows = combining.local_indices(shards, positions, ROWS)
    rows = shards.call.xp.where(rows < 0, shards.length(ROWS), rows)
    return shards.call.cast(rows, positions.dtype)


def _broadcast(
    shards: Shards,
    params: op.Broadcast,
    values: Array,
    ids: Array,
    positions: Array,
    weights: Array,
) -> Arrays:
    call, (params, ids) = shards.call, local_ids(shards, params, ids)
    if params.mean and shards.is_split(ROWS):
        counts, own = count_rows(shards, params.order, values.shape[0], ids), dtype_of(values)
        wide = (cast_to(call, each, opmath_dtype(own)) for each in (values, counts))
        (values,), params = call(op.DIVIDE, op.Divide(own), *wide), params._replace(mean=False)
    (rows,) = call(op.BROADCAST, params, values, ids, _local_positions(shards, positions), weights)
    return [merge(shards, rows, SEGMENTS)]


@rule_of(op.BROADCAST)
def _broadcast_rule(params: op.Broadcast, _: Spec, ids: Spec, *__: Spec | None) -> Rule:
    table = segments_label(params.order), ...
    return Rule([table, id_labels(ids, params.order), table, _COLUMNS], [_COLUMNS], _broadcast)


def _take(shards: Shards, params: op.Take, data: Array, ids: Array, positions: Array) -> Arrays:
    params, ids = local_ids(shards, params, ids)
    (taken,) = shards.call(op.TAKE, params, data, ids, _local_positions(shards, positions))
    return [merge(shards, taken, ROWS)]


@rule_of(op.TAKE)
def _take_rule(params: op.Take, _: Spec, ids: Spec, __: Spec) -> Rule:
    return Rule([_COLUMNS, id_labels(ids, params.order), (None, ...)], [(None, ...)], _take)


def _dot(
    shards: Shards, params: op.Dot, values: Array, ids: Array, data: Array, row_indices: Array
) -> Arrays:
    columns = values.ndim - 1
    summed: list[int | str] = [SEGMENTS, TABLE, *range(columns - params.head_axes, columns)]
    local, ids = local_ids(shards, params, ids)
    if shards.is_split(*summed):
        local = local._replace(dtype=opmath_dtype(params.dtype))
    row_indices = local_row_indices(shards, row_indices, TABLE)
    (products,) = shards.call(op.DOT, local, values, ids, data, row_indices)
    return [cast_to(shards.call, add(shards, products, *summed), params.dtype)]


@rule_of(op.DOT)
def _dot_rule(_: op.Dot, __: Spec, ids: Spec, ___: Spec, row_indices: Spec | None) -> Rule:
    data = TABLE if row_indices else ROWS, ...
    return Rule([(SEGMENTS, ...), id_labels(ids), data, id_labels(row_indices)], [_COLUMNS], _dot)


@rule_of(op.DIVIDE)
def _divide_rule(*_: object) -> Rule:
    return Rule([(...,)] * 2, [(...,)])


@rule_of(op.EXCLUSIVE_PRODUCT)
def _exclusive_product_rule(*_: object) -> Rule:
    rows = WHOLE, ...
    return Rule([rows, (), (None, ...), rows, rows], [rows])
