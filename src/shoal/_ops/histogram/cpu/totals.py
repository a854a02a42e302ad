"""The CPU's histogram algorithm.

The samples of a row are cut into parts, each with its own table, and the tables are added in order.
Where tables are too large for that, threads each read all samples and own a range of the cells,
which does not change the order in which a cell meets its samples.
"""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from shoal._core.algorithm import Algorithm
from shoal._core.dtypes import INT64, DType
from shoal._core.options import current_options
from shoal._core.sizes import Arena, ceil_div, power_of_two_within
from shoal._cpu.elements import bits_of, ordered_as, view
from shoal._cpu.threads import parallel
from shoal._ops.histogram.cpu.axes import Locator, kernel_in
from shoal._ops.histogram.params import Histogram, points_of, split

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
    *batch, length = points_of(params, inputs[0].shape)
    rows, cells = prod(batch), max(params.cells, 1)
    most = min(ceil_div(MAX_PARTS, rows), 1 + MAX_SPARE_BYTES // (rows * cells * INT64.size))

    def parts(load: int) -> int:
        """A power of two, which the usual numbers of threads share evenly."""
        count = min(most, length // max(MIN_PART_SAMPLES, load * cells))
        return power_of_two_within(count) or 1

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
        self.deterministic = fixed or parts == 1 or not total.is_float
        *batch, length = points_of(params, sample.shape)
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
        added = bits_of(total) if weights and not total.is_float else total  # which wraps
        self._add = kernel_in(
            "tally.add_samples", index, weight and ordered_as(weight), added, params.peak
        )

    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        params, (rows, _, cells) = self._params, self._sizes
        samples, edges, weights = split(params, operands)
        totals, peaks = operands[-2:] if params.peak else (operands[-1], 0)
        threads = current_options().threads
        parts = self._parts if self._fixed else min(self._parts, threads)
        owners = max(min(threads // (rows * parts), cells // MIN_OWNED_CELLS), 1)
        locating = 0, 0, 0
        if self._locator:
            records, _kept = self._locator.records(workspace, operands)
            locating = self._locator.kernel.address, records, len(edges)
        tables = totals, peaks, workspace, self._part_bytes, self._peaks_offset
        args = samples[0], weights, *tables, *self._sizes, parts, owners, *locating
        parallel(self._add, parts * rows * owners, self._traffic, *args)
        if parts > 1:
            self._merge(np.add, self.accumulator, rows * cells, totals, workspace, parts)
            if peaks:
                self._merge(np.maximum, INT64, rows, peaks, workspace + self._peaks_offset, parts)

    def _merge(
        self, combine: np.ufunc, dtype: DType, size: int, output: int, spare: int, parts: int
    ) -> None:
        """Combine the `size` elements of each further part with those of the first."""

        def merge(first: int, last: int) -> None:
            merged = view(output, size, dtype)[first:last]
            with np.errstate(all="ignore"):
                for part in range(parts - 1):
                    other = view(spare + part * self._part_bytes, size, dtype)
                    combine(merged, other[first:last], out=merged)

        parallel(merge, size, parts * size * dtype.size)
