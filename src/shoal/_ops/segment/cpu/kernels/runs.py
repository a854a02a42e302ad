"""The inner loops of the sorted CPU reduction. A run is the rows of one segment in one chunk.

A builder returns `reduce_run(inputs, run, to, width, completes)`. It reduces the rows of `run`,
and returns how many of them count. It writes the output if the run `completes` its segment, and the
carry otherwise. The run must have a first row, which must not be skipped.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._core.dtypes import FLOAT32
from shoal._ops.segment.cpu.arguments import Inputs, Sizes, Variant
from shoal._ops.segment.cpu.kernels.accumulators import partials
from shoal._ops.segment.cpu.kernels.loader import loader
from shoal._runtime.cpu.lib.compiler import inline
from shoal._runtime.cpu.lib.integers import clamp, keep_branch, minimum, select
from shoal._runtime.cpu.lib.lanes import lane_ids, load, splat, store
from shoal._runtime.cpu.lib.memory import prefetch
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.reducer import reducer
from shoal._runtime.cpu.tuning import MAX_FLOAT32_TERMS, MAX_PREFETCH_ROWS

# Its segment, its rows [begin, end), the mean length of nearby runs, and the problem's sizes.
Run = tuple[int, int, int, int, Sizes]
Target = tuple[Pointer, Pointer, Pointer, Pointer]  # one row of output, positions, totals and aux
ReduceRun = Callable[[Inputs, Run, Target, int, bool], int]

# A larger tile stores and reloads its totals less often, but takes more cache.
TILE_BYTES = 8192
MIN_TILE_ROWS = 4
# The prefetch distance without tiles. A longer one hides more latency, and takes more cache.
LEAD_BYTES = 1536
# Widening a cached row to float64 takes longer than loading it. From this width on, a sum adds each
# block of rows in float32. So does a mean of rows that have 16 bits, or are gathered.
MIN_SUBTOTAL_LANES = 16
# Gathered rows are read from the cache more often, so they repay that sooner.
MIN_GATHERED_SUBTOTAL_LANES = 8
# Data up to this size stays in the L2 cache, where prefetching only costs time.
MAX_CACHED_BYTES = 1 << 18


def has_subtotals(variant: Variant) -> bool:
    """Return whether each block of rows is summed in float32 first."""
    op, fused, _, _, layout = variant
    gathered = fused.row_index is not None
    cheap_loads = gathered or fused.value.size == 2
    adds = fused.working is FLOAT32 and (op == "sum" or (op == "mean" and cheap_loads))
    min_lanes = MIN_GATHERED_SUBTOTAL_LANES if gathered else MIN_SUBTOTAL_LANES
    return adds and layout.lanes >= min_lanes


def _span_absorber(variant: Variant) -> Callable[..., tuple[Any, Any]]:
    """Return the reducer's `absorb`, without the arithmetic on the lanes beyond a span."""
    absorb = reducer(variant.op, variant.accumulator).absorb
    span, lanes = variant.fused.span, variant.layout.lanes

    @inline
    def absorb_span(total: Any, aux: Any, values: Any, marks: Any) -> tuple[Any, Any]:
        updated, aux = absorb(total, aux, values, marks)
        return select(lane_ids(lanes) < span, updated, total), aux

    return absorb_span if 0 < span < lanes else absorb


def contiguous_run(variant: Variant) -> ReduceRun:
    """Reduce consecutive rows in registers, in row order.

    Rows wider than a vector are tiled. A tile is reduced one vector of columns at a time while the
    next is prefetched, and the carry holds the totals between tiles.
    """
    op, fused, accumulator, position, (lanes, _, tiled) = variant
    mean, identity = op == "mean", reducer(op, accumulator).identity
    span, absorb = fused.span or lanes, _span_absorber(variant)
    has_aux, initial_aux, write = partials(op, accumulator, position)
    tile_elements, lead = TILE_BYTES // fused.value.size, LEAD_BYTES // fused.value.size
    load_row = loader(fused, lanes).load_row

    @inline
    def reduce_run(inputs: Inputs, run: Run, to: Target, width: int, completes: bool) -> Any:
        (segment, begin, end, _, _), (output, positions, totals, auxes) = run, to
        tile_rows = clamp(tile_elements // width, MIN_TILE_ROWS, tile_elements)
        top, column, ahead = begin, 0, inputs.data + (begin + tile_rows) * width
        while True:
            left, row = minimum(width - column, span), top
            bottom = clamp(top + tile_rows, 0, end) if tiled else end
            total, aux = splat(identity, lanes), splat(initial_aux(begin), lanes)
            if tiled and top > begin:
                total = load(totals + column, left, lanes)
                if has_aux:
                    aux = load(auxes + column, left, lanes)
            while row < bottom:
                prefetch(ahead if tiled else inputs.data + (row * width + lead), span)
                values, marks = load_row(inputs, row, segment, column, width)
                total, aux = absorb(total, aux, values, marks)
                row, ahead = row + 1, ahead + left
            ended = row == end
            if completes & ended:
                result = total / (row - begin) if mean else total
                write(output + column, positions + column, left, result, aux)
            else:
                store(totals + column, left, total)
                if has_aux:
                    store(auxes + column, left, aux)
            if tiled and column + span < width:
                column += span
            elif tiled and not ended:
                top, column = row, 0
            else:
                return end - begin

    return reduce_run


def blocked_run(variant: Variant) -> ReduceRun:
    """Reduce rows that may lie anywhere in the data, one block of rows at a time.

    The loop over the rows of a block runs once for each vector of columns.
    """
    op, fused, accumulator, position, (lanes, _, tiled) = variant
    mean, identity = op == "mean", reducer(op, accumulator).identity
    has_aux, initial_aux, write = partials(op, accumulator, position)
    is_valid, load_row, _, prefetch_vector, lead = loader(fused, lanes)
    span, absorb = fused.span or lanes, _span_absorber(variant)
    # Beside a wide row, a prefetch costs less than a branch around it.
    always_prefetches = fused.permuted or lanes >= MIN_SUBTOTAL_LANES
    lead = lead if tiled else MAX_PREFETCH_ROWS
    permuted, subtotals, spanned = fused.permuted, has_subtotals(variant), fused.span > 0
    start, reloads = np.float32(0) if subtotals else identity, not subtotals
    cached_elements, has_blocks = MAX_CACHED_BYTES // fused.value.size, subtotals or tiled

    @inline
    def reduce_run(inputs: Inputs, run: Run, to: Target, width: int, completes: bool) -> Any:
        (segment, begin, end, _, sizes), (output, positions, totals, auxes) = run, to
        num_rows, may_spill = sizes.num_rows, segment + 1 < sizes.num_segments if spanned else True
        uncached = always_prefetches | (inputs.data_rows * width > cached_elements)
        top, count = begin, end - begin
        while True:
            bottom = minimum(top + MAX_FLOAT32_TERMS, end) if has_blocks else end
            ended, resumed = bottom == end, top > begin
            ahead, column = select(bottom + lead <= num_rows, lead, 0), 0
            while True:
                left, at = minimum(width - column, span), top
                total = splat(start, lanes)
                aux = splat(initial_aux(inputs.order[begin] if permuted else begin), lanes)
                if reloads and resumed:
                    total = load(totals + column, left, lanes)
                    if has_aux:
                        aux = load(auxes + column, left, lanes)
                while at < bottom:
                    if uncached:
                        prefetch_vector(inputs, at + ahead, num_rows, column, width)
                    row = np.int64(inputs.order[at]) if permuted else at
                    if is_valid(inputs, row):
                        values, marks = load_row(inputs, row, segment, column, width)
                        total, aux = absorb(total, aux, values, marks)
                    elif mean:
                        keep_branch()
                        count -= column == 0
                    at += 1
                if completes & ended & may_spill & (not (resumed | mean)):
                    # A whole span may spill into the next segment, which is written later.
                    size = span if spanned else left
                    write(output + column, positions + column, size, total, aux)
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
                column += span
                if not (tiled and column < width):
                    break
            if ended:
                return count
            top = bottom

    return reduce_run
