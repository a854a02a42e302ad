"""The primitive that finds the first or the last row of each segment."""

from typing import NamedTuple

from shoal._core.arrays import Spec
from shoal._core.derivative import zero_derivative
from shoal._core.dtypes import DType, counter_dtype
from shoal._core.primitive import Primitive
from shoal._core.sizes import check_result_size
from shoal._ops.grouping.op import Order


class FindEnds(NamedTuple):
    """`(ids,) -> (rows,)`, of shape `[S]`. An empty segment gets -1. No form of ids is sorted."""

    order: Order
    num_rows: int
    num_segments: int
    last: bool

    @property
    def dtype(self) -> DType:
        return counter_dtype(self.num_rows, self.num_segments)


def _infer(params: FindEnds, ids: Spec) -> tuple[Spec]:
    rows = Spec((params.num_segments,), params.dtype)
    check_result_size(rows, "num_segments", params.num_segments)
    return (rows,)


FIND_ENDS = Primitive("segment_ends", _infer, (None,), 0, derivative=zero_derivative)
