"""The linear maps, written in segment primitives, that derivative rules are built from."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from shoal._core.arrays import Array
from shoal._core.derivative import LinearMap
from shoal._core.dtypes import INT32_MAX, DType, counter_dtype
from shoal._core.primitive import Caller
from shoal._core.symbolic import expect_at_most
from shoal._ops.grouping.op import EXPAND_OFFSETS, ExpandOffsets, Order, per_row
from shoal._ops.linear import column, dtype_of, reshape, reshape_map, to_opmath
from shoal._ops.segment.op import BROADCAST, DOT, REDUCE, Broadcast, Dot, Reduce


class WeightsType(NamedTuple):
    head_axes: int  # the number of trailing axes of the rows that the weights lack
    dtype: DType

    @classmethod
    def of(cls, weights: Array, rank: int) -> "WeightsType":
        return cls(rank - weights.ndim, dtype_of(weights))


class SegmentSum(NamedTuple):
    """A segment sum with fixed ids and gather indices.

    The dot product of a weighted sum with per-segment values is linear in each of the values, the
    data and the weights. `reduce`, `broadcast` and `dot` return its gradient for those, in turn.
    """

    call: Caller
    order: Order
    num_rows: int
    num_segments: int
    ids: Array
    row_indices: Array = None
    data_rows: int = 0  # the length of the data that `row_indices` index

    @classmethod
    def unsorted(cls, call: Caller, ids: Array, num_segments: int) -> "SegmentSum":
        order: Order = "grouped" if ids.ndim == 2 else "unsorted"
        return cls(call, order, ids.shape[-1], num_segments, ids)

    def reduce(self, data: Array, weights: Array = None) -> Array:
        params = Reduce("sum", self.order, self.num_segments, fill=0)
        return self.call(REDUCE, params, data, self.ids, self.row_indices, weights)[0]

    def broadcast(self, values: Array, weights: Array = None) -> Array:
        if self.row_indices is None:
            params = Broadcast(self.order, self.num_rows)
            return self.call(BROADCAST, params, values, self.ids, None, weights)[0]
        # The transpose of a fused gather and sum swaps the ids and the gather indices.
        transpose = SegmentSum.unsorted(self.call, self.row_indices, self.data_rows)
        return transpose._replace(row_indices=self._with_ids().ids).reduce(values, weights)

    def dot(self, values: Array, data: Array, weights: WeightsType) -> Array:
        _, order, _, _, ids, row_indices, _ = self._with_ids()
        return self.call(DOT, Dot(order, *weights), values, ids, data, row_indices)[0]

    def wrt_data(self, weights: Array = None) -> LinearMap:
        """Return `reduce` as a linear map of the data."""
        return LinearMap(lambda x: self.reduce(x, weights), lambda y: self.broadcast(y, weights))

    def wrt_weights(self, data: Array, weights: WeightsType) -> LinearMap:
        """Return `reduce` as a linear map of the weights."""
        return LinearMap(lambda w: self.reduce(data, w), lambda y: self.dot(y, data, weights))

    def broadcast_wrt_weights(self, values: Array, weights: WeightsType) -> LinearMap:
        """Return `broadcast` as a linear map of the weights."""
        return LinearMap(
            lambda w: self.broadcast(values, w), lambda x: self.dot(values, x, weights)
        )

    def counts(self, rank: int) -> Array:
        """Return the size of each segment, shaped to broadcast against an array of `rank` axes."""
        call, length = self.call, self.num_rows if self.row_indices is None else self.data_rows
        counter = call.xp.int32 if expect_at_most(self.num_rows, INT32_MAX) else call.xp.int64
        ones = call.zeros((length,), call.cast(call.zeros((), self.ids), counter)) + 1
        return column(self.reduce(ones), rank)

    def count_valid(self, data: Array) -> Array:
        """Return the number of elements that are not NaN in each column of each segment."""
        counter = counter_dtype(self.num_rows)
        params = Reduce("count", self.order, self.num_segments, 0, dtype=counter, skip_nan=True)
        return self.call(REDUCE, params, data, self.ids, self.row_indices, None)[0]

    def valid_indices(self) -> tuple[Array, Array]:
        """Return each row's segment and gather index, as int64. Both are -1 for a skipped row."""
        call, xp = self.call, self.call.xp
        ids = call.cast(per_row(self._with_ids().ids), xp.int64)
        valid = (ids >= 0) & (ids < self.num_segments)
        if self.row_indices is None:
            row_indices = call.arange(self.num_rows, ids)
        else:
            row_indices = call.cast(per_row(self.row_indices), xp.int64)
            valid = valid & (row_indices >= 0) & (row_indices < self.data_rows)
        return xp.where(valid, ids, -1), xp.where(valid, row_indices, -1)

    def divide_by_counts(self, rank: int) -> LinearMap:
        """Return the map from sums to means. An empty segment, which has no rows, divides by 1."""
        call, counts = self.call, self.call.xp.clip(self.counts(rank), 1)
        return LinearMap.symmetric(lambda x: call.cast(x / to_opmath(call, counts, x), x.dtype))

    def zero_skipped(self, rows: Array) -> Array:
        """Return `rows`, with 0 in each skipped row."""
        valid = self.broadcast(self.call.zeros((self.num_segments,), rows) + 1)
        return self.call.xp.where(column(valid, rows.ndim) > 0, rows, 0)

    def _with_ids(self) -> "SegmentSum":
        if self.order != "offsets":
            return self
        (ids,) = self.call(EXPAND_OFFSETS, ExpandOffsets(self.num_rows), self.ids)
        return self._replace(order="sorted", ids=ids)


def take_flat(call: Caller, indices: Array, shape: Sequence[int]) -> LinearMap:
    """Return the map `x -> x.ravel()[indices]` for `x` of `shape`. An index of -1 takes 0."""
    size, flat = prod(shape), reshape(indices, prod(indices.shape))
    take = SegmentSum.unsorted(call, flat, size).wrt_data().transposed
    return reshape_map(shape, (size,)).then(take).then(reshape_map(flat.shape, indices.shape))
