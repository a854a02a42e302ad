"""CPU kernels that visit each element of a tile of `index`, and the cell that it names.

They skip the places outside [low, high). With a `counter`, the type of `counts`, they also count
the updates: of each cell, or of each place if they visit whole rows.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np

from shoal._core.dtypes import INT64, DType
from shoal._cpu.compiler import Source, as_written, inline, kernel
from shoal._cpu.intrinsics import (
    CACHE_LINE_BYTES,
    clamp,
    fill_range,
    lesser,
    prefetch,
    stack_array,
    within,
)
from shoal._cpu.lanes import load, repeat, store
from shoal._cpu.pointers import Pointer
from shoal._ops.scatter.cpu.tuning import BATCH_ROWS, MAX_PREFETCH_ROWS, PREFETCH_BYTES
from shoal._ops.scatter.cpu.walk import steps_at
from shoal._ops.segment.cpu.reducer import reducer
from shoal._ops.segment.params import Op

# Copy the cell to `listed`; set it to the identity of the reduction; or reduce `listed` into it.
Action = Literal["read", "reset", "fold"]


def visit_elements(
    action: Action,
    op: Op,
    value: DType,
    total: DType,
    index: DType,
    counter: DType | None,
    across: bool,
    dense: bool,
) -> Source:
    """If `dense`, the inner loop steps by one element, as do the places of a line or the columns.

    A row of a tile is too short for the processor to see a stream in it, so rows are prefetched.
    """
    reads, counted, act = action == "read", counter is not None, _action(action, op, total, 1)
    prefetches, line = across and dense, CACHE_LINE_BYTES // max(value.size, index.size)
    lead_elements = PREFETCH_BYTES // (value.size + index.size)

    @kernel(table=total, places=index, listed=value, counts=counter or INT64)
    def visit(
        table: Pointer,
        places: Pointer,
        listed: Pointer,
        counts: Pointer,
        outer: int,
        inner: int,
        low: int,
        high: int,
        record: int,
    ) -> None:
        steps = steps_at(record)
        place_step, table_step = steps.place, steps.table_inner
        index_step, listed_step = steps.index_inner, steps.listed_inner
        if dense:
            index_step = listed_step = 1
            place_step, table_step = (place_step, 1) if across else (1, 0)
        lead = clamp(lead_elements // inner, 1, MAX_PREFETCH_ROWS)
        for row in range(outer):
            named, values = places + row * steps.index_outer, listed + row * steps.listed_outer
            if prefetches:
                for at in range(0, inner + line - 1, line):
                    prefetch(named + (lead * steps.index_outer + at), 1)
                    prefetch(values + (lead * steps.listed_outer + at), 1)
            for at in range(inner):
                place = np.int64(named[at * index_step])
                if within(place, 0, high):
                    cell = row * steps.table_outer + at * table_step + place * place_step
                    act(table + cell, values + at * listed_step, 1)
                    if counted:
                        counts[cell] += np.float32(1)
                elif reads:
                    values[at * listed_step] = 0

    return visit


def visit_rows(
    action: Action,
    op: Op,
    value: DType,
    total: DType,
    index: DType,
    counter: DType | None,
    lanes: int,
) -> Source:
    """One index serves each row, whose elements are neighbours in `listed` and in the table.

    The rows in range are listed a batch at a time, which takes no branch and says what to prefetch.
    """
    reads, counted, act = action == "read", counter is not None, _action(action, op, total, lanes)
    batch, lead_elements = stack_array(INT64, BATCH_ROWS), PREFETCH_BYTES // value.size

    @as_written
    @kernel(table=total, places=index, listed=value, counts=counter or INT64)
    def visit(
        table: Pointer,
        places: Pointer,
        listed: Pointer,
        counts: Pointer,
        rows: int,
        width: int,
        low: int,
        high: int,
        record: int,
    ) -> None:
        steps = steps_at(record)
        kept, lead = batch(), clamp(lead_elements // width, 1, MAX_PREFETCH_ROWS)
        for begin in range(0, rows, BATCH_ROWS):
            size = 0
            for row in range(begin, lesser(begin + BATCH_ROWS, rows)):
                inside = within(places[row * steps.index_outer], low, high)
                kept[size] = row
                size += inside
                if reads:  # noqa: SIM102 (Numba prunes only a branch on a lone constant)
                    if not inside:
                        fill_range(listed + row * steps.listed_outer, 0, width, 0)
            for at in range(size):
                row, ahead = kept[at], kept[lesser(at + lead, size - 1)]
                place = np.int64(places[row * steps.index_outer])
                cells, values = table + place * steps.place, listed + row * steps.listed_outer
                next_cells = table + np.int64(places[ahead * steps.index_outer]) * steps.place
                next_values = listed + ahead * steps.listed_outer
                prefetch(next_cells + (width - 1), 1)
                prefetch(next_values + (width - 1), 1)
                column = 0
                while column < width:
                    prefetch(next_cells + column, lanes)
                    prefetch(next_values + column, lanes)
                    act(cells + column, values + column, width - column)
                    column += lanes
                if counted:
                    counts[place] += np.float32(1)

    return visit


def _action(action: Action, op: Op, total: DType, lanes: int) -> Callable[..., None]:
    """`action` on `count` cells, or on as many as fill the lanes."""
    identity, absorb = reducer(op, total)

    def read(cells: Pointer, values: Pointer, count: int) -> None:
        store(values, count, load(cells, count, lanes))

    def reset(cells: Pointer, values: Pointer, count: int) -> None:
        store(cells, count, repeat(identity, lanes))

    def fold(cells: Pointer, values: Pointer, count: int) -> None:
        totals, updates = load(cells, count, lanes), load(values, count, lanes)
        store(cells, count, absorb(totals, repeat(0, lanes), updates, 0)[0])

    return inline({"read": read, "reset": reset, "fold": fold}[action])
