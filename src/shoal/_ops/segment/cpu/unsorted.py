"""The CPU kernel that reduces unsorted segments.

A thread owns a range of segments. It reads every id and adds the rows that are its own to their
totals, in row order, so the bits do not depend on the number of threads. It lists those rows a
batch at a time, which takes no branch and tells it what to prefetch. Rows too narrow for vectors
take scalar steps instead.

Positions start at N and never exceed the current row, so a first row counts even if it only ties.
"""

import numpy as np

from shoal._core.dtypes import INT64, UINT8, DType
from shoal._cpu.compiler import Source, inline, kernel, specialised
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
    op: Op,
    value: DType,
    accumulator: DType,
    position: DType | None,
    index: DType,
    tallied: bool,
    narrow_width: int,
) -> Source:
    """Reduce the segments [first, last).

    The totals are the table itself if they have its type. With `tallied`, `counts` holds the size
    of each segment for a mean, and otherwise whether it has a row, so that it can get `fill`.
    """
    located, in_place, mean = position is not None, accumulator is value, op == "mean"
    final = in_place and not mean
    identity, absorb = reducer(op, accumulator)
    batch, lead_elements = stack_array(INT64, BATCH_ROWS), PREFETCH_BYTES // value.size

    @specialised
    def add_narrow(
        first: int,
        last: int,
        data: Pointer,
        ids: Pointer,
        totals: Pointer,
        positions: Pointer,
        counts: Pointer,
        rows: int,
        width: int,
    ) -> None:
        for row in range(rows):
            segment = np.int64(ids[row])
            if within(segment, first, last):
                for column in range(narrow_width):  # a constant bound unrolls
                    cell, element = segment * width + column, data[row * width + column]
                    found = clamp(positions[cell], 0, row) if located else 0
                    totals[cell], found = absorb(totals[cell], found, element, row)
                    if located:
                        positions[cell] = found
                    if column + 1 == width:
                        break
                if tallied:
                    counts[segment] = counts[segment] + 1 if mean else 1

    @inline
    def add_wide(
        first: int,
        last: int,
        data: Pointer,
        ids: Pointer,
        totals: Pointer,
        positions: Pointer,
        counts: Pointer,
        rows: int,
        width: int,
    ) -> None:
        owned, lead = batch(), clamp(lead_elements // width, 1, MAX_PREFETCH_ROWS)
        for turn in range((rows + BATCH_ROWS - 1) // BATCH_ROWS):
            begin = turn * BATCH_ROWS
            end = clamp(begin + BATCH_ROWS, 0, rows)
            size = 0
            for row in range(begin, end):
                owned[size] = row
                size += within(ids[row], first, last)
            for at in range(size):
                row, ahead = owned[at], owned[clamp(at + lead, 0, size - 1)]
                segment = np.int64(ids[row])
                next_values = data + ahead * width
                next_totals = totals + np.int64(ids[ahead]) * width
                prefetch(next_values + (width - 1))
                prefetch(next_totals + (width - 1))
                column = 0
                while column < width:
                    cell, left = segment * width + column, width - column
                    prefetch(next_values + column)
                    prefetch(next_totals + column)
                    founds = load(positions + cell, left) if located else repeat(0)
                    values = load(data + (row * width + column), left)
                    total, founds = absorb(load(totals + cell, left), founds, values, row)
                    store(totals + cell, left, total)
                    if located:
                        store(positions + cell, left, select(founds > row, row, founds))
                    column += LANES
                if tallied:
                    counts[segment] = counts[segment] + 1 if mean else 1

    @kernel(
        data=value,
        ids=index,
        table=value,
        positions=position or INT64,
        scratch=accumulator,
        counts=INT64 if mean else UINT8,
    )
    def fold(
        first: int,
        last: int,
        data: Pointer,
        ids: Pointer,
        table: Pointer,
        positions: Pointer,
        scratch: Pointer,
        counts: Pointer,
        rows: int,
        width: int,
        fill: int,
    ) -> None:
        totals = table if in_place else scratch
        fill_range(totals, first * width, last * width, identity)
        if located:
            fill_range(positions, first * width, last * width, rows)
        if tallied:
            fill_range(counts, first, last, 0)

        if width == 1:
            add_narrow(first, last, data, ids, totals, positions, counts, rows, 1)
        elif width <= narrow_width:
            add_narrow(first, last, data, ids, totals, positions, counts, rows, width)
        else:
            add_wide(first, last, data, ids, totals, positions, counts, rows, width)

        for segment in range(first, last):
            count = counts[segment] if tallied else 1
            if not count:
                fill_range(as_bits(table), segment * width, (segment + 1) * width, fill)
            elif not final:
                for block in range((width + LANES - 1) // LANES):
                    cell, left = segment * width + block * LANES, width - block * LANES
                    total = load(totals + cell, left)
                    store(table + cell, left, total / count if mean else total)

    return fold
