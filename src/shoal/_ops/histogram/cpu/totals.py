"""The CPU's histogram algorithm.

The samples of a row are cut into parts, each with its own table, and the tables are added in order.
Where tables are too large for that, threads each read all samples and own a range of the cells,
which does not change the order in which a cell meets its samples.
"""

from collections.abc import Iterator
from math import prod
from typing import Any

from shoal._core.algorithm import Algorithm
from shoal._core.dtypes import INT64
from shoal._core.options import current_options
from shoal._core.sizes import Arena, ceil_div, prev_power_of_2
from shoal._ops.histogram.cpu.axes import Locator
from shoal._ops.histogram.cpu.kernels import tally
from shoal._ops.histogram.op import Histogram, points_shape, split_operands
from shoal._runtime.cpu.elements import bits_dtype, compare_dtype
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.native import Native, Word
from shoal._runtime.native.instructions import Instruction
from shoal._runtime.symbols import sym_max, sym_min

# More parts keep more threads busy, and leave more tables to clear and add up.
MAX_PARTS = 64
MIN_PART_SAMPLES = 1 << 16
MAX_SPARE_BYTES = 1 << 26
# The samples that a part needs for each cell: if it is made only when a thread is there to take it,
# and if it is always made, so that sums have the same bits with any number of threads.
MIN_LOAD, MIN_FIXED_LOAD = 2, 16
# A range of cells that has its own thread. Smaller ones gain less than reading again costs.
MIN_OWNED_CELLS = 1 << 18


def candidates(params: Histogram, inputs: tuple[Any, ...]) -> Iterator[Algorithm]:
    *batch, length = points_shape(params, inputs[0].shape)
    rows, cells = prod(batch), sym_max(params.cells, 1)
    most = sym_min(ceil_div(MAX_PARTS, rows), 1 + MAX_SPARE_BYTES // (rows * cells * INT64.size))

    def parts(load: int) -> int:
        """A power of two, which the usual numbers of threads share evenly."""
        count = sym_min(most, length // sym_max(MIN_PART_SAMPLES, load * cells))
        return prev_power_of_2(sym_max(count, 1))

    yield _Tally(params, inputs, parts(MIN_LOAD), fixed=False)
    yield _Tally(params, inputs, parts(MIN_FIXED_LOAD), fixed=True)
    yield _Tally(params, inputs, 1, fixed=True)


class _Tally(Algorithm):
    """Cuts rows into `parts`, or unless they are `fixed`, into no more than there are threads."""

    name = "tally"

    def __init__(self, params: Histogram, inputs: tuple[Any, ...], parts: int, fixed: bool) -> None:
        sample, weights = inputs[0], inputs[-1]
        self._params, self._parts, self._fixed = params, parts, fixed
        self.accumulator = total = params.total_dtype(weights)
        self.deterministic = fixed or not total.is_float or parts == 1
        *batch, length = points_shape(params, sample.shape)
        rows, cells = prod(batch), params.cells
        self._sizes = rows, length, cells

        part, arena = Arena(), Arena()
        part.take(rows * cells * total.size)
        self._peaks_offset = part.take(rows * INT64.size * params.peak)
        self._part_bytes = part.size
        arena.take((parts - 1) * part.size)
        self._locator = None if params.integers else Locator(params, inputs, arena)
        self.workspace_bytes = arena.size

        self._traffic = rows * (length * len(params.dimensions) + cells) * INT64.size
        index, weight = sample.dtype if params.integers else None, weights and weights.dtype
        added = bits_dtype(total) if weights and not total.is_float else total  # which wraps
        self._add = Kernel(
            tally.add_samples, index, weight and compare_dtype(weight), added, params.peak
        )

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        params, (rows, _, cells) = self._params, self._sizes
        samples, edges, weights = split_operands(params, operands)
        totals, peaks = operands[-2:] if params.peak else (operands[-1], 0)
        threads = current_options().threads
        parts = self._parts if self._fixed else sym_min(self._parts, threads)
        owners = sym_max(sym_min(threads // (rows * parts), cells // MIN_OWNED_CELLS), 1)
        locating = 0, 0, 0
        if self._locator:
            records = self._locator.records(queue, workspace, operands)
            locating = queue.address(self._locator.kernel), records, len(edges)
        tables = totals, peaks, workspace, self._part_bytes, self._peaks_offset
        args = samples[0], weights, *tables, *self._sizes, parts, owners, *locating
        queue.parallel(self._add, parts * rows * owners, self._traffic, *args)
        if parts > 1:
            total, others = self.accumulator, (parts - 1, self._part_bytes)
            adding = totals, workspace, *others, total.size, total.is_float
            queue.parallel(_add_tables, rows * cells, parts * rows * cells * total.size, *adding)
            if peaks:
                queue.call(_join_peaks, rows, peaks, workspace + self._peaks_offset, *others)


def _adding(element: str, operation: str = "add") -> Instruction:
    """Adds the element at the second address to the one at the first."""
    return Instruction(
        "{r}p = inttoptr i64 {0} to ptr; {r}q = inttoptr i64 {1} to ptr; "
        f"{{r}}a = load {element}, ptr {{r}}p; {{r}}b = load {element}, ptr {{r}}q; "
        f"{{r}}c = {operation} {element} {{r}}a, {{r}}b; store {element} {{r}}c, ptr {{r}}p"
    )


_add_int32, _add_int64, _add_float64 = _adding("i32"), _adding("i64"), _adding("double", "fadd")


@Native
def _add_tables(
    first: Word,
    last: Word,
    totals: Word,
    spare: Word,
    others: Word,
    apart: Word,
    size: Word,
    is_float: Word,
) -> None:
    """Add the cells [first, last) of the other parts, in order, to those of the first."""
    for part in range(others):
        table = spare + part * apart
        if is_float:
            for at in range(first, last):
                _add_float64(totals + 8 * at, table + 8 * at)
        elif size == 8:
            for at in range(first, last):
                _add_int64(totals + 8 * at, table + 8 * at)
        else:
            for at in range(first, last):
                _add_int32(totals + 4 * at, table + 4 * at)


@Native
def _join_peaks(rows: Word, peaks: Word, spare: Word, others: Word, apart: Word) -> None:
    for part in range(others):
        own = spare + part * apart
        for row in range(rows):
            if own[row] > peaks[row]:
                peaks[row] = own[row]
