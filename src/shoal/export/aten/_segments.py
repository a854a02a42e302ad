"""`Segments`, the one form of ids that the rules work with."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from shoal._core.dtypes import INT64_MAX, INT64_MIN
from shoal._ops.grouping.op import Order, per_row
from shoal.export.aten._order import dense_ranks, stable_order
from shoal.export.aten._tensors import (
    as_index,
    clamp,
    column,
    or_spare,
    positions,
    previous,
    require,
    select,
)

_LARGE_TABLE = 2**20  # A table of more segments than this costs more than a sort of few ids.


def checked_offsets(offsets: Tensor, num_rows: int) -> Tensor:
    offsets = clamp(as_index(offsets), 0, num_rows)
    return require(offsets >= previous(offsets), "offsets must not decrease", offsets)


def expand_offsets(offsets: Tensor, num_rows: int) -> Tensor:
    """Return the id of each row: -1 before the first offset, and S from the last one on."""
    return Segments(checked_offsets(offsets, num_rows), num_rows).counts().cumsum(0)[:-1] - 1


class Segments(NamedTuple):
    """The segment of each row, or of each element. One that is skipped has the id `size`.

    A *table* has `size + 1` rows. The last is a spare one, which collects what is skipped. So no
    index is ever out of range, and no shape depends on the data.
    """

    ids: Tensor
    size: int

    @classmethod
    def of(cls, order: Order, ids: Tensor, num_rows: int, size: int) -> "Segments":
        ids = expand_offsets(ids, num_rows) if order == "offsets" else per_row(ids)
        return cls(or_spare(ids, size), size)

    @classmethod
    def of_rows(cls, params: Any, data: Tensor, ids: Tensor) -> "Segments":
        """Read the ids of a primitive that has `order` and `num_segments`."""
        return cls.of(params.order, ids, data.shape[0], params.num_segments)

    def renumbered(self) -> "Segments":
        """Close the gaps between ids if tables would be huge. The segments keep their order."""
        if not statically_known_true(self.size > _LARGE_TABLE):
            return self
        count = self.ids.shape[0]
        return Segments(torch.where(self.ids == self.size, count, dense_ranks(self.ids)), count)

    def skipping(self, mask: Tensor) -> "Segments":
        """Also skip the rows, or the elements, at which `mask` is true."""
        return Segments(torch.where(mask, self.size, column(self.ids, mask.ndim)), self.size)

    def is_skipped(self, rank: int) -> Tensor:
        return column(self.ids == self.size, rank)

    def reduce(self, op: str, values: Tensor) -> Tensor:
        """Return the table of a reduction of widened values. An extremum must not meet NaN."""
        limits = (-math.inf, math.inf) if values.is_floating_point() else (INT64_MIN, INT64_MAX)
        start = {"sum": 0, "prod": 1, "amax": limits[0], "amin": limits[1]}[op]
        table = values.new_full((self.size + 1, *values.shape[1:]), start)
        return table.scatter_reduce(0, column(self.ids, values.ndim).expand_as(values), values, op)

    def spread(self, table: Tensor) -> Tensor:
        """Return the entry of a table for each row."""
        return select(table, self.ids)

    def counts(self, rank: int = 1) -> Tensor:
        """Return the table of the segments' sizes, with at least `rank` axes."""
        return column(self.reduce("sum", torch.ones_like(self.ids)), rank)

    def starts(self) -> Tensor:
        """Return the table of the position of each segment's first row, once they are sorted."""
        counts = self.counts()
        return counts.cumsum(0) - counts

    def sort(self) -> tuple[Tensor, "Segments"]:
        """Return the stable permutation that sorts the ids, and the sorted ids."""
        order = stable_order(self.ids)
        return order, Segments(select(self.ids, order), self.size)

    def places(self) -> Tensor:
        """Return each row's position in its segment. The ids must be sorted."""
        return positions(self.ids) - self.spread(self.starts())
