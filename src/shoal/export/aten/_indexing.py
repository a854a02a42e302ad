"""The rules of gather, scatter, take and put, and of the check of indices."""

import torch
from torch import Tensor

from shoal._ops.indexing import op
from shoal._ops.scatter.op import GATHER, SCATTER, Gather, Scatter
from shoal.export.aten._reductions import accumulate, first_extremum
from shoal.export.aten._rules import Outputs, rule
from shoal.export.aten._segments import Segments
from shoal.export.aten._tensors import (
    column,
    in_range,
    or_spare,
    positions,
    previous,
    require,
    take,
    widen,
    with_spare,
)


@rule(GATHER)
def _gather(params: Gather, target: Tensor, index: Tensor) -> Outputs:
    axis = params.axis
    return [take(target.movedim(axis, 0), index.movedim(axis, 0)).movedim(0, axis)]


@rule(SCATTER)
def _scatter(params: Scatter, target: Tensor, index: Tensor, updates: Tensor) -> Outputs:
    target, index, rows = (x.movedim(params.axis, 0) for x in (target, index, updates))
    size = target.shape[0]
    ids = index = or_spare(index, size)
    if params.include_self:
        own = target
        for axis in range(1, target.ndim):
            own = own.narrow(axis, 0, index.shape[axis])
        rows, ids = torch.cat([own, rows]), torch.cat([positions(own).expand_as(own), index])
    segments = Segments(ids, size)
    if params.op in ("max", "min"):
        table = take(rows, first_extremum(params.op, segments, rows))
    else:
        table = accumulate(params.op, segments, rows)
    # Writing back only what was indexed leaves the bits of the other elements as they are.
    padded = with_spare(target)
    result = padded.scatter(0, index, table.gather(0, index).to(padded.dtype))
    return [result[:-1].movedim(0, params.axis)]


@rule(op.TAKE)
def _take(params: op.Take, data: Tensor, indices: Tensor) -> Outputs:
    axis = indices.ndim - 1
    indices = column(indices.long(), data.ndim).expand(*indices.shape, *data.shape[axis + 1 :])
    return [take(data.movedim(axis, 0), indices.movedim(axis, 0), params.fill).movedim(0, axis)]


@rule(op.PUT)
def _put(params: op.Put, taken: Tensor, indices: Tensor) -> Outputs:
    axis, taken = indices.ndim - 1, widen(taken)
    indices = column(or_spare(indices, params.length), taken.ndim).expand_as(taken)
    shape = *taken.shape[:axis], params.length + 1, *taken.shape[axis + 1 :]
    zeros = taken.new_zeros(shape)
    return [zeros.scatter(axis, indices, taken).narrow(axis, 0, params.length)]


@rule(op.CHECK_BOUNDS)
def _check_bounds(params: op.CheckBounds, indices: Tensor) -> Outputs:
    indices = indices.long()
    indices = require(in_range(indices, params.end), f"{params.name} is out of range", indices)
    if not params.are_offsets:
        return [indices]
    offsets = indices.movedim(-1, 0)
    return [require(offsets >= previous(offsets), "offsets must not decrease", indices)]


@rule(op.TRANSPOSE)
def _transpose(params: op.Transpose, x: Tensor) -> Outputs:
    batch, rows, columns = params.split(tuple(range(x.ndim)))
    return [x.permute(*batch, *columns, *rows)]
