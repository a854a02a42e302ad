"""The inner loops of the sorted CPU reduction. A run is the rows of one segment in one chunk.

Four builders return `reduce_run(inputs, run, to, width, completes)`. It reduces the rows of `run`,
and returns how many of them count. It writes the output if the run `completes` its segment, and the
carry otherwise. The run must have a first row, which must not be skipped.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._core.dtypes import FLOAT32, INT32
from shoal._ops.segment.cpu.arguments import Inputs, Outputs, Variant
from shoal._ops.segment.cpu.kernels.accumulators import partials
from shoal._ops.segment.cpu.kernels.loader import loader, presence_test
from shoal._runtime.cpu.elements import MARKED
from shoal._runtime.cpu.lib.compiler import inline
from shoal._runtime.cpu.lib.gathers import shuffler
from shoal._runtime.cpu.lib.integers import (
    bit_count,
    clamp,
    keep_branch,
    maximum,
    minimum,
    select,
    trailing_zeros,
)
from shoal._runtime.cpu.lib.lanes import (
    any_true,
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
from shoal._runtime.cpu.tuning import MAX_FLOAT32_TERMS, MAX_PREFETCH_ROWS, PREFETCH_BYTES

# Its segment, its rows [begin, end), the number of all rows, and the mean length of nearby runs.
Run = tuple[int, int, int, int, int]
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
# Data up to this size stays in the L2 cache, where prefetching only costs time.
MAX_CACHED_BYTES = 1 << 18
# For rows of one element. More lanes finish more runs in one step, and waste more on a short run.
LONG_LANES, SHORT_LANES = 32, 8
# After this many rows, few vectors improve an extremum, so it pays to test that first.
MIN_FILTERED_ROWS = 256
# A sum of rows up to this width puts several in one vector.
MAX_PACKED_WIDTH = 4
# The most rows for which a short run is padded to the length of its neighbours.
MAX_PADDED_ROWS = 48


def has_subtotals(variant: Variant) -> bool:
    """Return whether each block of rows is summed in float32 first."""
    op, fused, _, _, layout = variant
    cheap_loads = fused.row_index is not None or fused.value.size == 2
    adds = fused.working is FLOAT32 and (op == "sum" or (op == "mean" and cheap_loads))
    return adds and layout.lanes >= MIN_SUBTOTAL_LANES


def has_scalar_rows(variant: Variant) -> bool:
    """Return whether `scalar_run` applies. A product must keep its factors in order."""
    return _is_plain(variant) and variant.layout.lanes == 1 and variant.op != "prod"


def has_packed_rows(variant: Variant) -> bool:
    """Return whether `packed_run` applies."""
    op, fused, _, _, layout = variant
    adds = op in ("sum", "mean") and not fused.skipping
    return _is_plain(variant) and adds and layout.lanes <= MAX_PACKED_WIDTH


def _is_plain(variant: Variant) -> bool:
    return not (variant.fused.is_indirect or variant.fused.weighting or variant.fused.transform)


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
    lead = lead if tiled else MAX_PREFETCH_ROWS
    permuted, subtotals = fused.permuted, has_subtotals(variant)
    start, reloads = np.float32(0) if subtotals else identity, not subtotals
    cached_elements, has_blocks = MAX_CACHED_BYTES // fused.value.size, subtotals or tiled

    @inline
    def reduce_run(inputs: Inputs, run: Run, to: Target, width: int, completes: bool) -> Any:
        (segment, begin, end, num_rows, _), (output, positions, totals, auxes) = run, to
        uncached = permuted | (inputs.data_rows * width > cached_elements)
        top, count = begin, end - begin
        while True:
            bottom = minimum(top + MAX_FLOAT32_TERMS, end) if has_blocks else end
            ended, resumed = bottom == end, top > begin
            ahead, column = select(bottom + lead <= num_rows, lead, 0), 0
            while True:
                left, at = minimum(width - column, span), top
                total = splat(start, lanes)
                aux = splat(initial_aux(inputs.order[begin] if permuted else begin), lanes)
                if reloads:  # noqa: SIM102 (Numba prunes only a branch on a lone constant)
                    if resumed:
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
                column += span
                if not (tiled and column < width):
                    break
            if ended:
                return count
            top = bottom

    return reduce_run


def packed_run(variant: Variant) -> ReduceRun:
    """Sum narrow rows, with several of them in each vector.

    A short run is padded with zeros to somewhat more than the mean length. Most runs then take the
    same number of steps, so that no branch is mispredicted.
    """
    op, fused, accumulator, _, (row_lanes, exact, _) = variant
    width, mean, rows = row_lanes - (not exact), op == "mean", 8 if row_lanes == 1 else 4
    # LLVM handles only powers of two well, so rows of 3 leave the last lanes unused.
    lanes, step, lead = rows * row_lanes, rows * width, PREFETCH_BYTES // fused.value.size
    columns = [min(column, width - 1) for column in range(row_lanes)]
    align = shuffler([row * width + column for row in range(rows) for column in columns])
    zero, fold, long_step = reducer(op, accumulator).identity, _folder(lanes, row_lanes), 4 * step
    as_working, as_totals = converter(fused.working or accumulator), converter(accumulator)

    @inline
    def terms(data: Pointer, count: int) -> Any:
        return as_totals(as_working(load(data, count, lanes)))

    @inline
    def reduce_run(inputs: Inputs, run: Run, to: Target, _: int, completes: bool) -> Any:
        (_, begin, end, num_rows, mean_rows), (output, _, totals, _) = run, to
        data, at, stop, sums = inputs.data, begin * width, end * width, splat(zero, lanes)
        while at + MAX_PADDED_ROWS * width < stop:
            prefetch(data + (at + lead), long_step)
            early = terms(data + at, lanes) + terms(data + (at + step), lanes)
            late = terms(data + (at + 2 * step), lanes) + terms(data + (at + 3 * step), lanes)
            sums, at = sums + (early + late), at + long_step
        padded = minimum(mean_rows + (mean_rows + 1) // 2, MAX_PADDED_ROWS) * width
        limit = maximum(stop, at + padded)
        while True:
            prefetch(data + (at + lead), 1)
            values, inside = terms(data + at, num_rows * width - at), lane_ids(lanes) < stop - at
            sums, at = sums + select(inside, values, splat(zero, lanes)), at + step
            if at >= limit:
                break
        total = fold(align(sums))
        if completes:
            store(output, width, total / (end - begin) if mean else total)
        else:
            store(totals, width, total)
        return end - begin

    return reduce_run


def _folder(lanes: int, kept: int) -> Callable[[Any], Any]:
    """Return the step that adds the halves of a vector of `lanes` until `kept` lanes are left."""
    low, high = shuffler(range(lanes // 2)), shuffler(range(lanes // 2, lanes))
    again = lanes > 2 * kept
    fold_rest: Any = _folder(lanes // 2, kept) if again else None

    @inline
    def fold(vector: Any) -> Any:
        if again:
            return fold_rest(low(vector) + high(vector))
        return low(vector) + high(vector)

    return fold


def scalar_run(variant: Variant, lanes: int = LONG_LANES) -> ReduceRun:
    """Reduce rows of one element, a vector of rows at a time.

    A tree reduces the lanes, so no addition waits for the one before it, and no branch depends on
    the length of a short run.
    """
    op, fused, accumulator, position, _ = variant
    has_positions, marked = position is not None, op in MARKED
    extremum, marked_mean = MARKED.get(op, op) in ("max", "min"), op == "marked_mean"
    skips, is_present = fused.skipping is not None, presence_test(fused)
    initial_aux = partials(op, accumulator, position).initial_aux
    (identity, absorb, _), lead = reducer(op, accumulator), PREFETCH_BYTES // fused.value.size
    as_position = np.int32 if position is INT32 else np.int64
    # The error of summing one vector in float32 is negligible beside that of a 16-bit result.
    subtotal = fused.working if fused.value.size == 2 and fused.working else accumulator
    as_totals, as_ints = converter(subtotal), converter(INT32)
    padding = reducer(op, fused.value).identity
    largest = MARKED.get(op, op) == "max"
    best, filters = lane_max if largest else lane_min, lanes == LONG_LANES and not skips

    @inline
    def best_lane(values: Any) -> Any:
        """Return the first lane with a NaN, or else with the best value."""
        nans = ballot(values != values)
        return trailing_zeros(select(nans != 0, nans, ballot(values == best(values))))

    @inline
    def skip_losers(data: Pointer, top: int, end: int, total: Any) -> int:
        """Return the first row of the next vector that may improve on `total`, or of the last."""
        while top + lanes < end:
            prefetch(data + (top + lead), lanes)
            values = load(data + top, lanes, lanes)
            if any_true((values > total if largest else values < total) | (values != values)):
                break
            top += lanes
        return top

    @inline
    def reduce_run(inputs: Inputs, run: Run, to: Target, width: int, completes: bool) -> Any:
        (_, begin, end, num_rows, _), (output, positions, totals, auxes) = run, to
        total, aux, top = splat(identity, 1), splat(initial_aux(begin), 1), begin
        while top < end:
            if filters:  # noqa: SIM102 (Numba prunes only a branch on a lone constant)
                if top >= begin + MIN_FILTERED_ROWS:
                    top = skip_losers(inputs.data, top, end, lane_sum(total))
            prefetch(inputs.data + (top + lead), lanes)
            inside = as_ints(lane_ids(lanes)) < minimum(end - top, lanes)
            values = load(inputs.data + top, num_rows - top, lanes)
            if skips:
                inside = inside & is_present(values)
            values = select(inside, values, splat(padding, lanes))
            if not extremum:
                total = total + lane_sum(as_totals(values))
                if marked:
                    aux = aux + bit_count(ballot(inside))
            elif not skips:
                row = top + best_lane(values)
                total, aux = absorb(total, aux, as_totals(load(inputs.data + row, 1, 1)), row)
            elif ballot(inside):
                row = top + trailing_zeros(ballot(inside & (values == best(values))))
                value, mark = as_totals(load(inputs.data + row, 1, 1)), splat(as_position(row), 1)
                total, aux = absorb(total, aux, value, mark)
            top += lanes
        if completes:
            store(output, 1, total / aux if marked_mean else total)
        else:
            store(totals, 1, total)
        if has_positions:
            store(positions if completes else auxes, 1, aux)
        return end - begin

    return reduce_run


def scanned_runs(variant: Variant) -> Callable[[Inputs, int, int, Outputs, int], None]:
    """Reduce short runs by a segmented scan, with the same bits as `contiguous_run`.

    Every running total is stored, and the last of each segment stays. No branch depends on where a
    segment ends. A row must fit in one vector. The rows [begin, end) must be whole segments.
    """
    op, fused, accumulator, position, (lanes, _, _) = variant
    mean, (identity, absorb, _) = op == "mean", reducer(op, accumulator)
    _, initial_aux, write = partials(op, accumulator, position)
    (is_valid, load_row, *_), permuted = loader(fused, lanes), fused.permuted
    # AVX2 selects a lone float without a branch only after it has compared floats of that type.
    # The square keeps LLVM from comparing the integers instead.
    by_floats = lanes == 1 and accumulator.is_float
    as_gap: Any = type(identity) if by_floats else np.int64

    @inline
    def reduce_runs(inputs: Inputs, begin: int, end: int, outputs: Outputs, width: int) -> None:
        (output, positions), count, previous = outputs, 0, np.int64(-1)
        total, aux = splat(identity, lanes), splat(initial_aux(begin), lanes)
        for at in range(begin, end):
            segment, row = np.int64(inputs.ids[at]), np.int64(inputs.order[at]) if permuted else at
            if is_valid(inputs, row):
                gap = as_gap(segment - previous)
                starts = gap * gap != as_gap(0) if by_floats else gap != 0
                total, aux = select(starts, identity, total), select(starts, initial_aux(row), aux)
                values, marks = load_row(inputs, row, segment, 0, width)
                total, aux = absorb(total, aux, values, marks)
                count, previous = select(starts, 1, count + 1), segment
                to = segment * width
                write(output + to, positions + to, width, total / count if mean else total, aux)

    return reduce_runs
