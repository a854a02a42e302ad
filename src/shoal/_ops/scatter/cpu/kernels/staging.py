"""CPU kernels that copy the cells of a tile to scratch memory as totals, and back.

The copy has all the cells, or only those that the tile names if they were `hashed`. It holds runs
of `inner` totals, which stand for neighbours in the table unless `lanes` is 1.
"""

from typing import Any

import numpy as np

from shoal._core.dtypes import INT64, UINT8, DType
from shoal._ops.scatter.cpu.kernels.walk import steps_at, walk_at
from shoal._ops.scatter.cpu.records import Steps
from shoal._ops.scatter.cpu.tuning import BUCKETS_PER_UPDATE, PREFETCH_RUNS, UPDATES_PER_COUNTER
from shoal._runtime.cpu.compiler import Source, inline, kernel, no_unroll
from shoal._runtime.cpu.lib.intrinsics import (
    GOLDEN_RATIO,
    as_bits,
    fill_range,
    in_range,
    leading_zeros,
    minimum,
    prefetch,
    select,
)
from shoal._runtime.cpu.lib.lanes import any_true, load, splat, store
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.scaled import ldexp
from shoal._runtime.cpu.tuning import MAX_FLOAT32_TERMS


def label_cells(index: DType, rows: bool) -> Source:
    """Number the distinct cells that a tile names, and give how many there are.

    `labels` gets the number for each element of `index`, or -1, and `cells` the offset in the table
    for each number. With `rows`, only the first column is labelled.
    """

    @no_unroll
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


def count_updates(index: DType, rows: bool) -> Source:
    """A visit that sets `counts[0]` if a cell of the tile may get too many updates for float32.

    The other counts are each shared by the cells of one hash. With `rows`, one column is counted.
    """

    @no_unroll
    @kernel(places=index, counts=UINT8)
    def visit(
        table: int,
        places: Pointer,
        listed: int,
        counts: Pointer,
        outer: int,
        inner: int,
        low: int,
        high: int,
        record: int,
    ) -> None:
        steps, counters = steps_at(record), counts + 1
        inner = 1 if rows else inner
        shift = leading_zeros(outer * inner // UPDATES_PER_COUNTER | 1)
        fill_range(counters, 0, 1 << 64 - shift, 0)
        for row in range(outer):
            for at in range(inner):
                cell, inside = _cell_named(places, steps, row, at, high)
                bucket = _hash(cell, shift)
                count = counters[bucket] + inside
                counters[bucket] = count
                if count == MAX_FLOAT32_TERMS:
                    counts[0] = 1
                    return

    return visit


@inline
def _cell_named(places: Pointer, steps: Steps, row: int, at: int, extent: int) -> tuple[Any, Any]:
    """Its offset in the table, and whether it lies inside."""
    place = np.int64(places[row * steps.index_outer + at * steps.index_inner])
    inside = in_range(place, 0, extent)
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
    """Copy the runs [first, last) from `initial` and clear their counts, or back to `table`.

    There is a count for each run of `rows`, and otherwise for each total. A total is divided by
    its count plus `own`, or by 1 if that is 0. Arithmetic and conversion change the bits of some
    NaNs, which a cell without updates must keep: with `guards`, no NaN replaces another.
    An integer `counter` is instead the type of the exponent that each total of a product has.
    """
    counted, scaled, single = counter is not None, counter is INT64, hashed and not rows
    by_run = rows and counted and not scaled
    merges = not (hashed or by_run)

    def open_cells(
        initial: Pointer, cells: Pointer, totals: Pointer, counts: Pointer, left: int
    ) -> None:
        store(totals, left, load(initial, left, lanes))
        if counted:
            store(counts, 1 if by_run else left, splat(np.float32(0), lanes))

    def close_cells(
        initial: Pointer, cells: Pointer, totals: Pointer, counts: Pointer, left: int
    ) -> None:
        result = load(totals, left, lanes)
        before, bits = load(initial, left, lanes), load(as_bits(initial), left, lanes)
        if scaled:
            store(cells, left, ldexp(result, load(counts, left, lanes)))
        elif counted:
            count = splat(counts[0], lanes) if rows else load(counts, left, lanes)
            store(cells, left, result / select(count == 0, 1, count + own))
        else:
            store(cells, left, result)
        kept = (result != result) & (before != before)
        if guards & any_true(kept):
            store(as_bits(cells), left, select(kept, bits, load(as_bits(cells), left, lanes)))

    step = inline(close_cells if closes else open_cells)

    @no_unroll
    @kernel(initial=value, table=value, totals=total, counts=counter or INT64, cells=INT64)
    def copy(
        initial: Pointer,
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
            start = cells[run] if hashed else run * run_step
            ahead = minimum(run + PREFETCH_RUNS, last - 1)
            later = (table if closes else initial) + (cells[ahead] if hashed else ahead * run_step)
            at = 0
            while at < inner:
                cell, slot, left = start + at * cell_step, run * pitch + at, inner - at
                prefetch(later + at * cell_step, lanes)
                tally = counts + (run if by_run else slot)
                step(initial + cell, table + cell, totals + slot, tally, left)
                at += lanes

    return copy
