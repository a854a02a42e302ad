"""The sharding rules of taking and putting. Each device handles the indices into its own shard."""

from shoal._core.arrays import Array, Arrays, Spec
from shoal._core.sharding import ROWS, TABLE, Factor, Rule, Shards, rule_of
from shoal._ops.combining import local_indices, merge, select
from shoal._ops.indexing.op import PUT, TAKE, Put, Take
from shoal._ops.linear import column


def around(factor: Factor | None, axis: int, rank: int) -> list[Factor | None]:
    """Label one axis with `factor`, and number the others."""
    return [factor if each == axis % rank else each for each in range(rank)]


def take_from_shards(shards: Shards, taken: Array, indices: Array, fill: int) -> Array:
    """Merge what each device took from its own shard, and fill in where an index was in none."""
    merged, indices = merge(shards, taken, TABLE), shards.call.cast(indices, shards.call.xp.int64)
    is_found = (indices >= 0) & (indices < shards.sizes[TABLE])
    return select(shards.call, column(is_found, taken.ndim), merged, fill) if fill else merged


def _take(shards: Shards, params: Take, data: Array, indices: Array) -> Arrays:
    (taken,) = shards.call(TAKE, Take(), data, local_indices(shards, indices, TABLE))
    return [take_from_shards(shards, taken, indices, params.fill)]


def _put(shards: Shards, _: Put, taken: Array, indices: Array) -> Arrays:
    return shards.call(PUT, Put(shards.length(TABLE)), taken, local_indices(shards, indices, TABLE))


@rule_of(TAKE)
def _take_rule(_: Take, data: Spec, indices: Spec) -> Rule:
    axis, rank = len(indices.shape) - 1, len(data.shape)
    return Rule([around(TABLE, axis, rank), (..., ROWS)], [around(ROWS, axis, rank)], _take)


@rule_of(PUT)
def _put_rule(_: Put, taken: Spec, indices: Spec) -> Rule:
    axis, rank = len(indices.shape) - 1, len(taken.shape)
    return Rule([around(None, axis, rank), (..., None)], [around(TABLE, axis, rank)], _put)
