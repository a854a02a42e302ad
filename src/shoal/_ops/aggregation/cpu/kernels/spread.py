"""The CPU kernel for the gradient of several reductions.

It takes one segment and one vector of columns at a time. A first pass over the rows counts the
ties of each extremum, and a second, which finds them in the cache, writes their gradients.
"""

from typing import Any, NamedTuple

import numpy as np

from shoal._core.dtypes import INT64, DType
from shoal._runtime.cpu.elements import load_dtype
from shoal._runtime.cpu.lib.compiler import Source, forceinline, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import select
from shoal._runtime.cpu.lib.lanes import converter, load, splat, store
from shoal._runtime.cpu.lib.memory import address_of, fill_range, prefetch
from shoal._runtime.cpu.lib.pointers import Pointer

_PREFETCH_ROWS = 8


class SpreadArgs(NamedTuple):
    cotangent: Pointer
    data: Pointer
    results: Pointer
    output: Pointer
    offsets: Pointer
    order: Pointer
    num_rows: int
    num_segments: int
    width: int
    zero_ties: int
    # The first element of each reduction's block, or -1.
    sum: int
    mean: int
    var: int
    max: int
    min: int


def spread_segments(value: DType, index: DType, lanes: int) -> Source:
    """Write the rows of each segment. The segment after the last stands for the skipped rows."""
    working = converter(load_dtype(value))

    @forceinline
    def start_of(args: SpreadArgs, position: int) -> Any:
        row = np.int64(args.order[position]) if address_of(args.order) else position
        return row * args.width

    @forceinline
    def part(array: Pointer, block: int, at: int, count: int) -> Any:
        """Load from a reduction's block, or return zeros if it has none."""
        return load(array + (block + at), count if block >= 0 else 0, lanes)

    @forceinline
    def spread_columns(args: SpreadArgs, segment: int, column: int) -> None:
        begin, end = args.offsets[segment], args.offsets[segment + 1]
        at, count = segment * args.width + column, args.width - column
        high, low = part(args.results, args.max, at, count), part(args.results, args.min, at, count)
        zero, one = splat(0.0, lanes), splat(1.0, lanes)
        highs = select(high == 0, one, zero) * args.zero_ties
        lows = select(low == 0, one, zero) * args.zero_ties
        for position in range(begin, end):
            if position + _PREFETCH_ROWS < args.num_rows:
                ahead = start_of(args, position + _PREFETCH_ROWS) + column
                prefetch(args.data + ahead, lanes)
                prefetch(args.output + ahead, lanes)
            x = load(args.data + (start_of(args, position) + column), count, lanes)
            highs = highs + select(x == high, one, zero)
            lows = lows + select(x == low, one, zero)

        base = working(part(args.cotangent, args.mean, at, count) / (end - begin))
        base = base + part(args.cotangent, args.sum, at, count)
        mean = part(args.results, args.mean, at, count)
        slope = working(part(args.cotangent, args.var, at, count) / (end - begin) * 2)
        high_share = working(part(args.cotangent, args.max, at, count) / highs)
        low_share = working(part(args.cotangent, args.min, at, count) / lows)
        for position in range(begin, end):
            start, total = start_of(args, position) + column, base
            x = load(args.data + start, count, lanes)
            if args.var >= 0:
                total = total + slope * (x - mean)
            # As in PyTorch, a share that is not finite makes the other rows NaN.
            if args.max >= 0:
                total = total + select(x == high, high_share, high_share * 0)
            if args.min >= 0:
                total = total + select(x == low, low_share, low_share * 0)
            store(args.output + start, count, total)

    @no_unroll
    @kernel(cotangent=value, data=value, results=value, output=value, offsets=INT64, order=index)
    def spread(first: int, last: int, args: SpreadArgs) -> None:
        for segment in range(first, last):
            if segment < args.num_segments:
                if args.offsets[segment] < args.offsets[segment + 1]:
                    for column in range(0, args.width, lanes):
                        spread_columns(args, segment, column)
                continue
            before, after = args.offsets[0], args.offsets[segment]
            for skipped in range(before + args.num_rows - after):
                start = start_of(args, skipped if skipped < before else skipped - before + after)
                fill_range(args.output, start, start + args.width, np.float32(0))

    return spread
