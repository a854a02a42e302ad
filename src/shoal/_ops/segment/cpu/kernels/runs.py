"""The inner loops of the sorted CPU reduction. A run is the rows of one segment in one chunk.

Three builders return `reduce_run(inputs, run, to, width, completes)`. It reduces the rows of `run`,
and returns the next row and their count. It writes the output if the run `completes` its segment,
and the carry otherwise. The first row of the run must not be skipped.

Two more return `reduce_runs(inputs, chunk, outputs, width)`. It reduces the many short segments
that lie strictly inside a chunk, and returns the row after them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._core.dtypes import FLOAT32, INT32
from shoal._ops.grouping.cpu.kernels.ids import Boundaries
from shoal._ops.segment.cpu.arguments import Inputs, Outputs, Variant
from shoal._ops.segment.cpu.kernels.accumulators import partials
from shoal._ops.segment.cpu.kernels.loader import loader, presence_test
from shoal._runtime.cpu.elements import MARKED
from shoal._runtime.cpu.lib.compiler import inline
from shoal._runtime.cpu.lib.integers import (
    bit_count,
    clamp,
    in_range,
    keep_branch,
    maximum,
    minimum,
    select,
    trailing_zeros,
)
from shoal._runtime.cpu.lib.lanes import (
    ballot,
    converter,
    lane_ids,
    lane_max,
    lane_min,
    lane_sum,
    load,
    splat,
    store,
)
from shoal._runtime.cpu.lib.memory import prefetch
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.reducer import reducer
from shoal._runtime.cpu.tuning import PREFETCH_BYTES

Run = tuple[int, int, int]  # its segment, its first row, and the end of the chunk
Target = tuple[Pointer, Pointer, Pointer, Pointer]  # one row of output, positions, totals and aux
Chunk = tuple[int, int, int, int]  # the rows [begin, end), and the first and last segments
ReduceRun = Callable[[Inputs, Run, Target, int, bool], tuple[int, int]]
ReduceRuns = Callable[[Inputs, Chunk, Outputs, int], int]

# A larger tile stores and reloads its totals less often, but takes more cache.
TILE_BYTES = 8192
MIN_TILE_ROWS = 4
# The prefetch distance without tiles. A longer one hides more latency, and takes more cache.
LEAD_BYTES = 1536
# Longer blocks store their totals less often, but round more, and search more ids for a short run.
BLOCK_ROWS = 32
# Widening a row to float64 takes longer than loading it, if it has 16 bits or is gathered and so
# often cached. From this width on, each block of such rows is summed in float32.
MIN_SUBTOTAL_LANES = 16
# Data up to this size stays in the L2 cache, where prefetching only costs time.
MAX_CACHED_BYTES = 1 << 18
# For rows of one element. More lanes finish more runs in one step, and waste more on a short run.
LONG_LANES, SHORT_LANES = 32, 8


def has_subtotals(variant: Variant) -> bool:
    """Return whether each block of rows is summed in float32 first."""
    op, fused, _, _, layout = variant
    cheap_loads = fused.row_index is not None or fused.value.size == 2
    adds = op in ("sum", "mean") and fused.working is FLOAT32
    return cheap_loads and adds and layout.lanes >= MIN_SUBTOTAL_LANES


def has_scalar_rows(variant: Variant) -> bool:
    """Return whether a vector can hold several rows. A product must keep its factors in order."""
    op, fused, _, _, layout = variant
    plain = not (fused.is_indirect or fused.weighting or fused.transform)
    return layout.lanes == 1 and plain and op != "prod"


def contiguous_run(variant: Variant, boundaries: Boundaries) -> ReduceRun:
    """Reduce consecutive rows in registers, in row order.

    Rows wider than a vector are tiled. A tile is reduced one vector of columns at a time while the
    next is prefetched, and the carry holds the totals between tiles.
    """
    op, fused, accumulator, position, (lanes, _, tiled) = variant
    mean, (identity, absorb, _) = op == "mean", reducer(op, accumulator)
    has_aux, initial_aux, write = partials(op, accumulator, position)
    tile_elements, lead = TILE_BYTES // fused.value.size, LEAD_BYTES // fused.value.size
    load_row, before_end = loader(fused, lanes).load_row, boundaries.before_end

    @inline
    def reduce_run(inputs: Inputs, run: Run, to: Target, width: int, completes: bool) -> Any:
        (segment, begin, end), (output, positions, totals, auxes) = run, to
        tile_rows = clamp(tile_elements // width, MIN_TILE_ROWS, tile_elements)
        top, column, ahead = begin, 0, inputs.data + (begin + tile_rows) * width
        stats_row = maximum(segment, 0)  # The total of skipped rows is never used.
        while True:
            left, row = width - column, top
            bottom = clamp(top + tile_rows, 0, end) if tiled else end
            total, aux = splat(identity, lanes), splat(initial_aux(begin), lanes)
            if tiled and top > begin:
                total = load(totals + column, left, lanes)
                if has_aux:
                    aux = load(auxes + column, left, lanes)
            while row < bottom and before_end(inputs.ids, segment, row, end):
                prefetch(ahead if tiled else inputs.data + (row * width + lead), lanes)
                values, marks = load_row(inputs, row, stats_row, column, width)
                total, aux = absorb(total, aux, values, marks)
                row, ahead = row + 1, ahead + clamp(left, 0, lanes)
            ended = (row < bottom) | (row == end)
            if completes & ended:
                result = total / (row - begin) if mean else total
                write(output + column, positions + column, left, result, aux)
            else:
                store(totals + column, left, total)
                if has_aux:
                    store(auxes + column, left, aux)
            if tiled and left > lanes:
                column += lanes
            elif tiled and not ended:
                top, column = row, 0
            else:
                return row, row - begin

    return reduce_run


def blocked_run(variant: Variant, boundaries: Boundaries) -> ReduceRun:
    """Reduce rows that may lie anywhere in the data, one block of rows at a time.

    The end of a block is found first, so that the loop over its rows does little but load them.
    That loop runs once for each vector of columns.
    """
    op, fused, accumulator, position, (lanes, _, tiled) = variant
    mean, (identity, absorb, _) = op == "mean", reducer(op, accumulator)
    has_aux, initial_aux, write = partials(op, accumulator, position)
    is_valid, load_row, prefetch_row, lead = loader(fused, lanes)
    permuted, subtotals, run_end = fused.permuted, has_subtotals(variant), boundaries.run_end
    start, reloads = np.float32(0) if subtotals else identity, not subtotals
    cached_elements = MAX_CACHED_BYTES // fused.value.size

    @inline
    def reduce_run(inputs: Inputs, run: Run, to: Target, width: int, completes: bool) -> Any:
        (segment, begin, end), (output, positions, totals, auxes) = run, to
        top, stats_row = begin, maximum(segment, 0)  # The total of skipped rows is never used.
        uncached, count = permuted | (inputs.data_rows * width > cached_elements), 0
        while True:
            bottom = run_end(inputs.ids, segment, top, end, BLOCK_ROWS)
            ended, resumed = bottom < top + BLOCK_ROWS, top > begin
            ahead, column = select(bottom + lead <= end, lead, 0), 0
            count += bottom - top
            while True:
                left, at = width - column, top
                total = splat(start, lanes)
                aux = splat(initial_aux(inputs.order[begin] if permuted else begin), lanes)
                if reloads:  # noqa: SIM102 (Numba prunes only a branch on a lone constant)
                    if resumed:
                        total = load(totals + column, left, lanes)
                        if has_aux:
                            aux = load(auxes + column, left, lanes)
                while at < bottom:
                    if uncached:
                        prefetch_row(inputs, at + ahead, end, column, width)
                    row = np.int64(inputs.order[at]) if permuted else at
                    if is_valid(inputs, row):
                        values, marks = load_row(inputs, row, stats_row, column, width)
                        total, aux = absorb(total, aux, values, marks)
                    elif mean:
                        keep_branch()
                        count -= column == 0
                    at += 1
                if completes & ended & (not (resumed | mean)):
                    write(output + column, positions + column, left, total, aux)
                else:
                    so_far = total
                    if subtotals:
                        so_far = load(totals + column, left * resumed, lanes) + total
                    if completes & ended:
                        result = so_far / count if mean else so_far
                        write(output + column, positions + column, left, result, aux)
                    else:
                        store(totals + column, left, so_far)
                        if has_aux:
                            store(auxes + column, left, aux)
                column += lanes
                if not (tiled and column < width):
                    break
            if ended:
                return bottom, count
            top = bottom

    return reduce_run


def scalar_run(variant: Variant, boundaries: Boundaries, lanes: int = LONG_LANES) -> ReduceRun:
    """Reduce rows of one element, a vector of rows at a time.

    A tree reduces the lanes, so no addition waits for the one before it, and no branch depends on
    the length of a short run.
    """
    op, fused, accumulator, position, _ = variant
    has_positions, mean, marked = position is not None, op == "mean", op in MARKED
    extremum, marked_mean = MARKED.get(op, op) in ("max", "min"), op == "marked_mean"
    skips, is_present = fused.skipping is not None, presence_test(fused)
    initial_aux = partials(op, accumulator, position).initial_aux
    (identity, absorb, _), lead = reducer(op, accumulator), PREFETCH_BYTES // fused.value.size
    as_position, run_end = np.int32 if position is INT32 else np.int64, boundaries.run_end
    # The error of summing one vector in float32 is negligible beside that of a 16-bit result.
    subtotal = fused.working if fused.value.size == 2 and fused.working else accumulator
    as_totals, as_ints = converter(subtotal), converter(INT32)
    padding = reducer(op, fused.value).identity
    best = lane_max if MARKED.get(op, op) == "max" else lane_min

    @inline
    def best_lane(values: Any) -> Any:
        """Return the first lane with a NaN, or else with the best value."""
        nans = ballot(values != values)
        return trailing_zeros(select(nans != 0, nans, ballot(values == best(values))))

    @inline
    def reduce_run(inputs: Inputs, run: Run, to: Target, width: int, completes: bool) -> Any:
        (segment, begin, end), (output, positions, totals, auxes) = run, to
        total, aux, top = splat(identity, 1), splat(initial_aux(begin), 1), begin
        while True:
            bottom = run_end(inputs.ids, segment, top, end, lanes)
            prefetch(inputs.data + (top + lead), lanes)
            inside = as_ints(lane_ids(lanes)) < bottom - top
            values = load(inputs.data + top, end - top, lanes)
            if skips:
                inside = inside & is_present(values)
            values = select(inside, values, splat(padding, lanes))
            if not extremum:
                total = total + lane_sum(as_totals(values))
                if marked:
                    aux = aux + bit_count(ballot(inside))
            elif not skips:
                row = minimum(top + best_lane(values), bottom - 1)  # The last vector may be empty.
                total, aux = absorb(total, aux, as_totals(load(inputs.data + row, 1, 1)), row)
            elif ballot(inside):
                row = top + trailing_zeros(ballot(inside & (values == best(values))))
                value, mark = as_totals(load(inputs.data + row, 1, 1)), splat(as_position(row), 1)
                total, aux = absorb(total, aux, value, mark)
            if bottom < top + lanes:
                break
            top = bottom
        if completes:
            store(
                output,
                1,
                total / (bottom - begin) if mean else total / aux if marked_mean else total,
            )
        else:
            store(totals, 1, total)
        if has_positions:
            store(positions if completes else auxes, 1, aux)
        return bottom, bottom - begin

    return reduce_run


def scanned_runs(variant: Variant) -> ReduceRuns:
    """Reduce short runs by a segmented scan, with the same bits as `contiguous_run`.

    Every running total is stored, and the last of each segment stays. No branch depends on where a
    segment ends. A row must fit in one vector.
    """
    op, fused, accumulator, position, (lanes, _, _) = variant
    mean, (identity, absorb, _) = op == "mean", reducer(op, accumulator)
    _, initial_aux, write = partials(op, accumulator, position)
    (is_valid, load_row, _, _), permuted = loader(fused, lanes), fused.permuted

    @inline
    def reduce_runs(inputs: Inputs, chunk: Chunk, outputs: Outputs, width: int) -> int:
        (begin, end, _, last_segment), (output, positions) = chunk, outputs
        at, count, previous = begin, 0, np.int64(-1)
        total, aux = splat(identity, lanes), splat(initial_aux(begin), lanes)
        while at < end and in_range(inputs.ids[at], 0, last_segment):
            segment, row = np.int64(inputs.ids[at]), np.int64(inputs.order[at]) if permuted else at
            at += 1
            if is_valid(inputs, row):
                starts = segment != previous
                total, aux = select(starts, identity, total), select(starts, initial_aux(row), aux)
                values, marks = load_row(inputs, row, segment, 0, width)
                total, aux = absorb(total, aux, values, marks)
                count, previous = select(starts, 1, count + 1), segment
                to = segment * width
                write(output + to, positions + to, width, total / count if mean else total, aux)
        return at

    return reduce_runs


def short_scalar_runs(variant: Variant, boundaries: Boundaries) -> ReduceRuns:
    """Reduce short runs of one-element rows that have offsets, and so no ids to scan."""
    reduce_run, before_end = scalar_run(variant, boundaries, SHORT_LANES), boundaries.before_end

    @inline
    def reduce_runs(inputs: Inputs, chunk: Chunk, outputs: Outputs, width: int) -> int:
        begin, end, first_segment, last_segment = chunk
        for segment in range(first_segment + 1, last_segment):
            if before_end(inputs.ids, segment, begin, end):
                output, positions = outputs.output + segment, outputs.positions + segment
                to = output, positions, output, positions
                begin, _ = reduce_run(inputs, (segment, begin, end), to, 1, True)
        return begin

    return reduce_runs
