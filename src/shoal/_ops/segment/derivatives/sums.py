"""The linear maps, written in segment primitives, that the rules are made of."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from shoal._core.dtypes import INT32_MAX
from shoal._core.primitive import Array, Caller, Linear
from shoal._core.symbolic import holds
from shoal._ops.linear import column, reshaping, widened
from shoal._ops.segment.params import Dot, Label, Order, Reduce, Spread, per_row
from shoal._ops.segment.primitives import DOT, LABEL, REDUCE, SPREAD


class Sums(NamedTuple):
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
    def unsorted(cls, call: Caller, ids: Array, segments: int) -> "Sums":
        return cls(call, "grouped" if ids.ndim == 2 else "unsorted", ids.shape[-1], segments, ids)

    def reduce(self, data: Array, weights: Array = None) -> Array:
        params = Reduce("sum", self.order, self.segments, fill=0)
        return self.call(REDUCE, params, data, self.ids, self.sources, weights)[0]

    def spread(self, table: Array, weights: Array = None) -> Array:
        if self.sources is None:
            params = Spread(self.order, self.rows)
            return self.call(SPREAD, params, table, self.ids, None, weights)[0]
        by_source = Sums.unsorted(self.call, self.sources, self.length)
        return by_source._replace(sources=self._labelled().ids).reduce(table, weights)

    def dot(self, table: Array, data: Array, head_axes: int) -> Array:
        _, order, _, _, ids, sources, _ = self._labelled()
        return self.call(DOT, Dot(order, head_axes), table, ids, data, sources)[0]

    def by_data(self, weights: Array = None) -> Linear:
        """Data to the table."""
        return Linear(lambda x: self.reduce(x, weights), lambda table: self.spread(table, weights))

    def by_weights(self, data: Array, head_axes: int) -> Linear:
        """Weights to the table."""
        return Linear(lambda w: self.reduce(data, w), lambda t: self.dot(t, data, head_axes))

    def spread_by_weights(self, table: Array, head_axes: int) -> Linear:
        """Weights to what the table is spread to."""
        return Linear(lambda w: self.spread(table, w), lambda x: self.dot(table, x, head_axes))

    def sizes(self, rank: int) -> Array:
        """The number of rows in each segment, shaped to broadcast against a table of `rank`."""
        xp, ids = self.call.xp, per_row(self._labelled().ids)
        ones = xp.ones_like(ids, dtype=xp.int32 if holds(self.rows <= INT32_MAX) else xp.int64)
        return column(self._replace(sources=None).reduce(ones), rank)

    def averaging(self, rank: int) -> Linear:
        """Divides sums by those sizes. An empty segment's sum is 0, and is spread to no row."""
        call, sizes = self.call, self.call.xp.clip(self.sizes(rank), 1)
        return Linear.symmetric(lambda x: call.cast(x / widened(call, sizes, x), x.dtype))

    def kept(self, rows: Array) -> Array:
        """`rows`, with 0 for those that are dropped."""
        marks = self.spread(self.call.zeros((self.segments,), rows) + 1)
        return self.call.xp.where(column(marks, rows.ndim) > 0, rows, 0)

    def _labelled(self) -> "Sums":
        if self.order != "offsets":
            return self
        return self._replace(order="sorted", ids=self.call(LABEL, Label(self.rows), self.ids)[0])


def taking_cells(call: Caller, cells: Array, shape: Sequence[int]) -> Linear:
    """An array of `shape` to the elements that `cells` number in it; 0 for -1."""
    size, flat = prod(shape), cells.reshape(prod(cells.shape))
    take = Sums.unsorted(call, flat, size).by_data().transposed
    return reshaping(shape, (size,)).then(take).then(reshaping(flat.shape, cells.shape))
