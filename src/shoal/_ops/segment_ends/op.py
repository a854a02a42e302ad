"""The primitives that find the first or the last row of each segment, or of its valid values."""

from typing import NamedTuple

from shoal._core.arrays import Spec
from shoal._core.derivative import zero_derivative
from shoal._core.dtypes import DType, counter_dtype
from shoal._core.primitive import Primitive
from shoal._core.sizes import check_result_size
from shoal._ops.grouping.batching import IDS, POSITIONS, ROWS, Folding, no_masks
from shoal._ops.grouping.op import Order


class FindEnds(NamedTuple):
    """`(ids,) -> (rows,)`, of shape `[S]`. An empty segment gets -1.

    `FIND_VALID_ENDS` is `(data, ids) -> (rows,)`, of shape `[S, ...]`. In each column, it leaves
    out the rows whose value is missing.
    """

    order: Order
    num_rows: int
    num_segments: int
    last: bool

    @property
    def dtype(self) -> DType:
        return counter_dtype(self.num_rows, self.num_segments)


def _infer(params: FindEnds, ids: Spec, columns: tuple[int, ...] = ()) -> tuple[Spec]:
    rows = Spec((params.num_segments, *columns), params.dtype)
    check_result_size(rows, "num_segments", params.num_segments)
    return (rows,)


def _infer_valid(params: FindEnds, data: Spec, ids: Spec) -> tuple[Spec]:
    return _infer(params, ids, data.shape[1:])


FIND_ENDS = Primitive("segment_ends", _infer, (None,), 0, derivative=zero_derivative)
FIND_VALID_ENDS = Primitive(
    "segment_valid_ends",
    _infer_valid,
    (-1, None),
    -1,
    derivative=zero_derivative,
    is_linear=lambda params: False,
)
FIND_ENDS.fold = Folding((IDS,), (POSITIONS,), no_masks)
FIND_VALID_ENDS.fold = Folding((ROWS, IDS), (POSITIONS,), no_masks)
