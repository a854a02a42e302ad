"""Two ways for a CPU kernel to reduce consecutive rows. Both add in row order: their bits agree."""

from collections.abc import Callable

import numpy as np

from shoal._core.dtypes import INT32, DType
from shoal._cpu.compiler import inline
from shoal._cpu.intrinsics import clamp, prefetch, select, within
from shoal._cpu.lanes import LANES, load, repeat, store
from shoal._cpu.pointers import Pointer
from shoal._ops.segment.cpu.reducer import reducer
from shoal._ops.segment.params import Op

# A larger tile spills its totals less often, but takes more cache.
TILE_BYTES = 8192
MIN_TILE_ROWS = 4


def run_in_tiles(
    op: Op, value: DType, accumulator: DType, position: DType | None
) -> Callable[..., None]:
    """Reduce the rows [begin, stop) of one segment. Every pointer but `data` is to a single row.

    A tile of rows is reduced in registers, a vector of columns at a time, while the next tile is
    prefetched. Totals spill to the carry, where they stay unless the run `completes` its segment.
    """
    located, mean = position is not None, op == "mean"
    identity, absorb = reducer(op, accumulator)
    as_position = np.int32 if position is INT32 else np.int64
    tile_elements = TILE_BYTES // value.size

    @inline
    def reduce_run(
        data: Pointer,
        table: Pointer,
        positions: Pointer,
        totals: Pointer,
        founds: Pointer,
        begin: int,
        stop: int,
        width: int,
        completes: bool,
    ) -> None:
        top, tile_rows = begin, clamp(tile_elements // width, MIN_TILE_ROWS, tile_elements)
        while top < stop:
            bottom = clamp(top + tile_rows, 0, stop)
            column, ahead = 0, data + (top + tile_rows) * width
            while column < width:
                left = clamp(width - column, 0, LANES)
                total, found = repeat(identity), repeat(as_position(begin))
                if top > begin:
                    total = load(totals + column, left)
                    if located:
                        found = load(founds + column, left)
                # Stepping by `width` keeps LLVM from unrolling, which mispredicts more.
                row, at = top, top * width
                while at < bottom * width:
                    prefetch(ahead)
                    total, found = absorb(total, found, load(data + (at + column), left), row)
                    row, at, ahead = row + 1, at + width, ahead + left
                if completes & (bottom == stop):
                    store(table + column, left, total / (stop - begin) if mean else total)
                    if located:
                        store(positions + column, left, found)
                else:
                    store(totals + column, left, total)
                    if located:
                        store(founds + column, left, found)
                column += LANES
            top = bottom

    return reduce_run


def runs_by_scan(op: Op, accumulator: DType, position: DType | None) -> Callable[..., int]:
    """Reduce the segments below `tail` that start at row `begin`, and give the row after them.

    Every running total is stored, and the last of a segment stays. No branch depends on where a
    segment ends, which suits short segments of narrow rows.
    """
    located, mean = position is not None, op == "mean"
    identity, absorb = reducer(op, accumulator)

    @inline
    def scan_runs(
        data: Pointer,
        ids: Pointer,
        table: Pointer,
        positions: Pointer,
        begin: int,
        end: int,
        tail: int,
        width: int,
    ) -> int:
        row = begin
        for column in range(width):
            row = start = found = begin
            previous, total = np.int64(-1), identity
            while row < end and within(ids[row], 0, tail):
                segment = np.int64(ids[row])
                fresh, cell = segment != previous, segment * width + column
                total, found = select(fresh, identity, total), select(fresh, row, found)
                total, found = absorb(total, found, data[row * width + column], row)
                start, previous, row = select(fresh, row, start), segment, row + 1
                table[cell] = np.float64(total) / (row - start) if mean else total
                if located:
                    positions[cell] = found
        return row

    return scan_runs
