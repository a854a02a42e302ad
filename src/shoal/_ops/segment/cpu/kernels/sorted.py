"""CPU kernels that reduce sorted segments: a load-balanced segmented reduction with carry-outs.

The rows are cut into chunks whose size depends only on the shape, and a thread takes a range of
chunks. A chunk's head is the segment of its first row, and its tail is the segment of the next
chunk's first row. The chunk writes the segments strictly between those. It leaves its partial
results for the head and the tail as carries, which one thread then merges in order. So the result
does not depend on the number of threads, and all of them share one huge segment.

Ids out of range count as the segments -1 and S: the first chunk's head and the last chunk's tail.

A chunk first lists a batch of its runs, which also shows whether the ids are sorted. The search for
the end of a run therefore never waits for the run before it.
"""

from typing import NamedTuple

from shoal._core.dtypes import INT64, DType
from shoal._ops.grouping.cpu.kernels.ids import (
    MAX_CHANGES,
    boundaries_from_ids,
    boundaries_from_offsets,
)
from shoal._ops.segment.cpu.arguments import Inputs, Outputs, Sizes, Variant
from shoal._ops.segment.cpu.kernels.accumulators import partials
from shoal._ops.segment.cpu.kernels.loader import loader
from shoal._ops.segment.cpu.kernels.narrow import (
    SHORT_LANES,
    has_packed_rows,
    has_scalar_rows,
    packed_run,
    scalar_run,
    scanned_runs,
)
from shoal._ops.segment.cpu.kernels.runs import blocked_run, contiguous_run, has_subtotals
from shoal._runtime.cpu.lib.compiler import Source, inline, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import clamp, in_range, maximum, minimum
from shoal._runtime.cpu.lib.lanes import load, splat
from shoal._runtime.cpu.lib.memory import as_bits, call, fill_range, stack_array
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.reducer import reducer
from shoal._runtime.cpu.tuning import LANES

# A scan costs more per row, especially for wide rows, but mispredicts no branch at the end of a
# segment. It is used up to this width, and below a mean segment size that falls with its cost.
MAX_SCAN_LANES = 8
QUICK_SCAN_ROWS, SCAN_ROWS, PIECEWISE_SCAN_ROWS, SLOW_SCAN_ROWS = 16, 6, 4, 2
# Up to this width, filling a batch's whole output is faster than a branch for each empty segment.
MAX_PREFILLED_LANES = 16


class Carries(NamedTuple):
    """Two partial results per chunk: carry `2 * chunk` is its head, and the next is its tail."""

    totals: Pointer  # [carry, column]
    auxes: Pointer
    segments: Pointer
    counts: Pointer  # 0 for an empty carry. For a mean, the others hold their number of rows.


def _scanned_rows(variant: Variant) -> int:
    """Return the mean segment size below which `scanned_runs` is the fastest loop."""
    op, fused, accumulator, position, (lanes, exact, _) = variant
    has_aux = partials(op, accumulator, position).has_aux
    branches = lanes == 1 and (has_aux or op == "mean")  # to select an integer beside a lone float
    narrows = fused.value.is_float and fused.value.size == 2
    if branches or narrows or has_packed_rows(variant):
        return SLOW_SCAN_ROWS
    if not exact:
        return PIECEWISE_SCAN_ROWS
    widens = accumulator.is_float and op not in ("max", "min") and lanes > 1
    is_quick = lanes * accumulator.size <= 16 and not (has_aux or widens)
    return QUICK_SCAN_ROWS if is_quick and not has_scalar_rows(variant) else SCAN_ROWS


def reduce_chunks(variant: Variant, result: DType, offsets: bool) -> Source:
    """Reduce the chunks [first, last). Return 1 at once if the ids are not sorted, or else 0."""
    op, fused, accumulator, position, (lanes, exact, _) = variant
    has_positions = position is not None
    initial_aux = partials(op, accumulator, position).initial_aux
    gathered, permuted = fused.row_index is not None, fused.permuted
    is_valid, packed = loader(fused, lanes).is_valid, has_packed_rows(variant)
    scalar = has_scalar_rows(variant) and not packed
    may_scan, may_shorten = lanes <= MAX_SCAN_LANES and not offsets, scalar and offsets
    short_rows = SCAN_ROWS if may_shorten else _scanned_rows(variant)
    boundaries = boundaries_from_offsets() if offsets else boundaries_from_ids()
    segment_of, segment_at, run_at = boundaries
    blocked = fused.is_indirect or has_subtotals(variant)
    plain_run = packed_run if packed else scalar_run if scalar else contiguous_run
    reduce_run, scan = (blocked_run if blocked else plain_run)(variant), scanned_runs(variant)
    reduce_short_run = scalar_run(variant, SHORT_LANES) if may_shorten else reduce_run
    prefills, new_changes = lanes <= MAX_PREFILLED_LANES, stack_array(INT64, MAX_CHANGES)
    fills_gaps = not prefills

    @inline
    def fill(outputs: Outputs, begin: int, end: int, sizes: Sizes) -> None:
        fill_range(as_bits(outputs.output), begin, end, sizes.fill)
        if has_positions:
            fill_range(outputs.positions, begin, end, initial_aux(sizes.num_rows))

    @no_unroll  # An unrolled loop has one more branch that depends on the length of a run.
    @kernel(**fused.pointers, **_pointers(result, accumulator, position))
    def reduce(
        first: int,
        last: int,
        inputs: Inputs,
        outputs: Outputs,
        carries: Carries,
        sizes: Sizes,
        list_changes: int,
    ) -> int:
        (output, positions), (totals, auxes, segments, counts) = outputs, carries
        num_rows, num_segments, width, _, _, chunk_rows = sizes
        ids, width, changes = inputs.ids, lanes if exact else width, new_changes()
        low, high = 0 if offsets else -1, num_rows if offsets else num_segments
        for chunk in range(first, last):
            begin = chunk * chunk_rows
            end = clamp(begin + chunk_rows, 0, num_rows)
            head = segment_of(ids, begin, num_rows, num_segments) if begin else -1
            tail = segment_of(ids, end, num_rows, num_segments) if end < num_rows else num_segments
            segments[2 * chunk], segments[2 * chunk + 1] = head, tail
            counts[2 * chunk], counts[2 * chunk + 1], written = 0, 0, head + 1
            cursor = maximum(head, 0) if offsets else begin
            final = minimum(tail, num_segments - 1) if offsets else end - 1
            while cursor <= final:
                size = call(list_changes, (cursor, final, ids, changes, low, high))
                if size == 0 or segment_at(ids, changes[size - 1], num_segments) > tail:
                    return 1
                cursor, item = changes[size - 1] + 1, 0
                while item < size:  # Take the head, the tail, or all the inner runs.
                    segment = segment_at(ids, changes[item], num_segments)
                    inner = (head < segment) & (segment < tail)
                    start, item = item, size if inner else item + 1
                    while inner & (segment_at(ids, changes[item - 1], num_segments) == tail):
                        item -= 1
                    top, _, bottom = run_at(ids, changes[item - 1], begin, end)
                    if not in_range(segment, 0, num_segments):
                        begin = bottom
                        continue
                    mean_rows = (bottom - begin) // (item - start)
                    short = inner & (mean_rows < short_rows)
                    if prefills & inner:
                        fill(outputs, written * width, (top + 1) * width, sizes)
                        written = top + 1
                    if may_scan and short:
                        scan(inputs, begin, bottom, outputs, width)
                        begin = bottom
                        continue
                    # The tail comes last, so the inner segments can use its carry as scratch.
                    carry, count = 2 * chunk + (segment != head), 0
                    own_totals, own_auxes = totals + carry * width, auxes + carry * width
                    for at in range(start, item):
                        segment, row, begin = run_at(ids, changes[at], begin, end)
                        if gathered:  # Start the run at a row whose gather index is in range.
                            while row < begin and not is_valid(
                                inputs, inputs.order[row] if permuted else row
                            ):
                                row += 1
                        if row == begin:
                            continue
                        if fills_gaps:  # Whole vectors may spill into this segment.
                            gap = (segment - written) * width + LANES - 1 & -LANES
                            fill(outputs, written * width, written * width + gap, sizes)
                            written = segment + 1
                        run, offset = (segment, row, begin, mean_rows, sizes), segment * width
                        to = output + offset, positions + offset, own_totals, own_auxes
                        if may_shorten and short:
                            reduce_short_run(inputs, run, to, width, True)
                            continue
                        count = reduce_run(inputs, run, to, width, inner)
                    counts[carry] = 0 if inner else count
            fill(outputs, written * width, tail * width, sizes)
        return 0

    return reduce


def merge_carries(op: str, result: DType, accumulator: DType, position: DType | None) -> Source:
    """Merge each run of carries that share a segment, and write that segment."""
    has_positions, mean = position is not None, op == "mean"
    combine = reducer(op, accumulator).merge
    has_aux, initial_aux, write = partials(op, accumulator, position)

    @kernel(**_pointers(result, accumulator, position))
    def merge(outputs: Outputs, carries: Carries, sizes: Sizes) -> None:
        (output, positions), (totals, auxes, segments, counts) = outputs, carries
        num_rows, num_segments, width, fill, num_chunks, _ = sizes
        for start in range(1, 2 * num_chunks):
            segment, leader = segments[start], start
            if (segment == segments[start - 1]) | (not in_range(segment, 0, num_segments)):
                continue
            while (segments[leader] == segment) & (counts[leader] == 0):
                leader += 1
            begin, end = segment * width, (segment + 1) * width
            if segments[leader] != segment:  # Every gather index of the segment is out of range.
                fill_range(as_bits(output), begin, end, fill)
                if has_positions:
                    fill_range(positions, begin, end, initial_aux(num_rows))
                continue
            for block in range((width + LANES - 1) // LANES):
                column, left = block * LANES, width - block * LANES
                carry, at = leader, leader * width + column
                count, total = counts[carry], load(totals + at, left, LANES)
                aux = load(auxes + at, left, LANES) if has_aux else splat(0, LANES)
                while segments[carry + 1] == segment:  # The last carry has segment S.
                    carry += 1
                    if counts[carry]:
                        count += counts[carry]
                        at = carry * width + column
                        later_aux = load(auxes + at, left, LANES) if has_aux else 0
                        total, aux = combine(total, aux, load(totals + at, left, LANES), later_aux)
                to = begin + column
                write(output + to, positions + to, left, total / count if mean else total, aux)

    return merge


def _pointers(result: DType, accumulator: DType, position: DType | None) -> dict[str, DType]:
    auxes = dict.fromkeys(("positions", "auxes"), position or INT64)
    return {"output": result, "totals": accumulator, "segments": INT64, "counts": INT64, **auxes}
