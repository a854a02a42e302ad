"""CPU kernels that find what a long row holds, and finish one that only rises or only falls."""

from shoal._core.dtypes import INT64, DType
from shoal._runtime.cpu.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.intrinsics import (
    address_of,
    as_bits,
    bit_count,
    maximum,
    minimum,
    select,
)
from shoal._runtime.cpu.lib.lanes import ballot, lane_ids, lane_max, lane_min, load, splat
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.sort_keys import key_at, keys_of
from shoal._runtime.cpu.tuning import LANES


def survey_parts(value: DType) -> Source:
    """Give each of the parts [begin, end) its least key, its greatest, and the number of falls."""

    @no_unroll
    @kernel(x=value, findings=INT64)
    def survey(
        begin: int, end: int, x: Pointer, flip: int, length: int, parts: int, findings: Pointer
    ) -> None:
        for part in range(begin, end):
            lows = highs = splat(key_at(x, 0, flip), LANES)
            falls, stop = 0, length * (part + 1) // parts
            for at in range(maximum(length * part // parts, 1), stop, LANES):
                keys = keys_of(x, load(as_bits(x) + at, stop - at, LANES), flip)
                earlier = keys_of(x, load(as_bits(x) + (at - 1), stop - at, LANES), flip)
                falls += bit_count(ballot(keys < earlier))
                keys = select(lane_ids(LANES) < stop - at, keys, lows)
                lows, highs = minimum(lows, keys), maximum(highs, keys)
            own = findings + 3 * part
            own[0], own[1], own[2] = lane_min(lows), lane_max(highs), falls

    return survey


def copy_ranks(value: DType, index: DType) -> Source:
    """Write the outputs [begin, end) of a row whose ranks lie `step` apart, from `start` on."""

    @no_unroll
    @kernel(x=value, values=value, positions=index)
    def copy(
        begin: int, end: int, x: Pointer, values: Pointer, positions: Pointer, start: int, step: int
    ) -> None:
        for at in range(begin, end):
            positions[at] = start + step * at
            if address_of(values):
                as_bits(values)[at] = as_bits(x)[start + step * at]

    return copy
