"""CPU kernels that reduce unsorted segments into accumulators in memory.

If rows are narrow and the output is small, the rows are split into parts with privatized
accumulators, which are then merged in order. Otherwise each thread takes a range of segments, and
picks out their rows. Either way the order of the additions depends only on the shape, so the result
does not depend on the number of threads.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._core.dtypes import FLOAT32, FLOAT64, INT64, UINT8, DType
from shoal._ops.segment.cpu.arguments import PART_GAP, Inputs, Outputs, Sizes, Variant
from shoal._ops.segment.cpu.kernels.accumulators import (
    Accumulators,
    flush_steps,
    partials,
    stored_combiner,
    update_steps,
)
from shoal._ops.segment.cpu.kernels.loader import loader
from shoal._runtime.cpu.lib.compiler import Source, inline, kernel, no_unroll
from shoal._runtime.cpu.lib.gathers import compress_in_range
from shoal._runtime.cpu.lib.integers import clamp, in_range, minimum, select
from shoal._runtime.cpu.lib.lanes import ballot, load, splat, store
from shoal._runtime.cpu.lib.memory import as_bits, fill_range, prefetch, stack_array
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.reducer import reducer
from shoal._runtime.cpu.tuning import BATCH_ROWS, LANES, MAX_PREFETCH_ROWS, PREFETCH_BYTES

# Rows up to this width share cache lines, so the hardware prefetcher is enough.
MAX_STREAMED_LANES = 4
# A taller stack loads and stores its accumulators less often, but reads more streams at once.
STACK_ROWS = 4
STACK_LEAD_BYTES = 1024  # the prefetch distance within each of its rows
# A thread with at most this many segments counts on its stack, away from the others' cache lines.
MAX_OWN_COUNTS = 1024


def reduce_by_segment(variant: Variant, count: DType | None, accumulate: bool) -> Source:
    """Reduce the segments [first, last).

    A thread reads every id, and compresses its own rows into a list, one batch at a time. That
    needs no branch, and tells it which rows to prefetch.
    """
    op, fused, accumulator, position, (lanes, exact, tiled) = variant
    mean, lazy_count = op == "mean", op in ("max", "min") and not tiled
    flushes = op in ("sum", "mean") and accumulator is FLOAT32
    eager_count = count is not None and not (lazy_count or flushes)
    has_positions = position is not None and op != "prod"
    clear, add = update_steps(variant, count is not None, accumulate)
    count_and_flush, add_flushed = flush_steps(mean, lanes)
    not_identity, watch, mark_nonempty = _lazy_count(variant)
    new_batch, lead_elements = stack_array(INT64, BATCH_ROWS), PREFETCH_BYTES // fused.value.size
    is_valid, load_row, prefetch_row, *_ = loader(fused, lanes)
    counts_rows, new_counts = eager_count or flushes, stack_array(count or UINT8, MAX_OWN_COUNTS)
    prefetches_rows = lanes > MAX_STREAMED_LANES or fused.is_indirect
    # A plain row of several vectors is prefetched whole, without a clamp for each vector.
    streams = tiled and not (fused.is_indirect or fused.weighting)

    @no_unroll
    @kernel(**fused.pointers, **_pointers(accumulator, position, count))
    def reduce(first: int, last: int, inputs: Inputs, shared: Accumulators, sizes: Sizes) -> None:
        ids, totals, aux = inputs.ids, shared.totals, shared.aux
        private = counts_rows & (last - first <= MAX_OWN_COUNTS)
        counts = new_counts() + -first if private else shared.counts
        acc = Accumulators(totals, aux, counts, shared.wide, shared.num_wide)
        num_rows, width = sizes.num_rows, lanes if exact else sizes.width
        clear(acc, first, last, num_rows, width)
        seen, batch = splat(not_identity, lanes), new_batch()
        lead = clamp(lead_elements // width, 1, MAX_PREFETCH_ROWS)
        for begin in range(0, num_rows, BATCH_ROWS):
            end = minimum(begin + BATCH_ROWS, num_rows)
            size = compress_in_range(batch, ids, begin, end, first, last)
            for item in range(size):
                row, ahead = batch[item], batch[minimum(item + lead, size - 1)]
                segment, later = np.int64(ids[row]), np.int64(ids[ahead])
                if not is_valid(inputs, row):
                    continue
                if streams:
                    prefetch(inputs.data + (ahead * width + width - 1), 1)
                if not exact:
                    prefetch(totals + (later * width + width - 1), 1)
                column = 0
                while True:
                    at, left = segment * width + column, width - column
                    if streams:
                        prefetch(inputs.data + (ahead * width + column), lanes)
                    elif prefetches_rows:
                        prefetch_row(inputs, ahead, num_rows, column, width)
                    prefetch(totals + (later * width + column), lanes)
                    if has_positions:
                        prefetch(aux + (later * width + column), lanes)
                    values, marks = load_row(inputs, row, segment, column, width)
                    if lazy_count:
                        seen = watch(seen, values)
                    add(totals + at, aux + at, left, values, marks)
                    column += lanes
                    if not (tiled and column < width):
                        break
                if eager_count:
                    prefetch(counts + later, 1)
                    counts[segment] = counts[segment] + 1 if mean else 1
                if flushes:
                    prefetch(counts + later, 1)
                    count_and_flush(acc, segment, width)
        if flushes:
            add_flushed(acc, first, last, width)
        for own in range(first, last if private else first):
            shared.counts[own] = counts[own]
        if lazy_count:
            mark_nonempty(seen, inputs, acc, (first, last, 0, num_rows), width)

    return reduce


def reduce_stacks(variant: Variant) -> Source:
    """Do the job of `reduce_by_segment` for a marked reduction of very wide rows.

    Its totals and marks outgrow the L1 cache. So a stack of consecutive rows of one segment, as
    the days of a month are, is added in registers, one vector of columns at a time.
    """
    op, fused, accumulator, position, (lanes, _, _) = variant
    clear, absorb = update_steps(variant, False, False)[0], reducer(op, accumulator).absorb
    is_valid, load_row, *_ = loader(fused, lanes)
    lead = STACK_LEAD_BYTES // fused.value.size

    @no_unroll
    @kernel(**fused.pointers, **_pointers(accumulator, position, None))
    def reduce(first: int, last: int, inputs: Inputs, acc: Accumulators, sizes: Sizes) -> None:
        ids, num_rows, width, top = inputs.ids, sizes.num_rows, sizes.width, 0
        clear(acc, first, last, num_rows, width)
        while top < num_rows:
            segment, bottom = np.int64(ids[top]), top + 1
            if in_range(segment, first, last) & is_valid(inputs, top):
                limit = minimum(top + STACK_ROWS, num_rows)
                while bottom < limit and ids[bottom] == ids[top] and is_valid(inputs, bottom):
                    bottom += 1
                totals, auxes = acc.totals + segment * width, acc.aux + segment * width
                for column in range(0, width, lanes):
                    left = width - column
                    total, aux = (
                        load(totals + column, left, lanes),
                        load(auxes + column, left, lanes),
                    )
                    for row in range(top, bottom):
                        prefetch(inputs.data + (row * width + column + lead), lanes)
                        values, marks = load_row(inputs, row, segment, column, width)
                        total, aux = absorb(total, aux, values, marks)
                    store(totals + column, left, total)
                    store(auxes + column, left, aux)
            top = bottom

    return reduce


def reduce_parts(variant: Variant, count: DType | None) -> Source:
    """Reduce the parts [first, last), each into its own accumulators. A row fits in one vector."""
    op, fused, accumulator, position, (lanes, exact, _) = variant
    mean, lazy_count = op == "mean", op in ("max", "min")
    flushes = op in ("sum", "mean") and accumulator is FLOAT32
    eager_count = count is not None and not (lazy_count or flushes)
    clear, add = update_steps(variant, count is not None, False)
    count_and_flush, add_flushed = flush_steps(mean, lanes)
    not_identity, watch, mark_nonempty = _lazy_count(variant)
    is_valid, load_row, *_ = loader(fused, lanes)

    @kernel(**fused.pointers, **_pointers(accumulator, position, count))
    def reduce(first: int, last: int, inputs: Inputs, acc: Accumulators, sizes: Sizes) -> None:
        num_rows, num_segments, width, _, _, part_rows = sizes
        width = lanes if exact else width
        for part in range(first, last):
            base, begin = part * (num_segments + PART_GAP), part * part_rows
            end = clamp(begin + part_rows, 0, num_rows)
            totals, counts = acc.totals + base * width, acc.counts + base
            aux = acc.aux + (base if flushes else base * width)
            private = Accumulators(totals, aux, counts, acc.wide, acc.num_wide)
            clear(private, 0, num_segments, num_rows, width)
            seen, row = splat(not_identity, lanes), begin
            while row < end:
                segment = np.int64(inputs.ids[row])
                if in_range(segment, 0, num_segments) & is_valid(inputs, row):
                    at = segment * width
                    values, marks = load_row(inputs, row, segment, 0, width)
                    if lazy_count:
                        seen = watch(seen, values)
                    add(totals + at, aux + at, width, values, marks)
                    if eager_count:
                        counts[segment] = counts[segment] + 1 if mean else 1
                    if flushes:
                        count_and_flush(private, segment, width)
                row += 1
            if flushes:
                add_flushed(private, 0, num_segments, width)
            if lazy_count:
                mark_nonempty(seen, inputs, private, (0, num_segments, begin, end), width)

    return reduce


def merge_parts(
    op: str, result: DType, accumulator: DType, position: DType | None, count: DType | None
) -> Source:
    """Merge the segments [first, last) of all parts, in order. Counts are added into part 0."""
    (has_aux, _, write), counted = partials(op, accumulator, position), count is not None
    combine = stored_combiner(op, accumulator)

    @kernel(output=result, positions=position or INT64, **_pointers(accumulator, position, count))
    def merge(first: int, last: int, outputs: Outputs, acc: Accumulators, sizes: Sizes) -> None:
        width, parts, stride = sizes.width, sizes.num_chunks, sizes.num_segments + PART_GAP
        for start in range(first * width, last * width, LANES):
            left = last * width - start
            total = load(acc.totals + start, left, LANES)
            aux = load(acc.aux + start, left, LANES) if has_aux else splat(0, LANES)
            for part in range(1, parts):
                at = part * stride * width + start
                later_aux = load(acc.aux + at, left, LANES) if has_aux else 0
                total, aux = combine(total, aux, load(acc.totals + at, left, LANES), later_aux)
            write(outputs.output + start, outputs.positions + start, left, total, aux)
        if counted:
            for part in range(1, parts):
                for segment in range(first, last):
                    acc.counts[segment] += acc.counts[part * stride + segment]

    return merge


def finish_segments(op: str, result: DType, accumulator: DType, count: DType, lanes: int) -> Source:
    """Write `fill` to the empty segments in [first, last), and divide the sums of a mean."""
    mean = op == "mean"

    @kernel(output=result, **_pointers(accumulator, None, count))
    def finish(first: int, last: int, output: Pointer, acc: Accumulators, sizes: Sizes) -> None:
        for segment in range(first, last):
            begin, end = segment * sizes.width, (segment + 1) * sizes.width
            if not acc.counts[segment]:
                fill_range(as_bits(output), begin, end, sizes.fill)
            elif mean:
                for at in range(begin, end, lanes):
                    total = load(acc.totals + at, end - at, lanes)
                    store(output + at, end - at, total / acc.counts[segment])

    return finish


def _pointers(accumulator: DType, position: DType | None, count: DType | None) -> dict[str, DType]:
    dtypes = accumulator, position or INT64, count or UINT8, FLOAT64, INT64
    return dict(zip(Accumulators._fields, dtypes, strict=True))


def _lazy_count(variant: Variant) -> tuple[Any, Callable[..., Any], Callable[..., None]]:
    """Return the steps that find an extremum's empty segments without a store per row.

    An accumulator still holds the identity only if its segment is empty or contains that very
    value. So `watch` records whether the identity was seen, starting from the returned value that
    differs from it. Only then does `mark_nonempty` read the ids again.
    """
    op, fused, accumulator, _, _ = variant
    identity, is_valid = reducer(op, accumulator).identity, loader(fused, 1).is_valid
    not_identity = reducer("max" if op == "min" else "min", fused.working or accumulator).identity

    @inline
    def watch(seen: Any, values: Any) -> Any:
        return select(values == identity, values, seen)

    @inline
    def mark_nonempty(
        seen: Any, inputs: Inputs, acc: Accumulators, bounds: Any, width: int
    ) -> None:
        first, last, begin, end = bounds  # the segments [first, last) and the rows [begin, end)
        for segment in range(first, last):
            acc.counts[segment] = acc.totals[segment * width] != identity
        for row in range(begin, end if ballot(seen == identity) & 1 else begin):
            if in_range(inputs.ids[row], first, last) & is_valid(inputs, row):
                acc.counts[np.int64(inputs.ids[row])] = 1

    return not_identity, watch, mark_nonempty
