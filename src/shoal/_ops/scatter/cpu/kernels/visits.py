"""CPU kernels that visit each element of a tile of `index`, and the cell that it names.

They skip the places outside [low, high), where `low` is 0 except for `visit_rows`. With a
`counter`, the type of `counts`, they also count the updates: of each cell, or of each place if
they visit whole rows. For a product, `counts` instead has the exponent of each cell.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np

from shoal._core.dtypes import INT64, DType
from shoal._ops.scatter.cpu.kernels.walk import steps_at
from shoal._ops.scatter.cpu.tuning import GROUP, MAX_FETCHED_CELLS
from shoal._ops.segment.op import Op
from shoal._runtime.cpu.compiler import Source, inline, kernel, no_unroll
from shoal._runtime.cpu.elements import has_exponent
from shoal._runtime.cpu.lib.intrinsics import (
    clamp,
    fill_range,
    in_range,
    minimum,
    prefetch,
    stack_array,
)
from shoal._runtime.cpu.lib.lanes import load, splat, store
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.reducer import reducer
from shoal._runtime.cpu.lib.scaled import multiplier
from shoal._runtime.cpu.tuning import BATCH_ROWS, MAX_PREFETCH_ROWS, PREFETCH_BYTES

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
    unit: bool,
) -> Source:
    """The inner loop steps by one in `places` and `listed` if `dense`, and in the table if `unit`.

    Indices are read a group at a time: a processor that may not guess whether a load depends on a
    store would otherwise wait for the address of each cell before it reads the next index.
    """
    visit_cells = _visitor(action, op, total, counter, 1)
    group, lead_elements = stack_array(INT64, GROUP), PREFETCH_BYTES // (value.size + index.size)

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
        place_step, table_step = steps.place, steps.table_inner if across else 0
        index_step, listed_step = steps.index_inner, steps.listed_inner
        if dense:
            index_step = listed_step = 1
        if unit:
            place_step, table_step = (place_step, 1) if across else (1, 0)
        held = group()
        lead = clamp(lead_elements // inner, 1, MAX_PREFETCH_ROWS) if across else lead_elements
        # The next line's cells are fetched in order during this one, if most will be named.
        pace = high * GROUP // inner * place_step if high <= MAX_FETCHED_CELLS * inner else 0
        index_lead = lead * (steps.index_outer if across else index_step)
        listed_lead = lead * (steps.listed_outer if across else listed_step)
        for row in range(outer):
            named, values = places + row * steps.index_outer, listed + row * steps.listed_outer
            cells, tallies = table + row * steps.table_outer, counts + row * steps.table_outer
            at, next_line = 0, cells + steps.table_outer
            while at + GROUP <= inner:
                prefetch(named + index_lead, GROUP)
                prefetch(values + listed_lead, GROUP)
                if not across:
                    prefetch(next_line, 1)
                    next_line = next_line + pace
                for member in range(GROUP):
                    held[member] = named[member * index_step]
                for member in range(GROUP):
                    cell = member * table_step + held[member] * place_step
                    inside = in_range(held[member], 0, high)
                    visit_cells(
                        cells + cell, tallies + cell, values + member * listed_step, 1, inside
                    )
                named, values = named + GROUP * index_step, values + GROUP * listed_step
                cells, tallies = cells + GROUP * table_step, tallies + GROUP * table_step
                at += GROUP
            prefetch(named + (index_lead + (inner - at - 1) * index_step), 1)
            prefetch(values + (listed_lead + (inner - at - 1) * listed_step), 1)
            for member in range(inner - at):
                place = np.int64(named[member * index_step])
                cell, inside = member * table_step + place * place_step, in_range(place, 0, high)
                visit_cells(cells + cell, tallies + cell, values + member * listed_step, 1, inside)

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
    reads, act = action == "read", _action(action, op, total, lanes)
    counted = counter is not None and op == "mean"
    batch, lead_elements = stack_array(INT64, BATCH_ROWS), PREFETCH_BYTES // value.size

    @no_unroll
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
            for row in range(begin, minimum(begin + BATCH_ROWS, rows)):
                inside = in_range(places[row * steps.index_outer], low, high)
                kept[size] = row
                size += inside
                if reads:  # noqa: SIM102 (Numba prunes only a branch on a lone constant)
                    if not inside:
                        fill_range(listed + row * steps.listed_outer, 0, width, 0)
            for at in range(size):
                row, ahead = kept[at], kept[minimum(at + lead, size - 1)]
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
                    exponents = counts + (place * steps.place + column)
                    act(cells + column, exponents, values + column, width - column)
                    column += lanes
                if counted:
                    counts[place] += np.float32(1)

    return visit


def visit_narrow_rows(
    action: Action,
    op: Op,
    value: DType,
    total: DType,
    index: DType,
    counter: DType | None,
    lanes: int,
) -> Source:
    """Like `visit_rows`, for rows that fit the lanes, and take longer to list than to visit."""
    visit_cells, scaled = _visitor(action, op, total, counter, lanes), has_exponent(op, total)

    @no_unroll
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
        for row in range(rows):
            ahead = np.int64(places[minimum(row + MAX_PREFETCH_ROWS, rows - 1) * steps.index_outer])
            prefetch(table + ahead * steps.place, 1)
            place = np.int64(places[row * steps.index_outer])
            values = listed + row * steps.listed_outer
            inside, cell = in_range(place, 0, high), place * steps.place
            visit_cells(table + cell, counts + (cell if scaled else place), values, width, inside)

    return visit


def _visitor(
    action: Action, op: Op, total: DType, counter: DType | None, lanes: int
) -> Callable[..., None]:
    """The whole visit to `count` cells, which fit the lanes and share a tally."""
    reads, act = action == "read", _action(action, op, total, lanes)
    counted = counter is not None and op == "mean"

    @inline
    def visit_cells(
        cells: Pointer, tally: Pointer, values: Pointer, count: int, inside: bool
    ) -> None:
        if inside:
            act(cells, tally, values, count)
            if counted:
                tally[0] += np.float32(1)
        elif reads:
            store(values, count, splat(0, lanes))

    return visit_cells


def _action(action: Action, op: Op, total: DType, lanes: int) -> Callable[..., None]:
    """`action` on `count` cells, or on as many as fill the lanes."""
    (identity, absorb, _), multiply_at = reducer(op, total), multiplier(lanes)

    def read(cells: Pointer, exponents: Pointer, values: Pointer, count: int) -> None:
        store(values, count, load(cells, count, lanes))

    def reset(cells: Pointer, exponents: Pointer, values: Pointer, count: int) -> None:
        store(cells, count, splat(identity, lanes))

    def fold(cells: Pointer, exponents: Pointer, values: Pointer, count: int) -> None:
        totals, updates = load(cells, count, lanes), load(values, count, lanes)
        store(cells, count, absorb(totals, splat(0, lanes), updates, 0)[0])

    def scale(cells: Pointer, exponents: Pointer, values: Pointer, count: int) -> None:
        multiply_at(cells, exponents, count, load(values, count, lanes))

    steps = {"read": read, "reset": reset, "fold": scale if has_exponent(op, total) else fold}
    return inline(steps[action])
