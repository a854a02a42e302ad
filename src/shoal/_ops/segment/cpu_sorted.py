"""CPU kernels that reduce sorted segments.

The rows are cut into chunks whose size depends only on the shape, and a thread owns a range of
chunks. A chunk writes the segments that lie strictly between its head, the segment of its first
row, and its tail, the segment of the next chunk's first row. Its shares of those two are left as
carries, which one thread then merges in order. So the bits do not depend on the number of
threads, and one huge segment is spread over all of them.

Dropped rows count as the segments -1 and S, the head of the first chunk and the tail of the last.
Carry `2 * chunk` is a head and the next a tail; `owners` and `counts` give their segments and sizes.
"""

from collections.abc import Callable

from shoal._core.dtypes import INT64, DType
from shoal._cpu.compiler import Source, inline, kernel, specialised
from shoal._cpu.intrinsics import clamp, store_bits, within
from shoal._cpu.pointers import Pointer
from shoal._ops.segment.cpu_reducer import reducer
from shoal._ops.segment.params import Op


def fold_chunks(
    op: Op, value: DType, accumulator: DType, position: DType | None, index: DType, offsets: bool
) -> Source:
    """Reduce the chunks [first, last)."""
    located = position is not None
    identity, absorb, result = reducer(op, accumulator, located)
    segment_of, end_of = _by_offsets() if offsets else _by_ids()

    @specialised
    def fold_chunk(
        data: Pointer,
        ids: Pointer,
        table: Pointer,
        positions: Pointer,
        totals: Pointer,
        found: Pointer,
        counts: Pointer,
        head: int,
        tail: int,
        begin: int,
        end: int,
        rows: int,
        segments: int,
        fill: int,
        width: int,
    ) -> None:
        counts[1] = 0
        for segment in range(head, clamp(tail + 1, 0, segments)):
            stop = end_of(ids, segment, begin, end)
            count = stop - begin
            # Every segment after the head is summed in the tail's carry; the tail comes last.
            slot = 0 if segment == head else 1
            at = slot * width
            if segment >= 0 and count:
                for column in range(width):
                    totals[at + column] = identity
                    if located:
                        found[at + column] = begin
                for row in range(begin, stop):
                    for column in range(width):
                        absorb(totals, found, at + column, data[row * width + column], row)
            if segment == head or segment == tail:  # noqa: SIM109
                counts[slot] = count
            elif count:
                for column in range(width):
                    table[segment * width + column] = result(totals[at + column], count)
                    if located:
                        positions[segment * width + column] = found[at + column]
            else:
                for cell in range(segment * width, (segment + 1) * width):
                    store_bits(table, cell, fill)
                    if located:
                        positions[cell] = rows
            begin = stop

    @kernel(data=value, ids=index, **_elements(value, accumulator, position))
    def fold(
        first: int,
        last: int,
        data: Pointer,
        ids: Pointer,
        table: Pointer,
        positions: Pointer,
        totals: Pointer,
        found: Pointer,
        owners: Pointer,
        counts: Pointer,
        chunk_rows: int,
        rows: int,
        segments: int,
        width: int,
        fill: int,
    ) -> None:
        for chunk in range(first, last):
            begin = chunk * chunk_rows
            end = clamp(begin + chunk_rows, 0, rows)
            head = segment_of(ids, begin, rows, segments) if begin else -1
            tail = segment_of(ids, end, rows, segments) if end < rows else segments
            carry = 2 * chunk
            owners[carry] = head
            owners[carry + 1] = tail
            carries = totals + carry * width, found + carry * width, counts + carry
            share = head, tail, begin, end, rows, segments, fill
            args = (data, ids, table, positions) + carries + share  # noqa: RUF005
            if width == 1:
                fold_chunk(*args, 1)
            else:
                fold_chunk(*args, width)

    return fold


def merge_carries(op: Op, value: DType, accumulator: DType, position: DType | None) -> Source:
    """Merge each run of carries that share a segment into the first of them, and write it."""
    located = position is not None
    _, absorb, result = reducer(op, accumulator, located)

    @kernel(**_elements(value, accumulator, position))
    def merge(
        table: Pointer,
        positions: Pointer,
        totals: Pointer,
        found: Pointer,
        owners: Pointer,
        counts: Pointer,
        carries: int,
        segments: int,
        width: int,
    ) -> None:
        count = at = 0
        for carry in range(carries):
            segment = owners[carry]
            if not within(segment, 0, segments):
                continue
            if count == 0:
                at = carry * width
            elif counts[carry]:
                for column in range(width):
                    cell = carry * width + column
                    absorb(totals, found, at + column, totals[cell], found[cell] if located else 0)
            count += counts[carry]
            # The last carry is of segment S, so another follows this one.
            if owners[carry + 1] != segment:
                for column in range(width):
                    table[segment * width + column] = result(totals[at + column], count)
                    if located:
                        positions[segment * width + column] = found[at + column]
                count = 0

    return merge


def _elements(value: DType, accumulator: DType, position: DType | None) -> dict[str, DType]:
    positions = dict.fromkeys(("positions", "found"), position or INT64)
    return {"table": value, "totals": accumulator, "owners": INT64, "counts": INT64, **positions}


def _by_ids() -> tuple[Callable[..., int], Callable[..., int]]:
    """The segment of a row, and where a segment stops among the rows [begin, end)."""

    @inline
    def segment_of(ids: Pointer, row: int, rows: int, segments: int) -> int:
        return clamp(ids[row], -1, segments)

    @inline
    def end_of(ids: Pointer, segment: int, begin: int, end: int) -> int:
        row = begin
        while row < end and clamp(ids[row], segment, segment + 1) == segment:
            row += 1
        return row

    return segment_of, end_of


def _by_offsets() -> tuple[Callable[..., int], Callable[..., int]]:
    @inline
    def segment_of(offsets: Pointer, row: int, rows: int, segments: int) -> int:
        low, high = -1, segments
        while low < high:
            middle = (low + high + 1) >> 1
            if clamp(offsets[middle], 0, rows) <= row:
                low = middle
            else:
                high = middle - 1
        return low

    @inline
    def end_of(offsets: Pointer, segment: int, begin: int, end: int) -> int:
        return clamp(offsets[segment + 1], begin, end)

    return segment_of, end_of
