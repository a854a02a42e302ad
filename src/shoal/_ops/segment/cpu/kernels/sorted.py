"""CPU kernels that reduce sorted segments.

The rows are cut into chunks whose size depends only on the shape, and a thread owns a range of
chunks. A chunk writes the segments that lie strictly between its head, the segment of its first
row, and its tail, the segment of the next chunk's first row. Its shares of those two are left as
carries, which one thread then merges in order. So the bits do not depend on the number of
threads, and one huge segment is spread over all of them.

Ids out of range count as the segments -1 and S, the head of the first chunk and the tail of the
last. Carry `2 * chunk` is a head and the next a tail. `owners` has their segments. `counts` has 0
for those that are empty, and for a mean the sizes of the others.
"""

from shoal._core.dtypes import INT64, DType
from shoal._ops.grouping.cpu.kernels.ids import by_ids, by_offsets
from shoal._ops.segment.cpu.kernels.blocks import has_subtotals, run_in_blocks
from shoal._ops.segment.cpu.kernels.partials import partials
from shoal._ops.segment.cpu.kernels.reader import reader
from shoal._ops.segment.cpu.kernels.runs import run_in_registers, runs_by_scan
from shoal._ops.segment.cpu.kernels.scalars import run_in_vectors, shares_vectors, short_runs
from shoal._ops.segment.cpu.recipes import Feed, Fit, Recipe
from shoal._ops.segment.op import Op
from shoal._runtime.cpu.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.intrinsics import as_bits, clamp, fill_range, in_range
from shoal._runtime.cpu.lib.lanes import load, splat
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.reducer import reducer
from shoal._runtime.cpu.tuning import LANES

# A scan takes longer over a row, the more so the wider it is, but mispredicts nothing at the end
# of a segment. It is used up to this mean size of a segment, and this width.
MAX_SCAN_ROWS = 32
MAX_SCAN_LANES = 8
# The mean size if rows can share a vector instead, or if each takes a division of that width.
MAX_SLOW_SCAN_ROWS = 6


def fold_chunks(
    op: Op,
    recipe: Recipe,
    result: DType,
    accumulator: DType,
    position: DType | None,
    index: DType,
    offsets: bool,
    fit: Fit,
) -> Source:
    """Reduce the chunks [first, last)."""
    located, (lanes, exact, _) = position is not None, fit
    shared, keeps = shares_vectors(op, recipe, lanes), reader(recipe, lanes).keeps
    sourced, permuted = recipe.source is not None, recipe.order is not None
    opening = partials(op, accumulator, position).opening
    scans = lanes <= MAX_SCAN_LANES and (shared or not offsets)
    slow = shared or (op == "mean" and lanes == MAX_SCAN_LANES)
    scan_rows = MAX_SLOW_SCAN_ROWS if slow else MAX_SCAN_ROWS
    segment_of, reaches, extent = boundaries = by_offsets() if offsets else by_ids()
    blocked = recipe.is_scattered or has_subtotals(op, recipe, lanes)
    if blocked:
        reduce_run = run_in_blocks(op, recipe, accumulator, position, extent, fit)
    elif shared:
        reduce_run = run_in_vectors(op, recipe, accumulator, position, extent)
    else:
        reduce_run = run_in_registers(op, recipe, accumulator, position, reaches, fit)
    if offsets:
        scan_runs = short_runs(op, recipe, accumulator, position, boundaries)
    else:
        scan_runs = runs_by_scan(op, recipe, accumulator, position, lanes)

    @kernel(ids=index, **recipe.elements, **_elements(result, accumulator, position))
    def fold(
        first: int,
        last: int,
        feed: Feed,
        ids: Pointer,
        table: Pointer,
        positions: Pointer,
        totals: Pointer,
        founds: Pointer,
        owners: Pointer,
        counts: Pointer,
        chunk_rows: int,
        rows: int,
        segments: int,
        width: int,
        fill: int,
    ) -> None:
        width = lanes if exact else width
        for chunk in range(first, last):
            begin = chunk * chunk_rows
            end = clamp(begin + chunk_rows, 0, rows)
            head = segment_of(ids, begin, rows, segments) if begin else -1
            tail = segment_of(ids, end, rows, segments) if end < rows else segments
            owners[2 * chunk], owners[2 * chunk + 1], counts[2 * chunk + 1] = head, tail, 0
            scanned = scans & ((tail - head) * scan_rows > end - begin)

            segment = head
            while (segment <= tail) & (segment < segments) & (tail >= 0):
                inner, at = (head < segment) & (segment < tail), segment * width
                # The tail comes last, so the segments before it can spill to its carry.
                carry, count = 2 * chunk + (segment != head), 0
                if sourced:
                    while (
                        begin < end
                        and not keeps(feed, feed.order[begin] if permuted else begin)
                        and reaches(ids, segment, begin, end)
                    ):
                        begin += 1
                if (begin < end) & (not inner & scanned) and reaches(ids, segment, begin, end):
                    total, found = totals + carry * width, founds + carry * width
                    entry, place = table + at, positions + at
                    begin, count = reduce_run(
                        feed, ids, entry, place, total, found, segment, begin, end, width, inner
                    )
                elif inner:
                    # This segment is empty, or all inner ones start so and a scan overwrites some.
                    segment = tail - 1 if scanned else segment
                    fill_range(as_bits(table), at, (segment + 1) * width, fill)
                    if located:
                        fill_range(positions, at, (segment + 1) * width, opening(rows))
                    if scans:  # noqa: SIM102 (Numba prunes only a branch on a lone constant)
                        if scanned:
                            begin = scan_runs(
                                feed, ids, table, positions, begin, end, head, tail, width
                            )
                counts[carry] = count
                segment += 1

    # An unrolled loop has one more branch that depends on the length of a run.
    return no_unroll(fold) if blocked or shared else fold


def merge_carries(op: Op, result: DType, accumulator: DType, position: DType | None) -> Source:
    """Merge each run of carries that share a segment, and write that segment."""
    located, mean = position is not None, op == "mean"
    absorb = reducer(op, accumulator).merge
    tracked, opening, write = partials(op, accumulator, position)

    @kernel(**_elements(result, accumulator, position))
    def merge(
        table: Pointer,
        positions: Pointer,
        totals: Pointer,
        founds: Pointer,
        owners: Pointer,
        counts: Pointer,
        carries: int,
        rows: int,
        segments: int,
        width: int,
        fill: int,
    ) -> None:
        for start in range(1, carries):
            segment, leader = owners[start], start
            if (segment == owners[start - 1]) | (not in_range(segment, 0, segments)):
                continue
            while (owners[leader] == segment) & (counts[leader] == 0):
                leader += 1
            if owners[leader] != segment:  # no row of it has its source in the data
                fill_range(as_bits(table), segment * width, (segment + 1) * width, fill)
                if located:
                    fill_range(positions, segment * width, (segment + 1) * width, opening(rows))
                continue
            for block in range((width + LANES - 1) // LANES):
                column, left = block * LANES, width - block * LANES
                carry = leader
                count, total = counts[carry], load(totals + (carry * width + column), left, LANES)
                found = (
                    load(founds + (carry * width + column), left, LANES)
                    if tracked
                    else splat(0, LANES)
                )
                while owners[carry + 1] == segment:  # the last carry is of segment S
                    carry += 1
                    if counts[carry]:
                        count += counts[carry]
                        at = carry * width + column
                        row = load(founds + at, left, LANES) if tracked else 0
                        total, found = absorb(total, found, load(totals + at, left, LANES), row)
                cell = segment * width + column
                write(table + cell, positions + cell, left, total / count if mean else total, found)

    return merge


def _elements(result: DType, accumulator: DType, position: DType | None) -> dict[str, DType]:
    positions = dict.fromkeys(("positions", "founds"), position or INT64)
    return {"table": result, "totals": accumulator, "owners": INT64, "counts": INT64, **positions}
