"""Cuts the lines of a gather or a scatter into tiles, and orders the two loops over a tile.

A tile is neighbouring lines, its *columns*, at their whole length. No two tiles share a cell of the
table, and either order of the loops brings a cell its updates in order, so the bits depend neither
on the tiling nor on the number of threads. `listed` is the operand in the shape of `index`.
"""

from math import prod
from typing import Literal, NamedTuple

from shoal._core.arrays import Spec, coalesce_axes
from shoal._core.sizes import ceil_div, next_power_of_2, round_up
from shoal._ops.scatter.cpu import tuning
from shoal._ops.scatter.cpu.records import Axis, Steps
from shoal._ops.scatter.op import drop_axis
from shoal._runtime.cpu.tuning import CACHE_LINE_BYTES

# What the inner loop runs over: a line; the columns; or the columns as vectors, under one index.
Order = Literal["along", "across", "rows"]


class Tiling(NamedTuple):
    """`axes` number the lines, the coarsest first. `axes[split]` is cut into `width` columns."""

    axes: tuple[Axis, ...]
    split: int
    width: int
    line: Axis  # its step in the table is from one place to the next
    extent: int  # the table's size on the axis
    order: Order

    @property
    def columns(self) -> Axis:
        return self.axes[self.split]

    @property
    def grid(self) -> list[Axis]:
        """The axes that number the tiles."""
        size, *steps = self.columns
        cut = Axis(ceil_div(size, self.width), *(step * self.width for step in steps))
        return [*self.axes[: self.split], cut, *self.axes[self.split + 1 :]]

    @property
    def tiles(self) -> int:
        return prod(axis.size for axis in self.grid)

    @property
    def by_lines(self) -> bool:
        """Whether the cells of a tile lie line after line, rather than place after place."""
        finer = self.columns.size == 1 or abs(self.line.table) <= abs(self.columns.table)
        return finer and self.order != "rows"

    @property
    def steps(self) -> Steps:
        line, columns = self.line._replace(table=0), self.columns
        outer, inner = (columns, line) if self.order == "along" else (line, columns)
        return Steps(self.line.table, *outer[1:], *inner[1:])

    def sized(self, cell_bytes: int, hashed: bool = False) -> "Tiling":
        """With the width that suits cells of `cell_bytes`, all of them or only those `hashed`."""
        length, size = self.line.size, self.columns.size
        width = tuning.TILE_TABLE_BYTES // max((length if hashed else self.extent) * cell_bytes, 1)
        if self.order == "rows":
            shared = hashed or self.extent < tuning.MIN_SHARED_PLACES
            least = (tuning.MIN_SHARED_ROW_BYTES if shared else tuning.MIN_ROW_BYTES) // cell_bytes
        elif self.order == "across" or not self.by_lines:
            least = tuning.MIN_COLUMNS
        else:
            least, width = 1, min(width, tuning.TILE_ELEMENTS // length)
        if hashed and self.order != "rows":
            width = tuning.TILE_ELEMENTS // length
        width = min(width, tuning.MAX_COLUMNS)
        others = prod(axis.size for axis in self.axes) // size
        if length * width > tuning.TILE_ELEMENTS:
            width = min(width, size // ceil_div(tuning.MIN_TILES, others))
        pieces = ceil_div(size, max(width, least))
        pieces = next_power_of_2(pieces) if pieces < tuning.MIN_TILES else pieces
        unit = min(least, tuning.MIN_COLUMNS // 2)
        return self._replace(width=min(round_up(ceil_div(size, pieces), unit), size))


def tiling_of(axis: int, table: Spec, index: Spec, listed: Spec) -> Tiling:
    """Tiles of one column, whose inner loop takes the shortest steps. `index` is not empty."""
    specs = table, index, listed

    def distances(axis: Axis) -> list[int]:
        return [abs(step) * spec.dtype.size for step, spec in zip(axis[1:], specs, strict=True)]

    def traffic(axis: Axis) -> int:
        """The bytes of `index` and `listed` that a step fetches."""
        return sum(min(distance, CACHE_LINE_BYTES) for distance in distances(axis)[1:])

    line = Axis(index.shape[axis], *(spec.full_strides[axis] for spec in specs))
    lines = map(
        Axis, drop_axis(index.shape, axis), *(drop_axis(spec.full_strides, axis) for spec in specs)
    )
    ordered = sorted(lines, key=lambda axis: -sum(distances(axis)))
    merged = coalesce_axes(*zip(*ordered, strict=True)) if ordered else []
    axes = tuple(map(Axis._make, merged)) or (Axis(1, 0, 0, 0),)

    enough = ceil_div(tuning.MIN_TILE_ELEMENTS, line.size)
    split = max(range(len(axes)), key=lambda at: (min(axes[at].size, enough), at))
    columns = axes[split]
    # A line is too long for the cache lines that it leaps over to stay until the next one.
    pairs = zip(distances(columns)[1:], distances(line)[1:], strict=True)
    leaps = any(across < CACHE_LINE_BYTES <= along for across, along in pairs)
    order: Order = "along"
    if columns[1:] == (1, 0, 1):
        order = "rows"
    elif columns.size > 1 and (line.size == 1 or leaps or traffic(columns) < traffic(line)):
        order = "across"
    return Tiling(axes, split, 1, line, table.shape[axis], order)
