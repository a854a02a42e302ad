"""The derivatives of attention. Reverse mode is fused, and the others use its decomposition."""

from collections.abc import Sequence
from functools import partial

from shoal._core.arrays import Array, Arrays
from shoal._core.dtypes import float_of_bits
from shoal._core.primitive import Caller
from shoal._ops.attention.op import ATTEND, ATTEND_VJP, Attend, AttendVjp
from shoal._ops.grouping.op import GROUP, Group
from shoal._ops.linear import dtype_of, to_opmath
from shoal._ops.segment.linear_maps import SegmentSum, WeightsType
from shoal._ops.statistics.op import NORMALIZE, Normalize

_ROW_INDICES, _BIAS = 4, 5  # positions among the operands


def _decompose(call: Caller, params: Attend | AttendVjp, *operands: Array) -> Arrays:
    """Compute attention in three steps. Only GATv2 builds an array of edges by channels."""
    query, key, value, ids, row_indices, bias, vector, keep = operands
    dtype, num_targets, num_sources = query.dtype, query.shape[0], key.shape[0]
    query, key = to_opmath(call, query, query), to_opmath(call, key, key)
    value = key if value is None else to_opmath(call, value, value)

    given = SegmentSum.unsorted(call, ids, num_targets)
    targets, sources = given._replace(
        row_indices=row_indices, data_rows=num_sources
    ).valid_indices()
    by_target = SegmentSum.unsorted(call, call(GROUP, Group(num_targets), targets)[0], num_targets)
    by_source = SegmentSum.unsorted(call, call(GROUP, Group(num_sources), sources)[0], num_sources)
    edges = by_target._replace(row_indices=by_source.ids, data_rows=num_sources)

    scale, slope, keep_scale = (float_of_bits(bits, dtype_of(query)) for bits in params[1:4])
    if params.score == "dot":
        scores = edges.dot(query, key, WeightsType(1, dtype_of(query)))
    else:
        sums = by_target.broadcast(query) + by_source.broadcast(key)
        scores = call.xp.where(sums > 0, sums, sums * slope)
        scores = scores if vector is None else (scores * vector).sum(-1)
    scores = scores * scale
    scores = scores if bias is None else scores + bias
    (weights,) = call(
        NORMALIZE, Normalize("softmax", "grouped", num_targets), scores, edges.ids, None
    )
    if keep is not None:
        weights = weights * (call.cast(keep, weights.dtype) * keep_scale)
    return [call.cast(edges.reduce(value, weights), dtype)]


def _fused_vjp(
    call: Caller, params: Attend, wanted: Sequence[int], cotangent: Array, *saved: Array
) -> dict[int, Array]:
    _, key, value, _, row_indices, _, vector, *_ = inputs = list(saved)
    if row_indices is not None and row_indices.ndim == 1:
        (inputs[_ROW_INDICES],) = call(GROUP, Group(key.shape[0]), row_indices)
    backward = AttendVjp(*params[:4], wants_bias=_BIAS in wanted)
    gradients = call(ATTEND_VJP, backward, cotangent, *inputs)
    return dict(zip(backward.positions(value, vector), gradients, strict=True))


def _decompose_vjp(call: Caller, params: AttendVjp, cotangent: Array, *saved: Array) -> Arrays:
    """Ignore the saved output and statistics, whose derivatives the decomposition includes."""
    _, _, value, _, _, _, vector, _ = operands = saved[:-2]
    wrt = params.positions(value, vector)
    return call.vjp(partial(_decompose, call, params), operands, wrt, [cotangent])


ATTEND.decomposition, ATTEND.fused_vjp = _decompose, _fused_vjp
ATTEND_VJP.decomposition = _decompose_vjp
