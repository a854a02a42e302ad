"""CPU kernels that divide the short segments among threads, whatever their lengths.

Each row costs 1, and each segment a constant. The running cost is cut into equal chunks, and a
segment belongs to the chunk in which it starts, which a binary search finds. A batch is one chunk's
segments in a few columns. Threads take batches from an atomic counter, and pass each through three
stages while it is in their cache:

1. `gather_columns` copies the batch, so that each slice is contiguous.
2. `sorting.sort_slices` sorts each slice.
3. A kernel of the primitive's own writes the results.

The stages are called by address, so each is compiled only for the dtypes that it depends on.
"""

from shoal._core.dtypes import INT64, DType
from shoal._ops.segment_sort.cpu.records import (
    ALL_BLOCKS,
    Batch,
    Layout,
    Outputs,
    Schedule,
    Sorters,
    Stages,
)
from shoal._runtime.cpu.lib.compiler import Source, forceinline, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import clamp, maximum, minimum
from shoal._runtime.cpu.lib.memory import address_of, call, fetch_increment, prefetch
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.tuning import MAX_PREFETCH_ROWS

_WORD = INT64.size


@forceinline
def start_of(layout: Layout, segment: int) -> int:
    """Return the first position of a segment, or the end of the one before it."""
    position: int = clamp(layout.offsets[segment], 0, layout.num_rows)
    return position


@forceinline
def row_at(layout: Layout, position: int) -> int:
    row: int = layout.order[position] if address_of(layout.order) else position
    return row


@forceinline
def skipped_position(number: int, start: int, kept: int) -> int:
    """Return the position of a skipped row, if the segments hold `kept` positions from `start`."""
    return number + kept * (number >= start)


def find_long_segments() -> Source:
    """Append the number, start and length of each long segment in [begin, end) to `found`.

    `found` starts with their count. Return N + 1 less the length of the longest short segment, so
    that the least result of all threads stands for the greatest length.
    """

    @no_unroll
    @kernel(offsets=INT64, found=INT64)
    def run(begin: int, end: int, layout: Layout, max_short_rows: int, found: Pointer) -> int:
        longest, stop = 0, start_of(layout, begin)
        for segment in range(begin, end):
            start, stop = stop, start_of(layout, segment + 1)
            if stop - start > max_short_rows:
                entry = found + (1 + 3 * fetch_increment(found))
                entry[0], entry[1], entry[2] = segment, start, stop - start
            else:
                longest = maximum(longest, stop - start)
        return layout.num_rows + 1 - longest

    return run


@forceinline
def _first_segment(layout: Layout, cost: int, segment_cost: int, low: int, high: int) -> int:
    """Return the first segment in [low, high) that starts at or after `cost`, or else `high`."""
    while low < high:
        middle = (low + high) >> 1
        if start_of(layout, middle) + middle * segment_cost < cost:
            low = middle + 1
        else:
            high = middle
    return low


def run_batches() -> Source:
    """Process batches until none is left, in the scratch of the part `begin`."""

    @no_unroll
    @kernel(offsets=INT64, tickets=INT64)
    def run(
        begin: int,
        end: int,
        layout: Layout,
        sorters: Sorters,
        outputs: Outputs,
        schedule: Schedule,
        stages: Stages,
    ) -> None:
        tickets, chunks, chunk_cost, segment_cost, tile, max_short, scratch, span, size = schedule
        tiles, slots = (layout.columns + tile - 1) // tile, tile * span
        pairs = scratch + begin * slots * (_WORD + 2 * size)
        values, first = pairs + slots * _WORD, 0
        while True:
            ticket = fetch_increment(tickets)
            if ticket >= chunks * tiles:
                return
            cost, column = ticket // tiles * chunk_cost, ticket % tiles * tile
            first = _first_segment(layout, cost, segment_cost, first, layout.num_segments)
            limit = minimum(first + chunk_cost, layout.num_segments)
            last = _first_segment(layout, cost + chunk_cost, segment_cost, first, limit)
            # A long segment costs more than a chunk, so it can only be a chunk's last.
            if first < last and start_of(layout, last) - start_of(layout, last - 1) > max_short:
                last -= 1
            if first == last:
                continue
            start = start_of(layout, first)
            count, width = start_of(layout, last) - start, minimum(tile, layout.columns - column)
            x = values + slots * size if stages.gather else layout.data + start * size
            batch = x, values, pairs, span, first, last, start, count, column, width
            if stages.gather:
                call(stages.gather, (0, count, layout, batch))
            call(stages.sort, (layout, batch, sorters))
            call(stages.write, (0, ALL_BLOCKS, layout, batch, sorters, outputs))

    return run


def gather_columns(bits: DType, counter: DType) -> Source:
    """Copy the positions [begin, end) of a batch to its `x`."""

    @no_unroll
    @kernel(data=bits, order=counter, x=bits)
    def run(begin: int, end: int, layout: Layout, batch: Batch) -> None:
        data, columns = layout.data + batch.column, layout.columns
        for at in range(begin, end):
            later = minimum(batch.start + at + MAX_PREFETCH_ROWS, layout.num_rows - 1)
            prefetch(data + row_at(layout, later) * columns, 1)
            source = data + row_at(layout, batch.start + at) * columns
            for column in range(batch.width):
                batch.x[column * batch.span + at] = source[column]

    return run
