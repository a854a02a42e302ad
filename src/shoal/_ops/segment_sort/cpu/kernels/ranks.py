"""CPU kernels that turn sorted slices into ranks.

Equal values form a run in a sorted slice, and each method but "ordinal" gives one rank to a whole
run. A forward sweep carries the start of the run and the number of runs, and a backward sweep its
end. "average" takes both sweeps.

When threads share a long segment, a run may cross the ends of a thread's blocks, and a binary
search finds where it really starts or ends. A dense rank also needs the number of earlier runs, so
`count_runs` first writes how many start in each block to the `table`.
"""

from shoal._core.dtypes import INT64, DType
from shoal._ops.segment_sort.cpu.kernels.batches import row_at, skipped_position, start_of
from shoal._ops.segment_sort.cpu.records import RANK_METHODS, Batch, Layout, Outputs, Sorters
from shoal._ops.segment_sort.cpu.tuning import BLOCK_RANKS
from shoal._runtime.cpu.lib.compiler import Source, forceinline, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import maximum, minimum, select
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.sort_keys import key_at

_ORDINAL, _MAX, _DENSE = (RANK_METHODS.index(name) for name in ("ordinal", "max", "dense"))


def count_runs(value: DType) -> Source:
    """Count the values that differ from the one before, in the blocks [begin, end) of a segment.

    The table has an entry for each block of each column of the batch.
    """

    @kernel(values=value, table=INT64)
    def run(begin: int, end: int, batch: Batch, table: Pointer) -> None:
        for block in range(begin, end):
            low, high = block * BLOCK_RANKS, minimum((block + 1) * BLOCK_RANKS, batch.rows)
            for column in range(batch.width):
                values, runs = batch.values + column * batch.span, 0
                for at in range(maximum(low, 1), high):
                    runs += key_at(values, at, 0) != key_at(values, at - 1, 0)
                table[block * batch.width + column] = runs

    return run


@forceinline
def _edge_of_run(values: Pointer, inside: int, outside: int) -> int:
    """Return the last place from `inside` toward `outside` whose value equals that at `inside`."""
    key = key_at(values, inside, 0)
    while abs(outside - inside) > 1:
        middle = (inside + outside) >> 1
        if key_at(values, middle, 0) == key:
            inside = middle
        else:
            outside = middle
    return inside


def write_ranks(value: DType, counter: DType, rank: DType) -> Source:
    """Rank the blocks [begin, end) of each sorted slice. A float `rank` is for "average"."""
    averages = rank.is_float

    @no_unroll
    @kernel(offsets=INT64, order=counter, values=value, pairs=INT64, result=rank, table=INT64)
    def run(
        begin: int, end: int, layout: Layout, batch: Batch, sorters: Sorters, outputs: Outputs
    ) -> None:
        low, method, columns = begin * BLOCK_RANKS, outputs.method, layout.columns
        for column in range(batch.width):
            result, stop, earlier_runs = outputs.result + (batch.column + column), 0, 0
            for block in range(begin * (method == _DENSE)):
                earlier_runs += outputs.table[block * batch.width + column]
            for segment in range(batch.first, batch.last):
                start, stop = stop, start_of(layout, segment + 1) - batch.start
                origin, high = column * batch.span + start, minimum(end * BLOCK_RANKS, stop - start)
                values, pairs = batch.values + origin, batch.pairs + origin
                if method == _ORDINAL:
                    for at in range(low, high):
                        result[row_at(layout, batch.start + pairs[at]) * columns] = at
                    continue
                if (method != _MAX) & (low < high):
                    least = _edge_of_run(values, low, -1)
                    runs, previous = earlier_runs, key_at(values, maximum(low - 1, 0), 0)
                    for at in range(low, high):
                        key = key_at(values, at, 0)
                        least, runs = select(key != previous, at, least), runs + (key != previous)
                        place, previous = row_at(layout, batch.start + pairs[at]) * columns, key
                        result[place] = select(method == _DENSE, runs, least)
                if (averages | (method == _MAX)) & (low < high):
                    most = _edge_of_run(values, high - 1, stop - start)
                    previous = key_at(values, high - 1, 0)
                    for at in range(high - 1, low - 1, -1):
                        key = key_at(values, at, 0)
                        most = select(key != previous, at, most)
                        place, previous = row_at(layout, batch.start + pairs[at]) * columns, key
                        result[place] = (result[place] + most) / 2 if averages else most

    return run


def write_skipped(counter: DType, rank: DType) -> Source:
    """Give N to the skipped rows [begin, end)."""

    @no_unroll
    @kernel(order=counter, result=rank)
    def run(begin: int, end: int, layout: Layout, result: Pointer, start: int, kept: int) -> None:
        for at in range(begin, end):
            row = row_at(layout, skipped_position(at, start, kept))
            for column in range(layout.columns):
                result[row * layout.columns + column] = layout.num_rows

    return run
