"""CPU kernels that copy the cells of a tile to scratch memory as totals, and back.

The copy has all the cells, or only those that the tile names if they were `hashed`. It holds runs
of `inner` totals, which stand for neighbours in the table unless `lanes` is 1.
"""

from typing import Any

import numpy as np

from shoal._core.dtypes import INT64, DType
from shoal._cpu.compiler import Source, as_written, inline, kernel
from shoal._cpu.intrinsics import (
    GOLDEN_RATIO,
    as_bits,
    fill_range,
    leading_zeros,
    lesser,
    prefetch,
    select,
    within,
)
from shoal._cpu.lanes import any_true, load, repeat, store
from shoal._cpu.pointers import Pointer
from shoal._ops.scatter.cpu.records import Steps
from shoal._ops.scatter.cpu.tuning import BUCKETS_PER_UPDATE, PREFETCH_RUNS
from shoal._ops.scatter.cpu.walk import steps_at, walk_at


def label_cells(index: DType, rows: bool) -> Source:
    """Number the distinct cells that a tile names, and give how many there are.

    `labels` gets the number for each element of `index`, or -1, and `cells` the offset in the table
    for each number. With `rows`, only the first column is labelled.
    """

    @as_written
    @kernel(places=index, labels=INT64, cells=INT64, buckets=INT64)
    def label(
        places: Pointer,
        labels: Pointer,
        cells: Pointer,
        buckets: Pointer,
        outer: int,
        inner: int,
        extent: int,
        record: int,
    ) -> int:
        walk = walk_at(record)
        steps, pitch = steps_at(walk.steps), steps_at(walk.visited_steps).index_outer
        inner = 1 if rows else inner
        shift = leading_zeros(BUCKETS_PER_UPDATE * outer * inner) + 1
        mask, count = (1 << 64 - shift) - 1, 0
        fill_range(buckets, 0, mask + 1, -1)
        for row in range(outer):
            for at in range(inner):
                cell, inside = _cell_named(places, steps, row, at, extent)
                if at + PREFETCH_RUNS < inner:
                    later = _cell_named(places, steps, row, at + PREFETCH_RUNS, extent)[0]
                    prefetch(buckets + _hash(later, shift), 1)
                found = -1
                if inside:
                    bucket = _hash(cell, shift)
                    while buckets[bucket] >= 0 and cells[buckets[bucket]] != cell:
                        bucket = bucket + 1 & mask
                    if buckets[bucket] < 0:
                        buckets[bucket], cells[count] = count, cell
                        count += 1
                    found = buckets[bucket]
                labels[row * pitch + at] = found
        return count

    return label


@inline
def _cell_named(places: Pointer, steps: Steps, row: int, at: int, extent: int) -> tuple[Any, Any]:
    """Its offset in the table, and whether it lies inside."""
    place = np.int64(places[row * steps.index_outer + at * steps.index_inner])
    inside = within(place, 0, extent)
    return row * steps.table_outer + at * steps.table_inner + place * inside * steps.place, inside


@inline
def _hash(cell: int, shift: int) -> Any:
    mixed = np.uint64(cell) * GOLDEN_RATIO
    return np.int64((mixed ^ mixed >> np.uint64(32)) * GOLDEN_RATIO >> np.uint64(shift))


def copy_cells(
    closes: bool,
    value: DType,
    total: DType,
    counter: DType | None,
    own: int,
    guards: bool,
    hashed: bool,
    rows: bool,
    lanes: int,
) -> Source:
    """Copy the runs [first, last) from the table and clear their counts, or copy them back.

    There is a count for each run of `rows`, and otherwise for each total. A total is divided by
    its count plus `own`, or by 1 if that is 0. Arithmetic and conversion change the bits of some
    NaNs, which a cell without updates must keep: with `guards`, no NaN replaces another.
    """
    counted, single = counter is not None, hashed and not rows
    merges = not (hashed or (rows and counted))

    def open_cells(cells: Pointer, totals: Pointer, counts: Pointer, left: int) -> None:
        store(totals, left, load(cells, left, lanes))
        if counted:
            store(counts, 1 if rows else left, repeat(np.float32(0), lanes))

    def close_cells(cells: Pointer, totals: Pointer, counts: Pointer, left: int) -> None:
        result = load(totals, left, lanes)
        before, bits = load(cells, left, lanes), load(as_bits(cells), left, lanes)
        if counted:
            count = repeat(counts[0], lanes) if rows else load(counts, left, lanes)
            store(cells, left, result / select(count == 0, 1, count + own))
        else:
            store(cells, left, result)
        kept = (result != result) & (before != before)
        if guards & any_true(kept):
            store(as_bits(cells), left, select(kept, bits, load(as_bits(cells), left, lanes)))

    step = inline(close_cells if closes else open_cells)

    @as_written
    @kernel(table=value, totals=total, counts=counter or INT64, cells=INT64)
    def copy(
        table: Pointer,
        totals: Pointer,
        counts: Pointer,
        cells: Pointer,
        first: int,
        last: int,
        inner: int,
        record: int,
    ) -> None:
        walk = walk_at(record)
        steps, copied = steps_at(walk.steps), steps_at(walk.visited_steps)
        across = steps.table_outer + steps.table_inner  # only the loop over columns has a step
        run_step, cell_step, pitch = steps.place, across, copied.place
        if single:
            inner = 1
        elif walk.by_lines:
            run_step, cell_step, pitch = (
                across,
                steps.place,
                copied.table_outer + copied.table_inner,
            )
        if merges & (inner == pitch) & (run_step == inner * cell_step):
            inner, last = inner * (last - first), first + (first < last)
        for run in range(first, last):
            start = table + (cells[run] if hashed else run * run_step)
            ahead = lesser(run + PREFETCH_RUNS, last - 1)
            later = table + (cells[ahead] if hashed else ahead * run_step)
            at = 0
            while at < inner:
                cell, slot, left = start + at * cell_step, run * pitch + at, inner - at
                prefetch(later + at * cell_step, lanes)
                step(cell, totals + slot, counts + (run if rows else slot), left)
                at += lanes

    return copy
