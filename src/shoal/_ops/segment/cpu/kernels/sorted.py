"""CPU kernels that reduce sorted segments: a load-balanced segmented reduction with carry-outs.

The rows are cut into chunks whose size depends only on the shape, and a thread takes a range of
chunks. A chunk's head is the segment of its first row, and its tail is the segment of the next
chunk's first row. The chunk writes the segments strictly between those. It leaves its partial
results for the head and the tail as carries, which one thread then merges in order. So the result
does not depend on the number of threads, and all of them share one huge segment.

Ids out of range count as the segments -1 and S: the first chunk's head and the last chunk's tail.
"""

from typing import NamedTuple

from shoal._core.dtypes import INT64, DType
from shoal._ops.grouping.cpu.kernels.ids import boundaries_from_ids, boundaries_from_offsets
from shoal._ops.segment.cpu.arguments import Inputs, Outputs, Sizes, Variant
from shoal._ops.segment.cpu.kernels.accumulators import partials
from shoal._ops.segment.cpu.kernels.loader import loader
from shoal._ops.segment.cpu.kernels.runs import (
    blocked_run,
    contiguous_run,
    has_scalar_rows,
    has_subtotals,
    scalar_run,
    scanned_runs,
    short_scalar_runs,
)
from shoal._runtime.cpu.lib.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import clamp, in_range
from shoal._runtime.cpu.lib.lanes import load, splat
from shoal._runtime.cpu.lib.memory import as_bits, fill_range
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.reducer import reducer
from shoal._runtime.cpu.tuning import LANES

# A scan costs more per row, especially for wide rows, but mispredicts no branch at the end of a
# segment. It is used up to this mean segment size, and up to this width.
MAX_SCAN_ROWS = 32
MAX_SCAN_LANES = 8
# The limit on the mean size for rows of one element, and for a mean that divides 8 lanes per row.
MAX_SLOW_SCAN_ROWS = 6


class Carries(NamedTuple):
    """Two partial results per chunk: carry `2 * chunk` is its head, and the next is its tail."""

    totals: Pointer  # [carry, column]
    auxes: Pointer
    segments: Pointer
    counts: Pointer  # 0 for an empty carry. For a mean, the others hold their number of rows.


def reduce_chunks(variant: Variant, result: DType, offsets: bool) -> Source:
    """Reduce the chunks [first, last)."""
    op, fused, accumulator, position, (lanes, exact, _) = variant
    has_positions = position is not None
    initial_aux = partials(op, accumulator, position).initial_aux
    gathered, permuted = fused.row_index is not None, fused.permuted
    is_valid, scalar = loader(fused, lanes).is_valid, has_scalar_rows(variant)
    may_scan = lanes <= MAX_SCAN_LANES and (scalar or not offsets)
    slow_scan = scalar or (op in ("mean", "marked_mean") and lanes == MAX_SCAN_LANES)
    scan_rows = MAX_SLOW_SCAN_ROWS if slow_scan else MAX_SCAN_ROWS
    boundaries = boundaries_from_offsets() if offsets else boundaries_from_ids()
    segment_of, before_end, _ = boundaries
    blocked = fused.is_indirect or has_subtotals(variant)
    build_run = blocked_run if blocked else scalar_run if scalar else contiguous_run
    reduce_run = build_run(variant, boundaries)
    reduce_runs = short_scalar_runs(variant, boundaries) if offsets else scanned_runs(variant)

    @kernel(**fused.pointers, **_pointers(result, accumulator, position))
    def reduce(
        first: int, last: int, inputs: Inputs, outputs: Outputs, carries: Carries, sizes: Sizes
    ) -> None:
        (output, positions), (totals, auxes, segments, counts) = outputs, carries
        num_rows, num_segments, width, fill, _, chunk_rows = sizes
        ids, width = inputs.ids, lanes if exact else width
        for chunk in range(first, last):
            begin = chunk * chunk_rows
            end = clamp(begin + chunk_rows, 0, num_rows)
            head = segment_of(ids, begin, num_rows, num_segments) if begin else -1
            tail = segment_of(ids, end, num_rows, num_segments) if end < num_rows else num_segments
            segments[2 * chunk], segments[2 * chunk + 1], counts[2 * chunk + 1] = head, tail, 0
            scans = may_scan & ((tail - head) * scan_rows > end - begin)

            segment = head
            while (segment <= tail) & (segment < num_segments) & (tail >= 0):
                inner, at = (head < segment) & (segment < tail), segment * width
                # The tail comes last, so the inner segments can use its carry as scratch.
                carry, count = 2 * chunk + (segment != head), 0
                if gathered:  # Start the run at a row whose gather index is in range.
                    while (
                        begin < end
                        and not is_valid(inputs, inputs.order[begin] if permuted else begin)
                        and before_end(ids, segment, begin, end)
                    ):
                        begin += 1
                if (begin < end) & (not inner & scans) and before_end(ids, segment, begin, end):
                    to = output + at, positions + at, totals + carry * width, auxes + carry * width
                    begin, count = reduce_run(inputs, (segment, begin, end), to, width, inner)
                elif inner:
                    # Fill this empty segment. A scan fills all inner ones, then overwrites some.
                    segment = tail - 1 if scans else segment
                    fill_range(as_bits(output), at, (segment + 1) * width, fill)
                    if has_positions:
                        fill_range(positions, at, (segment + 1) * width, initial_aux(num_rows))
                    if may_scan:  # noqa: SIM102 (Numba prunes only a branch on a lone constant)
                        if scans:
                            begin = reduce_runs(inputs, (begin, end, head, tail), outputs, width)
                counts[carry] = count
                segment += 1

    # An unrolled loop has one more branch that depends on the length of a run.
    return no_unroll(reduce) if blocked or scalar else reduce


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
