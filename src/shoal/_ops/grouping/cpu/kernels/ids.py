"""The CPU code that reads only ids or offsets."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._core.dtypes import INT64, DType
from shoal._runtime.cpu.compiler import Source, inline, kernel
from shoal._runtime.cpu.lib.intrinsics import (
    clamp,
    fill_range,
    in_range,
    maximum,
    minimum,
    trailing_zeros,
)
from shoal._runtime.cpu.lib.lanes import ballot, load, splat, store
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.tuning import LANES


def first_decrease(index: DType) -> Source:
    """The first position in [first, last) whose clamped value is below the one before it, or 0.

    A pass without clamps or an early exit vectorises, and clears nearly every input.
    """

    @kernel(ids=index)
    def search(first: int, last: int, ids: Pointer, low: int, high: int) -> int:
        suspect = False
        for at in range(maximum(first, 1), last):
            suspect |= ids[at] < ids[at - 1]
        if suspect:
            for at in range(maximum(first, 1), last):
                if clamp(ids[at], low, high) < clamp(ids[at - 1], low, high):
                    return at
        return 0

    return search


def expand_offsets(index: DType, label: DType) -> Source:
    """The segment of each row, with -1 and S for the rows outside the offsets."""

    @kernel(offsets=index, ids=label)
    def expand(offsets: Pointer, ids: Pointer, rows: int, segments: int) -> None:
        begin = 0
        for segment in range(-1, segments + 1):
            end = clamp(offsets[segment + 1], 0, rows) if segment < segments else rows
            # Short segments take one whole store, whose excess the later ones overwrite.
            store(ids + begin, rows - begin, splat(segment, LANES))
            fill_range(ids, begin + LANES, end, segment)
            begin = end

    return expand


def count_rows(index: DType) -> Source:
    """The number of rows in each segment."""

    @kernel(ids=index, counts=INT64)
    def count(ids: Pointer, counts: Pointer, rows: int, segments: int) -> None:
        for segment in range(segments):
            counts[segment] = 0
        for row in range(rows):
            if in_range(ids[row], 0, segments):
                counts[np.int64(ids[row])] += 1

    return count


class Boundaries(NamedTuple):
    """Where sorted segments lie. Those that are asked about are below S."""

    segment_of: Callable[..., int]  # a row
    reaches: Callable[..., bool]  # whether a row comes before the end of a segment
    extent: Callable[..., int]  # where a segment that has begun ends, if within a block and `end`


def by_ids() -> Boundaries:
    @inline
    def segment_of(ids: Pointer, row: int, rows: int, segments: int) -> Any:
        return clamp(ids[row], -1, segments)

    @inline
    def reaches(ids: Pointer, segment: int, row: int, rows: int) -> Any:
        return clamp(ids[row], -1, segment + 1) <= segment

    @inline
    def extent(ids: Pointer, segment: int, row: int, end: int, block_rows: int) -> Any:
        later = ballot(load(ids + row, end - row, block_rows) > segment)
        return minimum(row + trailing_zeros(later | 1 << block_rows), end)

    return Boundaries(segment_of, reaches, extent)


def by_offsets() -> Boundaries:
    @inline
    def segment_of(offsets: Pointer, row: int, rows: int, segments: int) -> int:
        low, high = -1, segments
        while low < high:
            middle = (low + high + 1) >> 1
            if clamp(offsets[middle], 0, rows) <= row:
                low = middle
            else:
                high = middle - 1
        return low

    @inline
    def reaches(offsets: Pointer, segment: int, row: int, rows: int) -> Any:
        return row < clamp(offsets[segment + 1], 0, rows)

    @inline
    def extent(offsets: Pointer, segment: int, row: int, end: int, block_rows: int) -> Any:
        return clamp(offsets[segment + 1], 0, minimum(row + block_rows, end))

    return Boundaries(segment_of, reaches, extent)
