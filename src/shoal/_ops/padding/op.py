"""The primitives that pad and unpad. With a fill of 0, each is the adjoint of the other.

They take `ids` in one of the forms that `grouping/op.py` describes. "sorted" and "unsorted" mean
the same here. Row `j` of segment `s`, counted in the order of the rows, belongs at `padded[s, j]`.
"""

from collections.abc import Sequence
from typing import NamedTuple

from shoal._core.arrays import Array, Spec
from shoal._core.derivative import Derivative, LinearMap
from shoal._core.dtypes import DTYPES
from shoal._core.primitive import Call, Primitive
from shoal._core.sizes import check_result_size
from shoal._ops.grouping.batching import IDS, ROWS, SEGMENTS, Folding, Items, Role, no_masks
from shoal._ops.grouping.op import Order
from shoal._ops.indexing.op import TAKE, Take
from shoal._ops.linear import merge_items
from shoal._ops.segment.op import check_segments


class Pad(NamedTuple):
    """`(data, ids) -> (padded, mask)`, from `[N, ...]` to `[S, L, ...]` and a bool `[S, L]`.

    A place past the end of its segment gets the bits `fill`, and False in the mask.
    """

    order: Order
    num_segments: int
    max_length: int
    fill: int = 0
    with_mask: bool = False  # if not, the only output is `padded`


class Unpad(NamedTuple):
    """`(padded, ids) -> (data,)`. A row that has no place in `padded` gets the bits `fill`."""

    order: Order
    num_rows: int
    fill: int = 0


def _infer_pad(params: Pad, data: Spec, ids: Spec) -> tuple[Spec, ...]:
    check_segments(params, data, ids)
    mask = Spec((params.num_segments, params.max_length), DTYPES["bool"])
    padded = Spec((*mask.shape, *data.shape[1:]), data.dtype)
    for result in padded, mask:
        check_result_size(result, "max_length", params.max_length)
    return (padded, mask) if params.with_mask else (padded,)


def _infer_unpad(params: Unpad, padded: Spec, ids: Spec) -> tuple[Spec]:
    data = Spec((params.num_rows, *padded.shape[2:]), padded.dtype)
    check_result_size(data, "num_rows", params.num_rows)
    return (data,)


def _has_no_fill(params: Pad | Unpad) -> bool:
    return params.fill == 0


def _unpad_roles(params: Unpad) -> tuple[Role, Role]:
    """In a `vmap`, the rows of a spare segment must read `fill` from it."""

    def fold(items: Items, padded: Array) -> Array:
        call, shape = items.call, (items.size, items.stride)
        segments = call.xp.broadcast_to(call.arange(items.stride, padded), shape)
        return merge_items(call(TAKE, Take(params.fill), padded, segments)[0])

    return SEGMENTS._replace(fold=fold) if params.fill else SEGMENTS, IDS


# A `vmap` axis only adds columns, so it leaves the mask as it is.
PAD = Primitive("pad", _infer_pad, (-1, None), (-1, None), is_linear=_has_no_fill)
UNPAD = Primitive("unpad", _infer_unpad, (-1, None), -1, is_linear=_has_no_fill)
PAD.fold = Folding((ROWS, IDS), (SEGMENTS, SEGMENTS), no_masks)
UNPAD.fold = Folding(_unpad_roles, (ROWS,), no_masks)


def _pad_map(call: Call, pad: Pad, num_rows: int, ids: Array) -> LinearMap:
    return LinearMap(
        lambda tangent: call(PAD, pad, tangent, ids)[0],
        lambda cotangent: call(UNPAD, Unpad(pad.order, num_rows), cotangent, ids)[0],
    )


@PAD.define_derivative
def _pad(params: Pad, inputs: Sequence[Array], outputs: Sequence[Array]) -> Derivative:
    pad, num_rows = params._replace(fill=0, with_mask=False), inputs[0].shape[0]
    return Derivative((inputs[1],), lambda call, ids: {0: _pad_map(call, pad, num_rows, ids)})


@UNPAD.define_derivative
def _unpad(params: Unpad, inputs: Sequence[Array], outputs: Sequence[Array]) -> Derivative:
    pad, num_rows = Pad(params.order, *inputs[0].shape[:2]), params.num_rows
    return Derivative(
        (inputs[1],), lambda call, ids: {0: _pad_map(call, pad, num_rows, ids).transposed}
    )
