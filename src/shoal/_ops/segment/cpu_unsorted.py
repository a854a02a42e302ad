"""The CPU kernel that reduces unsorted segments.

A thread owns a range of segments. It reads every id and adds the rows that are its own to their
totals, in row order, so the bits do not depend on the number of threads. It lists those rows a
batch at a time, which takes no branch and tells it what to prefetch.
"""

import numpy as np

from shoal._core.dtypes import INT64, UINT8, DType
from shoal._cpu.compiler import Source, inline, kernel
from shoal._cpu.intrinsics import CACHE_LINE, clamp, prefetch, stack_array, store_bits, within
from shoal._cpu.pointers import Pointer
from shoal._ops.segment.cpu_reducer import reducer
from shoal._ops.segment.params import Op

# Rows listed at a time. More take first-level cache; fewer restart the prefetching more often.
BATCH_ROWS = 1024
# How many rows ahead loads start, and for how much of each. More hide latency, but fill queues.
PREFETCH_ROWS = 8
PREFETCH_BYTES = 512


def fold_owned(
    op: Op, value: DType, accumulator: DType, position: DType | None, index: DType, tallied: bool
) -> Source:
    """Reduce the segments [first, last).

    The totals are the table itself if they have its type. With `tallied`, `counts` holds the size
    of each segment for a mean, and otherwise whether it has a row, so that it can get `fill`.
    """
    located, in_place, mean = position is not None, accumulator is value, op == "mean"
    identity, absorb, result = reducer(op, accumulator, located)
    batch = stack_array(INT64, BATCH_ROWS)
    value_size, total_size = value.size, accumulator.size

    @inline
    def add_row(
        data: Pointer,
        totals: Pointer,
        positions: Pointer,
        counts: Pointer,
        row: int,
        segment: int,
        width: int,
    ) -> None:
        at = segment * width
        if located and not counts[segment]:
            for column in range(width):
                positions[at + column] = row
        if tallied:
            counts[segment] = counts[segment] + 1 if mean else 1
        for column in range(width):
            absorb(totals, positions, at + column, data[row * width + column], row)

    @inline
    def prefetch_row(start: Pointer, width: int, size: int) -> None:
        column = 0
        while column < clamp(width, 0, PREFETCH_BYTES // size):
            prefetch(start + column)
            column += CACHE_LINE // size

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
        for cell in range(first * width, last * width):
            totals[cell] = identity
        if tallied:
            for segment in range(first, last):
                counts[segment] = 0

        if width == 1:
            for row in range(rows):
                if within(ids[row], first, last):
                    add_row(data, totals, positions, counts, row, np.int64(ids[row]), 1)
        else:
            owned = batch()
            begin = 0
            while begin < rows:
                size = 0
                for row in range(begin, clamp(begin + BATCH_ROWS, 0, rows)):
                    owned[size] = row
                    size += within(ids[row], first, last)
                for at in range(size):
                    ahead = owned[clamp(at + PREFETCH_ROWS, 0, size - 1)]
                    prefetch_row(data + ahead * width, width, value_size)
                    prefetch_row(totals + np.int64(ids[ahead]) * width, width, total_size)
                    row = owned[at]
                    add_row(data, totals, positions, counts, row, np.int64(ids[row]), width)
                begin += BATCH_ROWS

        for segment in range(first, last):
            count = counts[segment] if tallied else 1
            if not count:
                for cell in range(segment * width, (segment + 1) * width):
                    store_bits(table, cell, fill)
                    if located:
                        positions[cell] = rows
            elif mean or not in_place:
                for cell in range(segment * width, (segment + 1) * width):
                    table[cell] = result(totals[cell], count)

    return fold
