"""CPU kernels that reduce unsorted segments into tables of totals.

Narrow rows with a small table are shared out by row, and others by segment. Either way the order
in which rows meet depends only on the shape, so the bits do not depend on the number of threads.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._core.dtypes import FLOAT32, FLOAT64, INT64, DType
from shoal._ops.segment.cpu.kernels.reader import reader
from shoal._ops.segment.cpu.kernels.spills import spill_steps
from shoal._ops.segment.cpu.kernels.tables import table_elements, table_steps
from shoal._ops.segment.cpu.recipes import Feed, Fit, Recipe
from shoal._ops.segment.op import Op
from shoal._runtime.cpu.compiler import Source, inline, kernel, no_unroll
from shoal._runtime.cpu.lib.gathers import compress_in_range
from shoal._runtime.cpu.lib.intrinsics import (
    clamp,
    in_range,
    minimum,
    prefetch,
    select,
    stack_array,
)
from shoal._runtime.cpu.lib.lanes import ballot, splat
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.reducer import reducer
from shoal._runtime.cpu.tuning import BATCH_ROWS, MAX_PREFETCH_ROWS, PREFETCH_BYTES

# Rows up to this width share cache lines, so that the processor fetches them unasked.
MAX_STREAMED_LANES = 4


def fold_owned(
    op: Op,
    recipe: Recipe,
    accumulator: DType,
    position: DType | None,
    index: DType,
    tally: DType | None,
    fit: Fit,
    onto: bool,
) -> Source:
    """Reduce the segments [first, last).

    A thread reads every id, and lists the rows that are its own a batch at a time, which takes no
    branch and tells it what to prefetch.
    """
    mean, (lanes, exact, tiled) = op == "mean", fit
    lazy = op in ("max", "min") and not tiled
    spilled = op in ("sum", "mean") and accumulator is FLOAT32
    eager = tally is not None and not (lazy or spilled)
    located = position is not None and op != "prod"
    clear, add = table_steps(op, accumulator, position, tally, lanes, onto)
    count_row, bring_back = spill_steps(mean, lanes)
    stranger, watch, settle = _lazy_tally(op, recipe, accumulator)
    batch, lead_elements = stack_array(INT64, BATCH_ROWS), PREFETCH_BYTES // recipe.value.size
    keeps, read, fetch, _ = reader(recipe, lanes)
    fetches = lanes > MAX_STREAMED_LANES or recipe.is_scattered

    @no_unroll
    @kernel(**_elements(recipe, accumulator, position, index, tally))
    def fold(
        first: int,
        last: int,
        feed: Feed,
        ids: Pointer,
        totals: Pointer,
        founds: Pointer,
        counts: Pointer,
        spills: Pointer,
        taken: Pointer,
        rows: int,
        width: int,
    ) -> None:
        width, seen = lanes if exact else width, splat(stranger, lanes)
        clear(totals, founds, counts, first, last, rows, width)
        owned, lead = batch(), clamp(lead_elements // width, 1, MAX_PREFETCH_ROWS)
        for begin in range(0, rows, BATCH_ROWS):
            size = compress_in_range(
                owned, ids, begin, minimum(begin + BATCH_ROWS, rows), first, last
            )
            for at in range(size):
                row, ahead = owned[at], owned[minimum(at + lead, size - 1)]
                segment, later = np.int64(ids[row]), np.int64(ids[ahead])
                if not keeps(feed, row):
                    continue
                if not exact:
                    prefetch(totals + (later * width + width - 1), 1)
                column = 0
                while True:
                    cell, left = segment * width + column, width - column
                    if fetches:
                        fetch(feed, ahead, rows, column, width)
                    prefetch(totals + (later * width + column), lanes)
                    if located:
                        prefetch(founds + (later * width + column), lanes)
                    values = read(feed, row, segment, column, width)
                    if lazy:
                        seen = watch(seen, values)
                    add(totals + cell, founds + cell, left, values, row)
                    column += lanes
                    if not (tiled and column < width):
                        break
                if eager:
                    prefetch(counts + later, 1)
                    counts[segment] = counts[segment] + 1 if mean else 1
                if spilled:
                    prefetch(counts + later, 1)
                    count_row(totals, founds, counts, spills, taken, segment, width)
        if spilled:
            bring_back(totals, founds, counts, spills, first, last, width)
        if lazy:
            settle(seen, feed, ids, totals, counts, first, last, 0, rows, width)

    return fold


def fold_parts(
    op: Op,
    recipe: Recipe,
    accumulator: DType,
    position: DType | None,
    index: DType,
    tally: DType | None,
    fit: Fit,
) -> Source:
    """Reduce the parts [first, last) of the rows, each to its own table. A row fits a vector."""
    mean, lazy, (lanes, exact, _) = op == "mean", op in ("max", "min"), fit
    spilled = op in ("sum", "mean") and accumulator is FLOAT32
    eager = tally is not None and not (lazy or spilled)
    count_row, bring_back = spill_steps(mean, lanes)
    clear, add = table_steps(op, accumulator, position, tally, lanes)
    keeps, read, _, _ = reader(recipe, lanes)
    stranger, watch, settle = _lazy_tally(op, recipe, accumulator)

    @kernel(**_elements(recipe, accumulator, position, index, tally))
    def fold(
        first: int,
        last: int,
        feed: Feed,
        ids: Pointer,
        totals: Pointer,
        founds: Pointer,
        counts: Pointer,
        spills: Pointer,
        taken: Pointer,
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
            seen, row = splat(stranger, lanes), begin
            while row < end:
                segment = np.int64(ids[row])
                if in_range(segment, 0, segments) & keeps(feed, row):
                    cell, values = segment * width, read(feed, row, segment, 0, width)
                    if lazy:
                        seen = watch(seen, values)
                    add(total + cell, found + cell, width, values, row)
                    if eager:
                        count[segment] = count[segment] + 1 if mean else 1
                    if spilled:
                        count_row(total, founds + base, count, spills, taken, segment, width)
                row += 1
            if spilled:
                bring_back(total, founds + base, count, spills, 0, segments, width)
            if lazy:
                settle(seen, feed, ids, total, count, 0, segments, begin, end, width)

    return fold


def _elements(
    recipe: Recipe, accumulator: DType, position: DType | None, index: DType, tally: DType | None
) -> dict[str, DType]:
    tables = table_elements(accumulator, position, tally)
    return {"ids": index, "spills": FLOAT64, "taken": INT64, **recipe.elements, **tables}


def _lazy_tally(
    op: Op, recipe: Recipe, accumulator: DType
) -> tuple[Any, Callable[..., Any], Callable[..., None]]:
    """A value that is not the identity, and the steps that watch for that and then tally.

    A maximum or a minimum leaves its identity only if a segment is empty or holds that very value,
    so the rows [begin, end) are tallied only if it was seen.
    """
    identity, keeps = reducer(op, accumulator).identity, reader(recipe, 1).keeps

    @inline
    def watch(seen: Any, values: Any) -> Any:
        return select(values == identity, values, seen)

    @inline
    def settle(
        seen: Any,
        feed: Feed,
        ids: Pointer,
        totals: Pointer,
        counts: Pointer,
        first: int,
        last: int,
        begin: int,
        end: int,
        width: int,
    ) -> None:
        for at in range(first, last):
            counts[at] = totals[at * width] != identity
        for row in range(begin, end if ballot(seen == identity) & 1 else begin):
            if in_range(ids[row], first, last) & keeps(feed, row):
                counts[np.int64(ids[row])] = 1

    return (
        reducer("max" if op == "min" else "min", recipe.working or accumulator).identity,
        watch,
        settle,
    )
