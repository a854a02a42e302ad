"""The inner loops of the sorted CPU reduction for narrow rows, as `runs.py` describes them.

A narrow row is so little work that a mispredicted branch at the end of each run would dominate.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._core.dtypes import INT32
from shoal._ops.segment.cpu.arguments import Inputs, Outputs, Variant
from shoal._ops.segment.cpu.kernels.accumulators import partials
from shoal._ops.segment.cpu.kernels.loader import loader, presence_test
from shoal._ops.segment.cpu.kernels.runs import ReduceRun, Run, Target
from shoal._runtime.cpu.elements import MARKED
from shoal._runtime.cpu.lib.compiler import inline
from shoal._runtime.cpu.lib.gathers import shuffler
from shoal._runtime.cpu.lib.integers import bit_count, maximum, minimum, select, trailing_zeros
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
from shoal._runtime.cpu.tuning import PREFETCH_BYTES

# For rows of one element. More lanes finish more runs in one step, and waste more on a short run.
LONG_LANES, SHORT_LANES = 32, 8
# After this many rows, few vectors improve an extremum, so it pays to test that first.
MIN_FILTERED_ROWS = 256
# A sum of rows up to this width puts several in one vector.
MAX_PACKED_WIDTH = 4
# The most rows for which a short run is padded to the length of its neighbours.
MAX_PADDED_ROWS = 48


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
        (_, begin, end, mean_rows, sizes), (output, _, totals, _) = run, to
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
            values, inside = (
                terms(data + at, sizes.num_rows * width - at),
                lane_ids(lanes) < stop - at,
            )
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
        (_, begin, end, _, sizes), (output, positions, totals, auxes) = run, to
        total, aux, top = splat(identity, 1), splat(initial_aux(begin), 1), begin
        while top < end:
            if filters and top >= begin + MIN_FILTERED_ROWS:
                top = skip_losers(inputs.data, top, end, lane_sum(total))
            prefetch(inputs.data + (top + lead), lanes)
            inside = as_ints(lane_ids(lanes)) < minimum(end - top, lanes)
            values = load(inputs.data + top, sizes.num_rows - top, lanes)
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
