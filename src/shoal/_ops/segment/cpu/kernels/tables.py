"""The tables of totals that unsorted rows are added to, and the CPU kernels that finish them.

`totals` and `founds` may be the outputs themselves. With a `tally`, its type, `counts` has
the size of each segment for a mean, and otherwise whether it has a row, so that it can get `fill`.
Float32 sums always have a tally, and keep the slots of their `spills` in `founds`.
"""

from collections.abc import Callable
from typing import Any

from shoal._core.dtypes import INT64, UINT8, DType
from shoal._ops.segment.cpu.kernels.partials import partials
from shoal._ops.segment.op import Op
from shoal._runtime.cpu.compiler import Source, inline, kernel
from shoal._runtime.cpu.elements import has_exponent
from shoal._runtime.cpu.lib.intrinsics import as_bits, fill_range, select
from shoal._runtime.cpu.lib.lanes import load, splat, store
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.reducer import reducer
from shoal._runtime.cpu.lib.scaled import multiplier
from shoal._runtime.cpu.tuning import LANES


def table_steps(
    op: Op,
    accumulator: DType,
    position: DType | None,
    tally: DType | None,
    lanes: int,
    onto: bool = False,
) -> tuple[Callable[..., None], Callable[..., None]]:
    """The steps that empty the segments [first, last), and that add a vector of a row to one.

    If rows are added `onto` what the table holds, only the counts are emptied.
    """
    (tracked, opening, _), tallied = partials(op, accumulator, position), tally is not None
    identity, absorb = reducer(op, accumulator).identity, _absorb_into_table(op, accumulator)
    resets = not onto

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
        if resets:
            fill_range(totals, first * width, last * width, identity)
        if tracked:
            fill_range(founds, first * width, last * width, opening(rows))
        if tallied:
            fill_range(counts, first, last, 0)

    @inline
    def add(totals: Pointer, founds: Pointer, count: int, values: Any, row: int) -> None:
        found = load(founds, count, lanes) if tracked else splat(0, lanes)
        total, found = absorb(load(totals, count, lanes), found, values, row)
        store(totals, count, total)
        if tracked:
            store(founds, count, found)

    @inline
    def scale(totals: Pointer, founds: Pointer, count: int, values: Any, row: int) -> None:
        multiply_at(totals, founds, count, values)

    multiply_at = multiplier(lanes)
    return clear, scale if has_exponent(op, accumulator) else add


def _absorb_into_table(op: Op, accumulator: DType) -> Callable[..., tuple[Any, Any]]:
    """Positions start at N and never exceed the latest row, so a first row that ties counts."""
    absorb = reducer(op, accumulator).merge

    @inline
    def absorb_into_table(total: Any, found: Any, value: Any, row: Any) -> tuple[Any, Any]:
        return absorb(total, select(found > row, row, found), value, row)

    return absorb_into_table if op in ("max", "min") else absorb


def table_elements(
    accumulator: DType, position: DType | None, tally: DType | None
) -> dict[str, DType]:
    return {"totals": accumulator, "founds": position or INT64, "counts": tally or UINT8}


def merge_parts(
    op: Op, result: DType, accumulator: DType, position: DType | None, tally: DType | None
) -> Source:
    """Merge the segments [first, last) of all parts in order, leaving counts in the first part."""
    (tracked, _, write), tallied = partials(op, accumulator, position), tally is not None
    absorb = _absorb_into_table(op, accumulator)

    @kernel(
        table=result, positions=position or INT64, **table_elements(accumulator, position, tally)
    )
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
            found = load(founds + cell, left, LANES) if tracked else splat(0, LANES)
            for part in range(1, parts):
                at = part * segments * width + cell
                row = load(founds + at, left, LANES) if tracked else 0
                total, found = absorb(total, found, load(totals + at, left, LANES), row)
            write(table + cell, positions + cell, left, total, found)
        if tallied:
            for part in range(1, parts):
                for segment in range(first, last):
                    counts[segment] += counts[part * segments + segment]

    return merge


def finish_segments(op: Op, value: DType, accumulator: DType, tally: DType, lanes: int) -> Source:
    """Give `fill` to the empty segments among [first, last), and a mean to the others."""
    mean = op == "mean"

    @kernel(table=value, **table_elements(accumulator, None, tally))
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
                for cell in range(begin, end, lanes):
                    total = load(totals + cell, end - cell, lanes)
                    store(table + cell, end - cell, total / counts[segment])

    return finish
