"""The rules that convert between layouts: ids, offsets, lengths and padding."""

import torch
from torch import Tensor

from shoal._ops.grouping.op import EXPAND_OFFSETS, GROUP, ExpandOffsets, Group
from shoal._ops.lengths import op as lengths
from shoal._ops.padding.op import PAD, UNPAD, Pad, Unpad
from shoal._ops.segment_ends.op import FIND_ENDS, FIND_VALID_ENDS, FindEnds
from shoal.export.aten._order import dense_ranks, stable_order
from shoal.export.aten._rules import Outputs, rule
from shoal.export.aten._segments import Segments, checked_offsets, expand_offsets
from shoal.export.aten._sorting import leading_places
from shoal.export.aten._tensors import (
    as_index,
    clamp,
    column,
    in_range,
    or_spare,
    positions,
    require,
    select,
    take,
    take_leading,
    unpermute,
    widen,
)


@rule(GROUP)
def _group(params: Group, ids: Tensor) -> Outputs:
    keys = or_spare(ids, params.num_segments)
    order = stable_order(dense_ranks(keys))
    return [
        torch.stack([clamp(as_index(ids), -1, params.num_segments), select(keys, order), order])
    ]


@rule(EXPAND_OFFSETS)
def _expand_offsets(params: ExpandOffsets, offsets: Tensor) -> Outputs:
    return [expand_offsets(offsets, params.num_rows)]


def _lengths_of(params: lengths.Lengths | lengths.Longest, ids: Tensor) -> Tensor:
    if params.order == "lengths":
        return ids.long()
    if params.order == "offsets":
        offsets = checked_offsets(ids, params.num_rows)
        return offsets[1:] - offsets[:-1]
    return Segments.of(params.order, ids, params.num_rows, params.num_segments).counts()[:-1]


@rule(lengths.LENGTHS)
def _lengths(params: lengths.Lengths, ids: Tensor) -> Outputs:
    return [column(_lengths_of(params, ids), 1 + len(params.columns)).expand(-1, *params.columns)]


@rule(lengths.LONGEST)
def _longest(params: lengths.Longest, ids: Tensor) -> Outputs:
    sizes = _lengths_of(params, ids)
    return [torch.cat([sizes.new_zeros(1), sizes]).amax(0).expand(lengths.LONGEST_PARTS)]


@rule(lengths.ACCUMULATE)
def _accumulate(params: lengths.Accumulate, given: Tensor) -> Outputs:
    sizes = as_index(given)
    sizes = require(sizes >= 0, "lengths must not be negative", sizes)
    offsets = torch.cat([sizes.new_zeros(1), sizes]).cumsum(0)  # The first overflow is negative.
    message = f"lengths has a sum above {params.limit}"
    return [require(in_range(offsets, params.limit + 1), message, offsets)]


@rule(PAD)
def _pad(params: Pad, data: Tensor, ids: Tensor) -> Outputs:
    segments = Segments.of_rows(params, data, ids)
    places = leading_places(segments, params.max_length)
    rows = take_leading(stable_order(segments.ids) + 1, places, 2) - 1
    return take_leading(data, rows, 2, params.fill), places >= 0


@rule(UNPAD)
def _unpad(params: Unpad, padded: Tensor, ids: Tensor) -> Outputs:
    size, length = padded.shape[:2]
    order, segments = Segments.of(params.order, ids, params.num_rows, size).sort()
    places = segments.places()
    sources = torch.where(places < length, segments.ids * length + places, -1)
    return [take(padded.flatten(0, 1), unpermute(sources, order), params.fill)]


def _ends(params: FindEnds, ids: Tensor, missing: Tensor | None) -> Tensor:
    segments = Segments.of(params.order, ids, params.num_rows, params.num_segments)
    segments = segments if missing is None else segments.skipping(missing)
    rows = positions(segments.ids).expand_as(segments.ids)
    ends = segments.reduce("amax" if params.last else "amin", rows)[:-1]
    return torch.where(in_range(ends, params.num_rows), ends, -1)


@rule(FIND_ENDS)
def _find_ends(params: FindEnds, ids: Tensor) -> Outputs:
    return [_ends(params, ids, None)]


@rule(FIND_VALID_ENDS)
def _find_valid_ends(params: FindEnds, data: Tensor, ids: Tensor) -> Outputs:
    return [_ends(params, ids, widen(data).isnan())]
