"""Folds a `vmap` over the edges of attention, or over the seeds of its dropout."""

from typing import Any

from shoal._core.arrays import Array, Arrays
from shoal._core.primitive import Batch, Caller, Primitive
from shoal._ops.attention.op import (
    ATTEND,
    ATTEND_VJP,
    DROPOUT_MASK,
    Attend,
    AttendVjp,
    DropoutMask,
)
from shoal._ops.grouping.batching import (
    GATHER_INDICES,
    IDS,
    ROWS,
    SEGMENTS,
    SHARED,
    SOURCES,
    Folding,
    Items,
    Role,
)
from shoal._ops.grouping.op import GROUP, Group
from shoal._ops.linear import merge_items, to_opmath


def _repeat(items: Items, vectors: Array) -> Array:
    shape = items.size, items.num_rows, *vectors.shape[2:]
    return merge_items(items.call.xp.broadcast_to(vectors, shape))


# The kernels take one attention vector, and sum its gradient over all the edges. Where each item
# has its own, the decomposition runs instead, because it also takes a vector for each edge.
_REPEATED = Role("nothing", _repeat, lambda items, x: items.split_rows(x).sum(1)[:, None])


def _roles(vector: Role) -> tuple[Role, ...]:
    return SEGMENTS, SOURCES, SOURCES, IDS, GATHER_INDICES, ROWS, vector, ROWS


def _fold(call: Caller, primitive: Primitive, params: Attend, batch: Batch) -> Arrays:
    if not batch.is_mapped[6]:
        return Folding(_roles(SHARED), (SEGMENTS, SEGMENTS))(call, primitive, params, batch)

    def decomposed(params: Attend, *operands: Array) -> Arrays:
        """Nothing reads the statistics, because the VJP is then decomposed too."""
        assert primitive.decomposition
        (output,) = primitive.decomposition(call, params, *operands)
        return output, call.zeros((*output.shape[:-1], 2), to_opmath(call, output[:0], output))

    folding = Folding(_roles(_REPEATED), (SEGMENTS, SEGMENTS))
    return folding.run(call, primitive, params, batch, decomposed)


def _fold_vjp(call: Caller, primitive: Primitive, params: AttendVjp, batch: Batch) -> Arrays:
    roles, (_, _, _, value, _, _, _, vector, *_) = _roles(_REPEATED), batch.inputs

    def compute(params: AttendVjp, *folded: Any) -> Arrays:
        if vector is not None:
            assert primitive.decomposition
            return primitive.decomposition(call, params, *folded)
        _, _, key, _, _, row_indices, *_ = inputs = list(folded)
        if row_indices is not None:
            (inputs[5],) = call(GROUP, Group(key.shape[0]), row_indices)
        return call(primitive, params, *inputs)

    gradients = [roles[at] for at in params.positions(value, vector)]
    folding = Folding((SEGMENTS, *roles, SEGMENTS, SEGMENTS), gradients)
    return folding.run(call, primitive, params, batch, compute)


def _fold_mask(call: Caller, primitive: Primitive, params: DropoutMask, batch: Batch) -> Arrays:
    """The mask depends on the number of ids, and not on their values."""
    ids, seeds = batch.inputs
    ids = call.zeros(ids.shape[-1:], ids) if batch.is_mapped[0] else ids
    if batch.is_mapped[1]:
        return call(primitive, params._replace(batch_rank=int(params.batch_rank) + 1), ids, seeds)
    (keep,) = call(primitive, params, ids, seeds)
    return [call.xp.broadcast_to(keep, (batch.size, *keep.shape))]


ATTEND.fold, ATTEND_VJP.fold, DROPOUT_MASK.fold = _fold, _fold_vjp, _fold_mask
