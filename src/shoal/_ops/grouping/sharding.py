"""The ids of sharded rows, and the sharding rule of a primitive that runs along another axis."""

import functools
from collections.abc import Sequence
from typing import Any

from shoal._core.arrays import Array, Arrays, Spec
from shoal._core.primitive import PRIMITIVES
from shoal._core.sharding import ROWS, SEGMENTS, Factor, Labels, Rule, Shards, Signature, rule_of
from shoal._ops.combining import local_indices
from shoal._ops.grouping.op import Order, per_row
from shoal._ops.grouping.tiled import TILED, TILED_CONSTANT, Tiled, swapped
from shoal._ops.indexing.op import CHECK_BOUNDS, CheckBounds
from shoal._ops.linear import dtype_of


def id_labels(ids: Spec | None, order: Order = "unsorted") -> Labels:
    """Return the labels of ids or of gather indices. Every device needs all the offsets."""
    if ids is None or order == "offsets":
        return ()
    return (None, ROWS) if len(ids.shape) == 2 else (ROWS,)


def segments_label(order: Order) -> Factor | None:
    return None if order == "offsets" else SEGMENTS


def local_row_indices(shards: Shards, indices: Array, factor: Factor) -> Array:
    """Return this device's ids or gather indices. A part of grouped ones is no longer grouped."""
    if indices is None or not shards.is_split(ROWS, factor):
        return indices
    return local_indices(shards, per_row(indices), factor)


def local_ids(shards: Shards, params: Any, ids: Array) -> tuple[Any, Array]:
    """Return the `params` and the ids of the same call on this device's rows and segments."""
    sizes = {"num_rows": ROWS, "num_segments": SEGMENTS}
    changes: dict[str, Any] = {
        name: shards.length(factor)
        for name, factor in sizes.items()
        if name in params._fields and shards.is_split(factor)
    }
    if params.order != "offsets":
        ids = local_row_indices(shards, ids, SEGMENTS)
        if params.order == "grouped" and ids.ndim == 1:
            changes["order"] = "unsorted"
    elif shards.is_split(ROWS):
        ids = _local_offsets(shards, ids)
    return params._replace(**changes), ids


def _local_offsets(shards: Shards, offsets: Array) -> Array:
    """Every device checks all the offsets, or one might raise while the others wait for it."""
    call, xp, num_rows = shards.call, shards.call.xp, shards.sizes[ROWS]
    signed = call.cast(offsets, xp.int64)
    if dtype_of(offsets).kind == "uint":
        signed = xp.where(signed < 0, num_rows, signed)
    check = CheckBounds("offsets", num_rows + 1, are_offsets=True)
    return call(CHECK_BOUNDS, check, xp.clip(signed, 0, num_rows))[0] - shards.start(ROWS)


@rule_of(TILED, TILED_CONSTANT)
def _tiled_rule(tiled: Tiled, *specs: Spec | None) -> Rule:
    """Follow the wrapped primitive's rule, with the outer axes of each operand in front."""
    outer = tiled.outer_shape(specs[0])
    inner = Signature(PRIMITIVES[tiled.primitive], tiled.params, tiled.specs(specs, outer))

    def outer_first(factors: Sequence[Any], leading: int) -> Labels:
        end = leading + len(outer)
        return [*factors[leading:end], *factors[:leading], *factors[end:]]

    def local(shards: Shards, _: Tiled, *inputs: Array) -> Arrays:
        swap = functools.partial(swapped, shards.call)
        moved = [swap(x, len(outer), at) for x, at in zip(inputs, tiled.leading, strict=True)]
        return [swap(x, tiled.output_leading, len(outer)) for x in inner.run(shards, moved)]

    inputs = list(map(outer_first, inner.inputs, tiled.leading))
    outputs = [outer_first(each, tiled.output_leading) for each in inner.outputs]
    return Rule(inputs, outputs, local if inner.local else None)
