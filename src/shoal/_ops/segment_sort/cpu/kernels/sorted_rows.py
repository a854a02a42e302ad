"""CPU kernels that write the outputs of a sort or a top-k, given a batch of sorted slices."""

from shoal._core.dtypes import INT64, DType
from shoal._ops.segment_sort.cpu.kernels.batches import row_at, skipped_position, start_of
from shoal._ops.segment_sort.cpu.records import Batch, Layout, Outputs, Sorters
from shoal._ops.segment_sort.cpu.tuning import BLOCK_RANKS
from shoal._runtime.cpu.lib.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import maximum, minimum
from shoal._runtime.cpu.lib.lanes import load, store
from shoal._runtime.cpu.lib.memory import address_of, fill_range
from shoal._runtime.cpu.tuning import LANES


def write_sorted(bits: DType, counter: DType, index: DType) -> Source:
    """Write the blocks [begin, end) of the batch's positions. `result` may be null."""

    @no_unroll
    @kernel(order=counter, values=bits, pairs=INT64, result=bits, indices=index)
    def run(
        begin: int, end: int, layout: Layout, batch: Batch, sorters: Sorters, outputs: Outputs
    ) -> None:
        low, high = begin * BLOCK_RANKS, minimum(end * BLOCK_RANKS, batch.rows)
        columns, start, has_values = layout.columns, batch.start, address_of(outputs.result) != 0
        result, indices = outputs.result + start * columns, outputs.indices + start * columns
        if (columns == 1) & (address_of(layout.order) == 0):
            for at in range(low, high, LANES):
                store(indices + at, high - at, load(batch.pairs + at, high - at, LANES) + start)
                if has_values & (address_of(result) != address_of(batch.values)):
                    store(result + at, high - at, load(batch.values + at, high - at, LANES))
            return
        for at in range(low, high):
            for column in range(batch.width):
                source, target = column * batch.span + at, at * columns + batch.column + column
                indices[target] = row_at(layout, start + batch.pairs[source])
                if has_values:
                    result[target] = batch.values[source]

    return run


def copy_skipped(bits: DType, counter: DType, index: DType) -> Source:
    """Write the skipped rows [begin, end), unsorted."""

    @no_unroll
    @kernel(data=bits, order=counter, result=bits, indices=index)
    def run(begin: int, end: int, layout: Layout, outputs: Outputs, start: int, kept: int) -> None:
        columns = layout.columns
        for at in range(begin, end):
            position = skipped_position(at, start, kept)
            row, target = row_at(layout, position), position * columns
            for column in range(columns):
                outputs.indices[target + column] = row
                if address_of(outputs.result):
                    outputs.result[target + column] = layout.data[row * columns + column]

    return run


def write_first(bits: DType, counter: DType, index: DType) -> Source:
    """Write the blocks [begin, end) of the `k` places of each slice."""

    @no_unroll
    @kernel(offsets=INT64, order=counter, values=bits, pairs=INT64, result=bits, indices=index)
    def run(
        begin: int, end: int, layout: Layout, batch: Batch, sorters: Sorters, outputs: Outputs
    ) -> None:
        result, indices, k = outputs.result, outputs.indices, outputs.places
        low, high = begin * BLOCK_RANKS, minimum(end * BLOCK_RANKS, k)
        columns, stop = layout.columns, 0
        # Where the places of a batch are contiguous, filling them all first saves a loop for each.
        is_contiguous = batch.width == columns
        if is_contiguous:
            first, last = (batch.first * k + low) * columns, ((batch.last - 1) * k + high) * columns
            fill_range(result, first, last, outputs.fill)
            fill_range(indices, first, last, layout.num_rows)
        for segment in range(batch.first, batch.last):
            start, stop = stop, start_of(layout, segment + 1) - batch.start
            filled, origin = minimum(stop - start, high), segment * k * columns + batch.column
            for rank in range(low, filled):
                for column in range(batch.width):
                    source = column * batch.span + start + rank
                    at = origin + rank * columns + column
                    result[at] = batch.values[source]
                    indices[at] = row_at(layout, batch.start + batch.pairs[source])
            if not is_contiguous:
                for rank in range(maximum(low, filled), high):
                    for column in range(batch.width):
                        at = origin + rank * columns + column
                        result[at], indices[at] = outputs.fill, layout.num_rows

    return run
