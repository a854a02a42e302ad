"""CPU kernels that reduce unsorted segments into tables of totals, and that finish those tables.

Wide rows are shared out by segment, and narrow ones by row. Either way the order in which rows meet
depends only on the shape, so the bits do not depend on the number of threads.

`totals` and `founds` may be the outputs themselves. With `tallied`, `counts` holds the size of each
segment for a mean, and otherwise whether it has a row, so that it can get `fill`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._core.dtypes import INT64, UINT8, DType
from shoal._cpu.compiler import Source, inline, kernel
from shoal._cpu.intrinsics import as_bits, clamp, fill_range, prefetch, select, stack_array, within
from shoal._cpu.lanes import LANES, load, repeat, store
from shoal._cpu.pointers import Pointer
from shoal._ops.segment.cpu.reducer import reducer
from shoal._ops.segment.params import Op

# Rows listed at a time. More take first-level cache; fewer restart the prefetching more often.
BATCH_ROWS = 1024
# How far ahead loads start. Further hides more latency, and takes more cache.
PREFETCH_BYTES = 4096
MAX_PREFETCH_ROWS = 32


def fold_owned(
    op: Op, value: DType, accumulator: DType, position: DType | None, index: DType, tallied: bool
) -> Source:
    """Reduce the segments [first, last).

    A thread reads every id, and lists the rows that are its own a batch at a time, which takes no
    branch and tells it what to prefetch.
    """
    mean = op == "mean"
    clear, add = _tables(op, accumulator, position, tallied, LANES)
    batch, lead_elements = stack_array(INT64, BATCH_ROWS), PREFETCH_BYTES // value.size

    @kernel(data=value, ids=index, **_elements(op, accumulator, position))
    def fold(
        first: int,
        last: int,
        data: Pointer,
        ids: Pointer,
        totals: Pointer,
        founds: Pointer,
        counts: Pointer,
        rows: int,
        width: int,
    ) -> None:
        clear(totals, founds, counts, first, last, rows, width)
        owned, lead = batch(), clamp(lead_elements // width, 1, MAX_PREFETCH_ROWS)
        for begin in range(0, rows, BATCH_ROWS):
            size = 0
            for row in range(begin, clamp(begin + BATCH_ROWS, 0, rows)):
                owned[size] = row
                size += within(ids[row], first, last)
            for at in range(size):
                row, ahead = owned[at], owned[clamp(at + lead, 0, size - 1)]
                segment = np.int64(ids[row])
                next_values = data + ahead * width
                next_totals = totals + np.int64(ids[ahead]) * width
                prefetch(next_values + (width - 1), 1)
                prefetch(next_totals + (width - 1), 1)
                column = 0
                while column < width:
                    cell, left = segment * width + column, width - column
                    prefetch(next_values + column, LANES)
                    prefetch(next_totals + column, LANES)
                    values = load(data + (row * width + column), left, LANES)
                    add(totals + cell, founds + cell, left, values, row)
                    column += LANES
                if tallied:
                    counts[segment] = counts[segment] + 1 if mean else 1

    return fold


def fold_parts(
    op: Op,
    value: DType,
    accumulator: DType,
    position: DType | None,
    index: DType,
    tallied: bool,
    lanes: int,
) -> Source:
    """Reduce the parts [first, last) of the rows, each to its own table.

    A row fills over half of `lanes`. A maximum or a minimum leaves its identity only if a segment
    is empty or holds that very value, so its rows are tallied only if the value turns up.
    """
    mean, extreme, exact = op == "mean", op in ("max", "min"), lanes <= 2
    identity, eager = reducer(op, accumulator).identity, tallied and not extreme
    clear, add = _tables(op, accumulator, position, tallied, lanes)

    @kernel(data=value, ids=index, **_elements(op, accumulator, position))
    def fold(
        first: int,
        last: int,
        data: Pointer,
        ids: Pointer,
        totals: Pointer,
        founds: Pointer,
        counts: Pointer,
        rows: int,
        width: int,
        segments: int,
        part_rows: int,
    ) -> None:
        width = lanes if exact else width
        for part in range(first, last):
            base, begin = part * segments, part * part_rows
            end = clamp(begin + part_rows, 0, rows)
            total, found, count = totals + base * width, founds + base * width, counts + base
            clear(total, found, count, 0, segments, rows, width)
            ambiguous = False
            for row in range(begin, end):
                segment = np.int64(ids[row])
                if within(segment, 0, segments):
                    cell, values = segment * width, data + row * width
                    ambiguous |= values[0] == identity
                    add(total + cell, found + cell, width, load(values, width, lanes), row)
                    if eager:
                        count[segment] = count[segment] + 1 if mean else 1
            if extreme:
                for at in range(segments):
                    count[at] = total[at * width] != identity
                for row in range(begin, end if ambiguous else begin):
                    if within(ids[row], 0, segments):
                        count[np.int64(ids[row])] = 1

    return fold


def merge_parts(
    op: Op, result: DType, accumulator: DType, position: DType | None, tallied: bool
) -> Source:
    """Merge the segments [first, last) of all parts in order, leaving counts in the first part."""
    located, absorb = position is not None, _absorb_into_table(op, accumulator)

    @kernel(table=result, positions=position or INT64, **_elements(op, accumulator, position))
    def merge(
        first: int,
        last: int,
        table: Pointer,
        positions: Pointer,
        totals: Pointer,
        founds: Pointer,
        counts: Pointer,
        width: int,
        segments: int,
        parts: int,
    ) -> None:
        for cell in range(first * width, last * width, LANES):
            left = last * width - cell
            total = load(totals + cell, left, LANES)
            found = load(founds + cell, left, LANES) if located else repeat(0, LANES)
            for part in range(1, parts):
                at = part * segments * width + cell
                row = load(founds + at, left, LANES) if located else 0
                total, found = absorb(total, found, load(totals + at, left, LANES), row)
            store(table + cell, left, total)
            if located:
                store(positions + cell, left, found)
        if tallied:
            for part in range(1, parts):
                for segment in range(first, last):
                    counts[segment] += counts[part * segments + segment]

    return merge


def finish_segments(op: Op, value: DType, accumulator: DType) -> Source:
    """Give `fill` to the empty segments among [first, last), and a mean to the others."""
    mean = op == "mean"

    @kernel(table=value, **_elements(op, accumulator, None))
    def finish(
        first: int,
        last: int,
        table: Pointer,
        totals: Pointer,
        counts: Pointer,
        width: int,
        fill: int,
    ) -> None:
        for segment in range(first, last):
            begin, end = segment * width, (segment + 1) * width
            if not counts[segment]:
                fill_range(as_bits(table), begin, end, fill)
            elif mean:
                for cell in range(begin, end, LANES):
                    total = load(totals + cell, end - cell, LANES)
                    store(table + cell, end - cell, total / counts[segment])

    return finish


def _tables(
    op: Op, accumulator: DType, position: DType | None, tallied: bool, lanes: int
) -> tuple[Callable[..., None], Callable[..., None]]:
    """The steps that empty the segments [first, last), and that add a vector of a row to one."""
    located, identity = position is not None, reducer(op, accumulator).identity
    absorb = _absorb_into_table(op, accumulator)

    @inline
    def clear(
        totals: Pointer,
        founds: Pointer,
        counts: Pointer,
        first: int,
        last: int,
        rows: int,
        width: int,
    ) -> None:
        fill_range(totals, first * width, last * width, identity)
        if located:
            fill_range(founds, first * width, last * width, rows)
        if tallied:
            fill_range(counts, first, last, 0)

    @inline
    def add(totals: Pointer, founds: Pointer, count: int, values: Any, row: int) -> None:
        found = load(founds, count, lanes) if located else repeat(0, lanes)
        total, found = absorb(load(totals, count, lanes), found, values, row)
        store(totals, count, total)
        if located:
            store(founds, count, found)

    return clear, add


def _absorb_into_table(op: Op, accumulator: DType) -> Callable[..., tuple[Any, Any]]:
    """Positions start at N and never exceed the latest row, so a first row that ties counts."""
    absorb = reducer(op, accumulator).absorb

    @inline
    def absorb_into_table(total: Any, found: Any, value: Any, row: Any) -> tuple[Any, Any]:
        return absorb(total, select(found > row, row, found), value, row)

    return absorb_into_table


def _elements(op: Op, accumulator: DType, position: DType | None) -> dict[str, DType]:
    counts = INT64 if op == "mean" else UINT8
    return {"totals": accumulator, "founds": position or INT64, "counts": counts}
