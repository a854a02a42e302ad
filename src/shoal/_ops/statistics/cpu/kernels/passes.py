"""CPU kernels that finish the float64 totals of a statistic. A thread owns a range of cells."""

import numpy as np

from shoal._core.dtypes import FLOAT64, INT64, DType
from shoal._ops.segment.cpu.kernels.reader import rescaling
from shoal._runtime.cpu.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.floats import as_doubles, log, sqrt
from shoal._runtime.cpu.lib.gathers import gather, lane_quotients
from shoal._runtime.cpu.lib.intrinsics import as_bits, select, stack_array
from shoal._runtime.cpu.lib.lanes import load, splat, store
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.tuning import LANES


def finish_shares(value: DType, logarithmic: bool) -> Source:
    """Turn sums of exponentials into a softmax's summaries. A maximum of -inf shares nothing."""

    @no_unroll
    @kernel(maxima=value, totals=FLOAT64)
    def finish(first: int, last: int, maxima: Pointer, totals: Pointer) -> None:
        for cell in range(first, last, LANES):
            left = last - cell
            void = load(maxima + cell, left, LANES) == -np.inf
            total = select(void, np.inf, load(totals + cell, left, LANES))
            store(totals + cell, left, log(total) if logarithmic else splat(1.0, LANES) / total)

    return finish


def finish_logsumexp(value: DType) -> Source:
    """A maximum adds 1 to its sum of exponentials, so only an empty segment's is 0."""
    element = stack_array(value, 1)

    @no_unroll
    @kernel(maxima=value, totals=FLOAT64, table=value)
    def finish(
        first: int, last: int, maxima: Pointer, totals: Pointer, table: Pointer, fill: int
    ) -> None:
        filler = element()
        as_bits(filler)[0] = fill
        for cell in range(first, last, LANES):
            left = last - cell
            total = load(totals + cell, left, LANES)
            result = log(total) + load(maxima + cell, left, LANES)
            store(table + cell, left, select(total == 0.0, filler[0], result))

    return finish


def finish_variance(value: DType, root: bool, counted: bool) -> Source:
    """Finish mean squares. Unless rows are `counted`, `correction` is 0."""
    rescaled = value is FLOAT64

    @no_unroll
    @kernel(squares=FLOAT64, summaries=FLOAT64, counts=INT64, table=value)
    def finish(
        first: int,
        last: int,
        squares: Pointer,
        summaries: Pointer,
        counts: Pointer,
        table: Pointer,
        segments: int,
        width: int,
        correction: int,
    ) -> None:
        for cell in range(first, last, LANES):
            variance = load(squares + cell, last - cell, LANES)
            if counted:
                count = as_doubles(gather(counts, lane_quotients(cell, width, LANES), segments))
                freedom = count - correction
                variance = select(freedom > 0.0, variance * (count / freedom), splat(0.0, LANES))
            result = sqrt(variance) if root else variance
            if rescaled:
                scales = rescaling(load(summaries + cell, last - cell, LANES))
                result = result / scales if root else result / scales / scales
            store(table + cell, last - cell, result)

    return finish
