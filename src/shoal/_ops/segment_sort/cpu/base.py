"""What the CPU's algorithms that order segments share: dividing the segments among threads.

A short segment is sorted by one thread, in a batch with its neighbors, as `kernels/batches.py`
explains. The few long segments then go through the same stages one at a time, each on all threads.
The two phases use the same scratch, which has a pair and two values for each element.
"""

import contextlib
from abc import abstractmethod
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from shoal._core.arrays import Spec
from shoal._core.dtypes import INT64, bits_dtype
from shoal._core.options import current_options
from shoal._core.sizes import ceil_div, round_up
from shoal._ops.grouping.cpu.partition import PartitionAlgorithm
from shoal._ops.segment_sort import op
from shoal._ops.segment_sort.cpu import tuning
from shoal._ops.segment_sort.cpu.kernels import batches, sorting
from shoal._ops.segment_sort.cpu.records import Batch, Layout, Outputs, Schedule, Sorters, Stages
from shoal._ops.sort.cpu.algorithms import TRAFFIC_PER_ELEMENT, MsdRadixSort, index_bits
from shoal._ops.sort.cpu.kernels import pairs, quicksort
from shoal._ops.sort.cpu.records import PAIR_BITS
from shoal._ops.sort.cpu.tuning import NETWORK_PAIRS
from shoal._ops.sort.op import Sort
from shoal._runtime.cpu.elements import compare_dtype
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.cpu.tuning import LANES
from shoal._runtime.symbols import sym_max, sym_min

Params = op.SegmentSort | op.SegmentTopK | op.SegmentRank | op.SegmentQuantile


class Job(NamedTuple):
    """One run of an algorithm."""

    queue: Queue
    workspace: int
    layout: Layout
    outputs: Outputs


def address_if(queue: Queue, condition: int, kernel: Kernel) -> int:
    """Return a kernel's address, or 0 without compiling it if `condition` is 0 at run time."""
    with queue.program.when(condition):
        address: int = queue.address(kernel)
    return address


def clamp(value: int, low: int, high: int) -> int:
    return sym_max(sym_min(value, high), low)


def _span(rows: int) -> int:
    """Pad a column to an odd number of vectors, so that columns lie in different cache sets."""
    return round_up(rows, LANES) | LANES


class OrderingAlgorithm(PartitionAlgorithm):
    """The base of the algorithms. A subclass names the ranks it needs, and writes the results."""

    _write: Kernel  # the last stage of a batch

    def __init__(
        self,
        params: Params,
        data: Spec,
        ids: Spec,
        *,
        descending: bool,
        k: int,
        places: int = 0,
        needs_values: bool = True,
    ) -> None:
        """`k` is as in `Sorters`, and `places` as in `Outputs`."""
        renumbers = op.has_row_results(params)
        super().__init__(params.order, ids, data.shape[0], params.num_segments, renumbers)
        num_rows, self._columns = data.shape[0], prod(data.shape[1:])
        self.accumulator, self._value = data.dtype, compare_dtype(data.dtype)
        self._bits, self._size = bits_dtype(data.dtype), data.dtype.size
        self._flip, self._k, self._segment_cost = -descending, k, 1 + places
        self._keys_fit = 8 * self._size + index_bits(num_rows + 1) < PAIR_BITS
        self._sort_elements = Kernel(pairs.sort_elements, self._value, INT64, self._keys_fit)
        self._gather = Kernel(batches.gather_columns, self._bits, self._index)

        self._long_tile = sym_min(self._columns, tuning.MAX_TILE_COLUMNS)
        self._slots = clamp(
            tuning.MAX_SCRATCH_ELEMENTS,
            _span(num_rows) * self._long_tile,
            _span(num_rows) * self._columns,
        )
        self._scratch = self._arena.take(self._slots * (INT64.size + 2 * self._size))
        self._found = self._arena.take((1 + 3 * (num_rows // tuning.MIN_LONG_ROWS)) * INT64.size)
        self._radix = None
        if num_rows > tuning.MIN_LONG_ROWS:
            self._radix = MsdRadixSort(
                Sort(descending, INT64, needs_values), Spec((num_rows,), data.dtype)
            )
            self._radix_workspace = self._arena.take(self._radix.workspace_bytes)
        self.workspace_bytes = self._arena.size

    @abstractmethod
    def _outputs(self, queue: Queue, workspace: int, *outputs: int) -> Outputs:
        """Return the arguments of the kernels that write, given the addresses of the outputs."""

    def _write_skipped(self, job: Job, start: int, kept: int) -> None:
        """Write the results of the rows that lie outside the `kept` positions from `start`."""

    @abstractmethod
    def _process_long(self, job: Job, batch: Batch) -> None:
        """Write the results of a gathered batch of one long segment, on all threads."""

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        (data, ids, *outputs), program = operands, queue.program
        num_rows, num_segments = self._num_rows, self._num_segments
        offsets, order = self._partition(queue, workspace, ids)
        layout = Layout(data, offsets, order, num_rows, num_segments, self._columns)
        job = Job(queue, workspace, layout, self._outputs(queue, workspace, *outputs))
        start, stop = (
            clamp(program.load(offsets + at * INT64.size), 0, num_rows) for at in (0, num_segments)
        )
        with program.when(stop - start < num_rows):
            self._write_skipped(job, start, stop - start)

        share = num_rows * self._columns // (current_options().threads * tuning.SHARES_PER_THREAD)
        max_short_rows = clamp(share, tuning.MIN_LONG_ROWS, tuning.MAX_SHORT_ROWS)
        program.store(found := workspace + self._found, 0)
        search, arguments = Kernel(batches.find_long_segments), (*layout, max_short_rows, found)
        shortfall = queue.parallel(search, num_segments, 2 * num_segments * INT64.size, *arguments)
        gathers = order | (self._columns - 1)
        self._process_short(job, num_rows + 1 - shortfall, max_short_rows, gathers)
        if self._radix:
            with self._each_long_batch(job, gathers) as batch:
                self._process_long(job, batch)

    def _sorters(self, queue: Queue, longest: int) -> Sorters:
        """Return the kernels for slices of up to `longest` elements."""
        half_network, network = (
            address_if(queue, longest > size // 2, Kernel(quicksort.network_sort, size))
            for size in (NETWORK_PAIRS // 2, NETWORK_PAIRS)
        )
        return Sorters(
            address_if(queue, longest > LANES, self._sort_elements),
            half_network,
            network,
            address_if(queue, longest > NETWORK_PAIRS, Kernel(quicksort.quicksort)),
            block_minima=0,
            select_from_blocks=0,
            min_block_select_length=longest + 1,
            flip=self._flip,
            k=self._k,
        )

    def _process_short(self, job: Job, longest: int, max_short_rows: int, gathers: int) -> None:
        queue, workspace, layout, outputs = job
        threads, columns = current_options().threads, self._columns
        # A narrower tile leaves each thread scratch, and batches, when the segments are few.
        fitting = self._slots // (_span(longest) * threads * tuning.SHARES_PER_THREAD)
        tile = clamp(fitting, 1, self._long_tile)
        chunk_cost = sym_max(tuning.BATCH_ELEMENTS // tile, 1)
        span = _span(sym_min(chunk_cost + longest, self._num_rows))
        cost = self._num_rows + self._num_segments * self._segment_cost
        schedule = Schedule(
            queue.program.words([0]),
            ceil_div(cost, chunk_cost),
            chunk_cost,
            self._segment_cost,
            tile,
            max_short_rows,
            workspace + self._scratch,
            span,
            self._size,
        )
        sort = queue.address(Kernel(sorting.sort_slices, self._value))
        stages = Stages(address_if(queue, gathers, self._gather), sort, queue.address(self._write))
        arguments = *layout, *self._sorters(queue, longest), *outputs, *schedule, *stages
        parts, traffic = self._slots // (tile * span), cost * columns * TRAFFIC_PER_ELEMENT
        queue.parallel(Kernel(batches.run_batches), sym_min(parts, threads), traffic, *arguments)

    @contextlib.contextmanager
    def _each_long_batch(self, job: Job, gathers: int) -> Iterator[Batch]:
        """Repeat a block for each tile of columns of each long segment, once that is gathered."""
        queue, workspace, layout, _ = job
        program, found, tile = queue.program, workspace + self._found, self._long_tile
        tiles = ceil_div(self._columns, tuning.MAX_TILE_COLUMNS)
        with program.loop(program.load(found) * tiles) as task:
            entry, column = found + (1 + 3 * (task // tiles)) * INT64.size, task % tiles * tile
            segment, start, count = (program.load(entry + at * INT64.size) for at in range(3))
            span, width = _span(count), sym_min(tile, self._columns - column)
            values = workspace + self._scratch + tile * span * INT64.size
            in_place, copy = layout.data + start * self._size, values + tile * span * self._size
            x = in_place + (gathers != 0) * (copy - in_place)
            arrays = x, values, workspace + self._scratch, span
            batch = Batch(*arrays, segment, segment + 1, start, count, column, width)
            with program.when(gathers):
                traffic = count * width * TRAFFIC_PER_ELEMENT
                queue.parallel(self._gather, count, traffic, *layout, *batch)
            yield batch

    @contextlib.contextmanager
    def _each_column(self, job: Job, batch: Batch) -> Iterator[Batch]:
        """Repeat a block for each column of a batch, which it gets as a batch of its own."""
        with job.queue.program.loop(batch.width) as at:
            yield batch._replace(
                x=batch.x + at * batch.span * self._size,
                values=batch.values + at * batch.span * self._size,
                pairs=batch.pairs + at * batch.span * INT64.size,
                column=batch.column + at,
                width=1,
            )

    def _sort_long(self, job: Job, batch: Batch, first: int, last: int) -> None:
        """Put the ranks [first, last) of a batch of one long slice in their places."""
        assert self._radix
        outputs = batch.values + first * self._size, batch.pairs + first * INT64.size
        sort = self._radix.with_ranks(batch.rows, first, last)
        sort.run(job.queue, job.workspace + self._radix_workspace, batch.x, *outputs)

    def _write_long(self, job: Job, batch: Batch, ranks: int) -> None:
        """Run the last stage on the first `ranks` ranks of a batch of one long segment."""
        unused = [0] * len(Sorters._fields)
        blocks = ceil_div(ranks, tuning.BLOCK_RANKS)
        traffic = ranks * batch.width * TRAFFIC_PER_ELEMENT
        job.queue.parallel(self._write, blocks, traffic, *job.layout, *batch, *unused, *job.outputs)
