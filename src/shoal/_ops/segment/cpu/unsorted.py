"""CPU kernels that reduce unsorted segments into tables of totals.

Wide rows are shared out by segment, and narrow ones by row. Either way the order in which rows meet
depends only on the shape, so the bits do not depend on the number of threads.
"""

import numpy as np

from shoal._core.dtypes import INT64, DType
from shoal._cpu.compiler import Source, kernel
from shoal._cpu.intrinsics import clamp, prefetch, select, stack_array, within
from shoal._cpu.lanes import repeat, true_lanes
from shoal._cpu.pointers import Pointer
from shoal._cpu.reducer import reducer
from shoal._cpu.tuning import BATCH_ROWS, LANES, MAX_PREFETCH_ROWS, PREFETCH_BYTES
from shoal._ops.segment.cpu.reader import reader
from shoal._ops.segment.cpu.recipes import Feed, Fit, Recipe
from shoal._ops.segment.cpu.tables import table_elements, table_steps
from shoal._ops.segment.params import Op


def fold_owned(
    op: Op, recipe: Recipe, accumulator: DType, position: DType | None, index: DType, tallied: bool
) -> Source:
    """Reduce the segments [first, last).

    A thread reads every id, and lists the rows that are its own a batch at a time, which takes no
    branch and tells it what to prefetch.
    """
    mean = op == "mean"
    clear, add = table_steps(op, accumulator, position, tallied, LANES)
    batch, lead_elements = stack_array(INT64, BATCH_ROWS), PREFETCH_BYTES // recipe.value.size
    read, fetch, _ = reader(recipe, LANES)

    @kernel(ids=index, **recipe.elements, **table_elements(op, accumulator, position))
    def fold(
        first: int,
        last: int,
        feed: Feed,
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
                next_totals = totals + np.int64(ids[ahead]) * width
                prefetch(next_totals + (width - 1), 1)
                column = 0
                while column < width:
                    cell, left = segment * width + column, width - column
                    fetch(feed, ahead, rows, column, width)
                    prefetch(next_totals + column, LANES)
                    values = read(feed, row, segment, column, width)
                    add(totals + cell, founds + cell, left, values, row)
                    column += LANES
                if tallied:
                    counts[segment] = counts[segment] + 1 if mean else 1

    return fold


def fold_parts(
    op: Op,
    recipe: Recipe,
    accumulator: DType,
    position: DType | None,
    index: DType,
    tallied: bool,
    fit: Fit,
) -> Source:
    """Reduce the parts [first, last) of the rows, each to its own table.

    A row fits a vector. A maximum or a minimum leaves its identity only if a segment is empty or
    holds that very value, so its rows are tallied only if the value turns up.
    """
    mean, extreme, (lanes, exact, _) = op == "mean", op in ("max", "min"), fit
    identity, eager = reducer(op, accumulator).identity, tallied and not extreme
    clear, add = table_steps(op, accumulator, position, tallied, lanes)
    read = reader(recipe, lanes).read
    stranger = reducer("max" if op == "min" else "min", recipe.value).identity

    @kernel(ids=index, **recipe.elements, **table_elements(op, accumulator, position))
    def fold(
        first: int,
        last: int,
        feed: Feed,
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
            seen, row = repeat(stranger, lanes), begin
            while row < end:
                segment = np.int64(ids[row])
                if within(segment, 0, segments):
                    cell, values = segment * width, read(feed, row, segment, 0, width)
                    if extreme:
                        seen = select(values == identity, values, seen)
                    add(total + cell, found + cell, width, values, row)
                    if eager:
                        count[segment] = count[segment] + 1 if mean else 1
                row += 1
            if extreme:
                ambiguous = true_lanes(seen == identity) & 1
                for at in range(segments):
                    count[at] = total[at * width] != identity
                for row in range(begin, end if ambiguous else begin):
                    if within(ids[row], 0, segments):
                        count[np.int64(ids[row])] = 1

    return fold
