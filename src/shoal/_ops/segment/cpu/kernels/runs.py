"""Two ways for a CPU kernel to reduce consecutive rows. Both add in row order: their bits agree."""

from collections.abc import Callable

import numpy as np

from shoal._core.dtypes import DType
from shoal._ops.segment.cpu.kernels.partials import partials
from shoal._ops.segment.cpu.kernels.reader import reader
from shoal._ops.segment.cpu.recipes import Feed, Fit, Recipe
from shoal._ops.segment.op import Op
from shoal._runtime.cpu.compiler import inline
from shoal._runtime.cpu.lib.intrinsics import clamp, in_range, maximum, prefetch, select
from shoal._runtime.cpu.lib.lanes import load, splat, store
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.reducer import reducer

# A larger tile spills its totals less often, but takes more cache.
TILE_BYTES = 8192
MIN_TILE_ROWS = 4
# How far ahead loads start without tiles. Further hides more latency, and takes more cache.
LEAD_BYTES = 1536


def run_in_registers(
    op: Op,
    recipe: Recipe,
    accumulator: DType,
    position: DType | None,
    reaches: Callable[..., bool],
    fit: Fit,
) -> Callable[..., tuple[int, int]]:
    """Reduce the rows of `segment` from `begin` up to `end`. Gives the next row, and their count.

    Rows that are wider than a vector are `tiled`: a few are reduced a vector of columns at a time,
    while the next few are prefetched, and their totals spill to the carry. The last totals go there
    too, unless the run `completes` its segment. The pointers that are written are to a single row.
    """
    mean, (lanes, _, tiled) = op == "mean", fit
    identity, absorb, _ = reducer(op, accumulator)
    tracked, opening, write = partials(op, accumulator, position)
    tile_elements, lead = TILE_BYTES // recipe.value.size, LEAD_BYTES // recipe.value.size
    read = reader(recipe, lanes).read

    @inline
    def reduce_run(
        feed: Feed,
        ids: Pointer,
        table: Pointer,
        positions: Pointer,
        totals: Pointer,
        founds: Pointer,
        segment: int,
        begin: int,
        end: int,
        width: int,
        completes: bool,
    ) -> tuple[int, int]:
        tile_rows = clamp(tile_elements // width, MIN_TILE_ROWS, tile_elements)
        top, column, ahead = begin, 0, feed.data + (begin + tile_rows) * width
        entry = maximum(segment, 0)  # the total of dropped rows is never used
        while True:
            left, row = width - column, top
            bottom = clamp(top + tile_rows, 0, end) if tiled else end
            total, found = splat(identity, lanes), splat(opening(begin), lanes)
            if tiled and top > begin:
                total = load(totals + column, left, lanes)
                if tracked:
                    found = load(founds + column, left, lanes)
            while row < bottom and reaches(ids, segment, row, end):
                prefetch(ahead if tiled else feed.data + (row * width + lead), lanes)
                total, found = absorb(total, found, read(feed, row, entry, column, width), row)
                row, ahead = row + 1, ahead + clamp(left, 0, lanes)
            ended = (row < bottom) | (row == end)
            if completes & ended:
                result = total / (row - begin) if mean else total
                write(table + column, positions + column, left, result, found)
            else:
                store(totals + column, left, total)
                if tracked:
                    store(founds + column, left, found)
            if tiled and left > lanes:
                column += lanes
            elif tiled and not ended:
                top, column = row, 0
            else:
                return row, row - begin

    return reduce_run


def runs_by_scan(
    op: Op, recipe: Recipe, accumulator: DType, position: DType | None, lanes: int
) -> Callable[..., int]:
    """Reduce the segments between `head` and `tail` from row `begin`, and give the row after them.

    Every running total is stored, and the last of a segment stays. No branch depends on where a
    segment ends, which suits short segments of rows that fit a vector.
    """
    mean, (identity, absorb, _) = op == "mean", reducer(op, accumulator)
    _, opening, write = partials(op, accumulator, position)
    (keeps, read, _, _), permuted = reader(recipe, lanes), recipe.order is not None

    @inline
    def scan_runs(
        feed: Feed,
        ids: Pointer,
        table: Pointer,
        positions: Pointer,
        begin: int,
        end: int,
        head: int,
        tail: int,
        width: int,
    ) -> int:
        row, count, previous = begin, 0, np.int64(-1)
        total, found = splat(identity, lanes), splat(opening(begin), lanes)
        while row < end and in_range(ids[row], 0, tail):
            segment, origin = np.int64(ids[row]), np.int64(feed.order[row]) if permuted else row
            row += 1
            if keeps(feed, origin):
                fresh = segment != previous
                total, found = select(fresh, identity, total), select(fresh, opening(origin), found)
                total, found = absorb(total, found, read(feed, origin, segment, 0, width), origin)
                count, previous = select(fresh, 1, count + 1), segment
                at = segment * width
                write(table + at, positions + at, width, total / count if mean else total, found)
        return row

    return scan_runs
