"""CPU kernels that reduce sorted segments.

The rows are cut into chunks whose size depends only on the shape, and a thread owns a range of
chunks. A chunk writes the segments that lie strictly between its head, the segment of its first
row, and its tail, the segment of the next chunk's first row. Its shares of those two are left as
carries, which one thread then merges in order. So the bits do not depend on the number of
threads, and one huge segment is spread over all of them.

Dropped rows count as the segments -1 and S, the head of the first chunk and the tail of the last.
Carry `2 * chunk` is a head and the next a tail. `owners` has their segments, `counts` their sizes.
"""

import numpy as np

from shoal._core.dtypes import INT32, INT64, DType
from shoal._cpu.compiler import Source, inline, kernel
from shoal._cpu.intrinsics import as_bits, clamp, fill_range, prefetch, select, within
from shoal._cpu.lanes import LANES, load, repeat, store
from shoal._cpu.pointers import Pointer
from shoal._ops.segment.cpu_ids import by_ids, by_offsets
from shoal._ops.segment.cpu_reducer import reducer
from shoal._ops.segment.params import Op

# A tile of rows is reduced in registers, one vector of columns at a time, while the next is
# prefetched. A larger tile spills its totals less often, but takes more cache.
TILE_BYTES = 4096
MIN_TILE_ROWS = 4
# What the mispredicted branches of one segment cost, in elements of the scan that has none.
SEGMENT_COST = 16


def fold_chunks(
    op: Op, value: DType, accumulator: DType, position: DType | None, index: DType, offsets: bool
) -> Source:
    """Reduce the chunks [first, last)."""
    located, mean = position is not None, op == "mean"
    identity, absorb = reducer(op, accumulator)
    segment_of, end_of = by_offsets() if offsets else by_ids()
    as_position = np.int32 if position is INT32 else np.int64
    tile_elements = TILE_BYTES // value.size

    @inline
    def scan(
        data: Pointer,
        ids: Pointer,
        table: Pointer,
        positions: Pointer,
        begin: int,
        end: int,
        tail: int,
        width: int,
    ) -> int:
        """Reduce the rows before the tail by storing every running total; give where they stop."""
        row = begin
        for column in range(width):
            row = start = found = begin
            previous, total = -1, identity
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

    @kernel(data=value, ids=index, **_elements(value, accumulator, position))
    def fold(
        first: int,
        last: int,
        data: Pointer,
        ids: Pointer,
        table: Pointer,
        positions: Pointer,
        totals: Pointer,
        founds: Pointer,
        owners: Pointer,
        counts: Pointer,
        chunk_rows: int,
        rows: int,
        segments: int,
        width: int,
        fill: int,
    ) -> None:
        tile_rows = clamp(tile_elements // width, MIN_TILE_ROWS, tile_elements)
        for chunk in range(first, last):
            begin = chunk * chunk_rows
            end = clamp(begin + chunk_rows, 0, rows)
            head = segment_of(ids, begin, rows, segments) if begin else -1
            tail = segment_of(ids, end, rows, segments) if end < rows else segments
            owners[2 * chunk], owners[2 * chunk + 1], counts[2 * chunk + 1] = head, tail, 0
            many = (tail - head) * SEGMENT_COST > (end - begin) * width
            scanned = (not offsets) & ((width == 1) | many)

            segment = head
            while (segment <= tail) & (segment < segments):
                inner = (head < segment) & (segment < tail)
                stop = begin if inner & scanned else end_of(ids, segment, begin, end)
                # The tail comes last, so the segments before it can spill to its carry.
                carry = 2 * chunk + (segment != head)
                if not inner:
                    counts[carry] = stop - begin
                elif begin == stop:
                    filled = tail if scanned else segment + 1
                    fill_range(as_bits(table), segment * width, filled * width, fill)
                    if located:
                        fill_range(positions, segment * width, filled * width, rows)
                    if scanned:
                        begin = stop = scan(data, ids, table, positions, begin, end, tail, width)
                    segment = filled - 1

                top = begin if segment >= 0 else stop
                while top < stop:
                    bottom = clamp(top + tile_rows, 0, stop)
                    ahead = data + (top + tile_rows) * width
                    for block in range((width + LANES - 1) // LANES):
                        column = block * LANES
                        left, spill = clamp(width - column, 0, LANES), carry * width + column
                        total, found = repeat(identity), repeat(as_position(begin))
                        if top > begin:
                            total = load(totals + spill, left)
                            if located:
                                found = load(founds + spill, left)
                        # Stepping by `width` keeps LLVM from unrolling, which mispredicts more.
                        row, at = top, top * width
                        while at < bottom * width:
                            prefetch(ahead)
                            values = load(data + (at + column), left)
                            total, found = absorb(total, found, values, row)
                            row, at, ahead = row + 1, at + width, ahead + left
                        if inner & (bottom == stop):
                            cell = segment * width + column
                            store(table + cell, left, total / (stop - begin) if mean else total)
                            if located:
                                store(positions + cell, left, found)
                        else:
                            store(totals + spill, left, total)
                            if located:
                                store(founds + spill, left, found)
                    top = bottom
                begin, segment = stop, segment + 1

    return fold


def merge_carries(op: Op, value: DType, accumulator: DType, position: DType | None) -> Source:
    """Merge each run of carries that share a segment, and write that segment, which has a row."""
    located, mean = position is not None, op == "mean"
    absorb = reducer(op, accumulator).absorb

    @kernel(**_elements(value, accumulator, position))
    def merge(
        table: Pointer,
        positions: Pointer,
        totals: Pointer,
        founds: Pointer,
        owners: Pointer,
        counts: Pointer,
        carries: int,
        segments: int,
        width: int,
    ) -> None:
        for start in range(1, carries):
            # A run starts with a tail, which may be empty, and the head that follows it is not.
            segment = owners[start]
            if (segment == owners[start - 1]) | (not within(segment, 0, segments)):
                continue
            for block in range((width + LANES - 1) // LANES):
                column, left = block * LANES, width - block * LANES
                carry = start + (counts[start] == 0)
                count, total = counts[carry], load(totals + (carry * width + column), left)
                found = load(founds + (carry * width + column), left) if located else repeat(0)
                while owners[carry + 1] == segment:  # the last carry is of segment S
                    carry += 1
                    if counts[carry]:
                        count += counts[carry]
                        at = carry * width + column
                        row = load(founds + at, left) if located else 0
                        total, found = absorb(total, found, load(totals + at, left), row)
                store(table + (segment * width + column), left, total / count if mean else total)
                if located:
                    store(positions + (segment * width + column), left, found)

    return merge


def _elements(value: DType, accumulator: DType, position: DType | None) -> dict[str, DType]:
    positions = dict.fromkeys(("positions", "founds"), position or INT64)
    return {"table": value, "totals": accumulator, "owners": INT64, "counts": INT64, **positions}
