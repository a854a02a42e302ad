"""The linear maps, written in segment primitives, that the rules are made of."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from shoal._core.arrays import Array
from shoal._core.derivative import LinearMap
from shoal._core.dtypes import INT32_MAX, DType
from shoal._core.primitive import Caller
from shoal._core.symbolic import expect_true
from shoal._ops.grouping.op import EXPAND_OFFSETS, ExpandOffsets, Order, per_row
from shoal._ops.linear import column, dtype_of, reshape_map, to_opmath
from shoal._ops.segment.op import BROADCAST, DOT, REDUCE, Broadcast, Dot, Reduce


class Heads(NamedTuple):
    """The number of trailing axes of a row that its weights lack, and the type of those weights."""

    axes: int
    dtype: DType

    @classmethod
    def of(cls, weights: Array, rank: int) -> "Heads":
        return cls(rank - weights.ndim, dtype_of(weights))


class SegmentSum(NamedTuple):
    """The sums of `rows` rows in `segments` segments. `sources` index data of `length` rows.

    A weighted sum, dotted with a table, is linear in the table, the data and the weights. `reduce`,
    `spread` and `dot` each give the gradient by one from the other two.
    """

    call: Caller
    order: Order
    rows: int
    segments: int
    ids: Array
    sources: Array = None
    length: int = 0

    @classmethod
    def unsorted(cls, call: Caller, ids: Array, segments: int) -> "SegmentSum":
        return cls(call, "grouped" if ids.ndim == 2 else "unsorted", ids.shape[-1], segments, ids)

    def reduce(self, data: Array, weights: Array = None) -> Array:
        params = Reduce("sum", self.order, self.segments, fill=0)
        return self.call(REDUCE, params, data, self.ids, self.sources, weights)[0]

    def spread(self, table: Array, weights: Array = None) -> Array:
        if self.sources is None:
            params = Broadcast(self.order, self.rows)
            return self.call(BROADCAST, params, table, self.ids, None, weights)[0]
        by_source = SegmentSum.unsorted(self.call, self.sources, self.length)
        return by_source._replace(sources=self._labelled().ids).reduce(table, weights)

    def dot(self, table: Array, data: Array, heads: Heads) -> Array:
        _, order, _, _, ids, sources, _ = self._labelled()
        return self.call(DOT, Dot(order, *heads), table, ids, data, sources)[0]

    def by_data(self, weights: Array = None) -> LinearMap:
        """Data to the table."""
        return LinearMap(
            lambda x: self.reduce(x, weights), lambda table: self.spread(table, weights)
        )

    def by_weights(self, data: Array, heads: Heads) -> LinearMap:
        """Weights to the table."""
        return LinearMap(lambda w: self.reduce(data, w), lambda t: self.dot(t, data, heads))

    def spread_by_weights(self, table: Array, heads: Heads) -> LinearMap:
        """Weights to what the table is spread to."""
        return LinearMap(lambda w: self.spread(table, w), lambda x: self.dot(table, x, heads))

    def sizes(self, rank: int) -> Array:
        """The number of rows in each segment, shaped to broadcast against a table of `rank`."""
        call, length = self.call, self.rows if self.sources is None else self.length
        counter = call.xp.int32 if expect_true(self.rows <= INT32_MAX) else call.xp.int64
        ones = call.zeros((length,), call.cast(per_row(self.ids)[:0], counter)) + 1
        return column(self.reduce(ones), rank)

    def kept_indices(self) -> tuple[Array, Array]:
        """The segment and the source of each row, as int64. Both are -1 if the row is dropped."""
        call, xp = self.call, self.call.xp
        ids = call.cast(per_row(self._labelled().ids), xp.int64)
        kept = (ids >= 0) & (ids < self.segments)
        if self.sources is None:
            sources = call.arange(self.rows, ids)
        else:
            sources = call.cast(per_row(self.sources), xp.int64)
            kept = kept & (sources >= 0) & (sources < self.length)
        return xp.where(kept, ids, -1), xp.where(kept, sources, -1)

    def averaging(self, rank: int) -> LinearMap:
        """Divides sums by those sizes. An empty segment's sum is 0, and is spread to no row."""
        call, sizes = self.call, self.call.xp.clip(self.sizes(rank), 1)
        return LinearMap.symmetric(lambda x: call.cast(x / to_opmath(call, sizes, x), x.dtype))

    def kept(self, rows: Array) -> Array:
        """`rows`, with 0 for those that are dropped."""
        marks = self.spread(self.call.zeros((self.segments,), rows) + 1)
        return self.call.xp.where(column(marks, rows.ndim) > 0, rows, 0)

    def _labelled(self) -> "SegmentSum":
        if self.order != "offsets":
            return self
        return self._replace(
            order="sorted", ids=self.call(EXPAND_OFFSETS, ExpandOffsets(self.rows), self.ids)[0]
        )


def taking_cells(call: Caller, cells: Array, shape: Sequence[int]) -> LinearMap:
    """An array of `shape` to the elements that `cells` number in it; 0 for -1."""
    size, flat = prod(shape), cells.reshape(prod(cells.shape))
    take = SegmentSum.unsorted(call, flat, size).by_data().transposed
    return reshape_map(shape, (size,)).then(take).then(reshape_map(flat.shape, cells.shape))
