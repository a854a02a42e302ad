"""The CPU's algorithms that sort, rank and select inside segments. `base.py` has their outline."""

import operator

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import INT64
from shoal._core.options import current_options
from shoal._core.sizes import ceil_div
from shoal._ops.segment_sort import op
from shoal._ops.segment_sort.cpu import tuning
from shoal._ops.segment_sort.cpu.base import Job, OrderingAlgorithm, address_if
from shoal._ops.segment_sort.cpu.kernels import quantiles, ranks, sorted_rows
from shoal._ops.segment_sort.cpu.records import RANK_METHODS, Batch, Outputs, Sorters
from shoal._ops.segment_sort.quantiles import METHODS
from shoal._ops.sort.cpu import algorithms as sorts
from shoal._ops.sort.cpu.kernels import quicksort, slices
from shoal._ops.sort.cpu.records import PairSorter, Problem
from shoal._ops.sort.cpu.tuning import MAX_SELECTION_SORT_RANKS
from shoal._runtime.cpu.elements import compare_dtype
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.cpu.tuning import LANES
from shoal._runtime.symbols import sym_min


class SortSegments(OrderingAlgorithm):
    name = "sort_by_length"

    def __init__(self, props: DeviceProps, params: op.SegmentSort, data: Spec, ids: Spec) -> None:
        descending, self._has_values = params.descending, params.values
        super().__init__(
            params, data, ids, descending=descending, k=data.shape[0], needs_values=params.values
        )
        variant = self._bits, self._index, params.index_dtype
        self._write = Kernel(sorted_rows.write_sorted, *variant)
        self._copy_skipped = Kernel(sorted_rows.copy_skipped, *variant)
        self._index_dtype = params.index_dtype

    def _outputs(self, queue: Queue, workspace: int, *outputs: int) -> Outputs:
        return Outputs(outputs[0] if self._has_values else 0, outputs[-1])

    def _write_skipped(self, job: Job, start: int, kept: int) -> None:
        count = self._num_rows - kept
        traffic = count * self._columns * (2 * self._size + self._index_dtype.size)
        job.queue.parallel(
            self._copy_skipped, count, traffic, *job.layout, *job.outputs, start, kept
        )

    def _process_long(self, job: Job, batch: Batch) -> None:
        if self._columns == 1:  # Sorting in the outputs leaves the pages of the scratch untouched.
            if self._has_values:
                batch = batch._replace(values=job.outputs.result + batch.start * self._size)
            if self._index_dtype is INT64:
                batch = batch._replace(pairs=job.outputs.indices + batch.start * INT64.size)
        with self._each_column(job, batch) as column:
            self._sort_long(job, column, 0, batch.rows)
        self._write_long(job, batch, batch.rows)


class SelectFirst(OrderingAlgorithm):
    name = "select_by_length"

    def __init__(self, props: DeviceProps, params: op.SegmentTopK, data: Spec, ids: Spec) -> None:
        super().__init__(
            params, data, ids, descending=params.descending, k=params.k, places=params.k
        )
        self._fill, self._min_block_length = params.fill, sorts.min_block_select_length(params.k)
        self._write = Kernel(sorted_rows.write_first, self._bits, self._index, params.index_dtype)
        self._minima = Kernel(slices.block_minima, self._value)
        self._select = Kernel(slices.select_from_blocks, self._value, INT64)
        self._is_few = params.k <= MAX_SELECTION_SORT_RANKS
        self._sort_pairs = Kernel(quicksort.selection_sort if self._is_few else quicksort.quicksort)

    def _outputs(self, queue: Queue, workspace: int, *outputs: int) -> Outputs:
        return Outputs(outputs[0], outputs[1], places=self._k, fill=self._fill)

    def _sorters(self, queue: Queue, longest: int) -> Sorters:
        if self._is_few:
            sort = address_if(queue, longest > LANES, self._sort_elements)
            sort_pairs = address_if(queue, longest > LANES, self._sort_pairs)
            sorters = Sorters(
                sort, sort_pairs, sort_pairs, sort_pairs, 0, 0, 0, self._flip, self._k
            )
        else:
            sorters = super()._sorters(queue, longest)
        has_blocks = longest >= self._min_block_length
        return sorters._replace(
            block_minima=address_if(queue, has_blocks, self._minima),
            select_from_blocks=address_if(queue, has_blocks, self._select),
            min_block_select_length=self._min_block_length,
        )

    def _process_long(self, job: Job, batch: Batch) -> None:
        program, has_blocks = job.queue.program, batch.rows >= self._min_block_length
        with self._each_column(job, batch) as column:
            with program.when(has_blocks):
                self._select_from_blocks(job.queue, column)
            with program.when(has_blocks == 0):
                self._sort_long(job, column, 0, sym_min(self._k, batch.rows))
        self._write_long(job, batch, self._k)

    def _select_from_blocks(self, queue: Queue, batch: Batch) -> None:
        length, k = batch.rows, self._k
        problem = Problem(batch.x, batch.values, batch.pairs, 1, length, 0, k)
        block_length = sorts.block_length_for(length, k)
        blocks = batch.values + k * self._size, length // block_length, block_length
        queue.parallel(self._minima, blocks[1], length * self._size, *problem, *blocks, self._flip)
        addresses = queue.address(self._sort_elements), queue.address(self._sort_pairs)
        sorter = PairSorter(*addresses, self._flip, sorts.index_bits(length))
        queue.call(self._select, 0, 1, *sorter, *problem, *blocks, batch.pairs, 1, 0)


class RankSegments(OrderingAlgorithm):
    name = "rank_by_length"

    def __init__(self, props: DeviceProps, params: op.SegmentRank, data: Spec, ids: Spec) -> None:
        self._params, num_rows, has_ties = params, data.shape[0], params.method != "ordinal"
        super().__init__(
            params, data, ids, descending=params.descending, k=num_rows, needs_values=has_ties
        )
        self._write = Kernel(ranks.write_ranks, self._value, self._index, params.dtype)
        self._write_skipped_ranks = Kernel(ranks.write_skipped, self._index, params.dtype)
        blocks = ceil_div(num_rows, tuning.BLOCK_RANKS)
        self._table = self._arena.take(blocks * self._long_tile * INT64.size)
        self.workspace_bytes = self._arena.size

    def _outputs(self, queue: Queue, workspace: int, *outputs: int) -> Outputs:
        method = RANK_METHODS.index(self._params.method)
        return Outputs(outputs[0], method=method, table=workspace + self._table)

    def _write_skipped(self, job: Job, start: int, kept: int) -> None:
        count, arguments = self._num_rows - kept, (*job.layout, job.outputs.result, start, kept)
        traffic = count * self._columns * self._params.dtype.size
        job.queue.parallel(self._write_skipped_ranks, count, traffic, *arguments)

    def _process_long(self, job: Job, batch: Batch) -> None:
        with self._each_column(job, batch) as column:
            self._sort_long(job, column, 0, batch.rows)
        if self._params.method == "dense":
            count = Kernel(ranks.count_runs, self._value)
            blocks = ceil_div(batch.rows, tuning.BLOCK_RANKS)
            traffic = batch.rows * batch.width * self._size
            job.queue.parallel(count, blocks, traffic, *batch, job.outputs.table)
        self._write_long(job, batch, batch.rows)


class SelectQuantiles(OrderingAlgorithm):
    name = "quantiles_by_length"

    def __init__(
        self, props: DeviceProps, params: op.SegmentQuantile, data: Spec, ids: Spec
    ) -> None:
        self._params, places = params, len(params.q)
        super().__init__(
            params, data, ids, descending=False, k=0, places=places, needs_values=False
        )
        index = params.index_dtype or self._index
        variant = self._value, self._index, compare_dtype(params.dtype), index
        self._write = Kernel(quantiles.write_short, *variant, self._keys_fit)
        self._write_selected = Kernel(quantiles.write_long, *variant)

    def _outputs(self, queue: Queue, workspace: int, *outputs: int) -> Outputs:
        params = self._params
        *shifts, rounding = METHODS[params.method].words
        # The bits of floats that are not negative have the order of the floats.
        ascending = sorted((q, place) for place, q in enumerate(params.q))
        table = queue.program.words([*shifts, *(word for entry in ascending for word in entry)])
        result, lower, upper, weights = (*outputs, 0, 0, 0)[:4]
        options = len(params.q), params.fill, rounding, table, int(params.skip_nan)
        return Outputs(result, lower, upper, weights, *options)

    def _valid_ranks(self, queue: Queue, column: Batch) -> tuple[int, int]:
        """Return the rank of a long slice's first valid value, and how many of them count."""
        count, skip_nan = column.rows, self._params.skip_nan
        if not (self._value.is_float or skip_nan):
            return 0, count
        parts = min(current_options().threads, tuning.MAX_PARTS)
        kernel, counts = (
            Kernel(quantiles.count_missing, self._value),
            queue.program.words([0] * parts),
        )
        queue.parallel(kernel, parts, count * self._size, column.x, count, parts, counts)
        missing = queue.fold(operator.add, counts, parts)
        valid = count - missing if skip_nan else count * (missing == 0)
        return 0 if self._value.is_float else missing, valid

    def _process_long(self, job: Job, batch: Batch) -> None:
        queue, _, layout, outputs = job
        program, places = queue.program, outputs.places
        together = 1 if places <= tuning.MAX_LONG_SELECTIONS else places
        with self._each_column(job, batch) as column:
            least, valid = self._valid_ranks(queue, column)
            with program.loop(places // together) as first:
                chosen, wanted = (first, first + together), program.words([0, 0])
                with program.when(valid):
                    queue.call(
                        Kernel(quantiles.find_ranks), *chosen, *outputs, least, valid, wanted
                    )
                    low, high = program.load(wanted), program.load(wanted + INT64.size)
                    self._sort_long(job, column, low, high)
                queue.call(self._write_selected, *chosen, *layout, *column, *outputs, least, valid)
