"""The elementwise CPU kernels of the statistics. A thread takes the elements [first, last)."""

import numpy as np

from shoal._core.dtypes import FLOAT64, INT64, DType
from shoal._ops.segment.cpu.arguments import SHRINK, SQUARE_LIMIT, FusedLoad, Inputs
from shoal._ops.segment.cpu.kernels.loader import square_scale, transformer
from shoal._runtime.cpu.lib.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.floats import as_doubles, log, sqrt
from shoal._runtime.cpu.lib.gathers import gather, lane_quotients
from shoal._runtime.cpu.lib.integers import select
from shoal._runtime.cpu.lib.lanes import load, splat, store
from shoal._runtime.cpu.lib.memory import decoder
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.tuning import LANES


def transform_scalars(fused: FusedLoad, result: DType) -> Source:
    """Do the job of `write_rows` for rows of one element, a vector of rows at a time."""
    transform, weighted = transformer(fused), fused.weighting is not None

    @no_unroll
    @kernel(output=result, **fused.pointers)
    def write(
        first: int, last: int, inputs: Inputs, output: Pointer, num_segments: int, width: int
    ) -> None:
        for row in range(first, last, LANES):
            left = last - row
            segments = splat(0, LANES) + load(inputs.ids + row, left, LANES)
            shifts = gather(inputs.shifts, segments, num_segments)
            stats = gather(inputs.stats, segments, num_segments)
            values = transform(load(inputs.data + row, left, LANES), shifts, stats)
            if weighted:
                values = values * load(inputs.weights + row, left, LANES)
            skipped = (segments < 0) | (segments > num_segments - 1)
            store(output + row, left, select(skipped, 0.0, values))

    return write


def finish_softmax(value: DType, logarithmic: bool) -> Source:
    """Replace each sum of exponentials by its reciprocal, or by its logarithm."""

    @no_unroll
    @kernel(maxima=value, sums=FLOAT64)
    def finish(first: int, last: int, maxima: Pointer, sums: Pointer) -> None:
        for at in range(first, last, LANES):
            left = last - at
            # An infinite sum makes the softmax 0 where the whole segment is -inf.
            all_masked = load(maxima + at, left, LANES) == -np.inf
            total = select(all_masked, np.inf, load(sums + at, left, LANES))
            store(sums + at, left, log(total) if logarithmic else splat(1.0, LANES) / total)

    return finish


def finish_logsumexp(value: DType, result: DType) -> Source:
    """Write `log(sum) + maximum`. A maximum adds 1 to its sum, so a sum of 0 means no rows."""
    from_bits = decoder(result)

    @no_unroll
    @kernel(maxima=value, sums=FLOAT64, output=result)
    def finish(
        first: int, last: int, maxima: Pointer, sums: Pointer, output: Pointer, fill: int
    ) -> None:
        fill_value = from_bits(fill)
        for at in range(first, last, LANES):
            left = last - at
            total = load(sums + at, left, LANES)
            logarithm = log(total) + load(maxima + at, left, LANES)
            store(output + at, left, select(total == 0.0, fill_value, logarithm))

    return finish


def find_overflow() -> Source:
    """Return 1 if a mean deviation from the maximum has overflowed, and otherwise 0."""

    @no_unroll
    @kernel(stats=FLOAT64)
    def find(first: int, last: int, stats: Pointer) -> int:
        for at in range(first, last):
            if stats[at] == -np.inf:
                return 1
        return 0

    return find


def repair_overflow() -> Source:
    """Where a mean deviation has overflowed, make the shift 0 and the stat the mean itself.

    The spread is then so large that the mean's rounding error does not matter. Nor does raising a
    small mean to a size at which the squares are scaled down.
    """

    @no_unroll
    @kernel(shifts=FLOAT64, stats=FLOAT64, shrunk=FLOAT64)
    def repair(first: int, last: int, shifts: Pointer, stats: Pointer, shrunk: Pointer) -> None:
        for at in range(first, last):
            if stats[at] == -np.inf:
                mean = (shifts[at] * SHRINK + shrunk[at]) / SHRINK
                shifts[at] = 0.0
                stats[at] = 2 * SQUARE_LIMIT if abs(mean) <= SQUARE_LIMIT else mean

    return repair


def finish_variance(rescaled: bool, result: DType, root: bool, counted: bool) -> Source:
    """Turn mean squares into variances, or their roots. Each count serves `span` elements.

    Unless `counted`, `correction` and `fill` are 0.
    """
    from_bits = decoder(result)

    @no_unroll
    @kernel(squares=FLOAT64, stats=FLOAT64, counts=INT64, output=result)
    def finish(
        first: int,
        last: int,
        squares: Pointer,
        stats: Pointer,
        counts: Pointer,
        output: Pointer,
        num_counts: int,
        span: int,
        correction: int,
        fill: int,
    ) -> None:
        fill_value = from_bits(fill)
        for at in range(first, last, LANES):
            variance = load(squares + at, last - at, LANES)
            if counted:
                count = as_doubles(gather(counts, lane_quotients(at, span, LANES), num_counts))
                freedom = count - correction
                variance = variance * (count / freedom)
            spread = sqrt(variance) if root else variance
            if rescaled:
                scales = square_scale(load(stats + at, last - at, LANES))
                spread = spread / scales if root else spread / scales / scales
            if counted:
                spread = select(freedom <= 0.0, fill_value, spread)
            store(output + at, last - at, spread)

    return finish
