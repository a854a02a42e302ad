"""CPU kernels that read only ids or offsets, and the search for the ends of sorted segments."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types

from shoal._core.dtypes import INT64, DType
from shoal._runtime.cpu.lib.compiler import Source, inline, kernel, no_unroll
from shoal._runtime.cpu.lib.gathers import partition_order
from shoal._runtime.cpu.lib.integers import bit_count, clamp, in_range, maximum, minimum
from shoal._runtime.cpu.lib.lanes import LanesType, any_true, ballot, load, splat, store
from shoal._runtime.cpu.lib.memory import fill_range
from shoal._runtime.cpu.lib.pointers import Pointer, typed
from shoal._runtime.cpu.tuning import LANES

# `list_changes` stops once it has this many. A longer list takes more cache, and fewer calls.
MIN_CHANGES = 512
# It compares this many neighbours at once, and lists them a byte of flags at a time.
_COMPARED, _LISTED = 32, 8
MAX_CHANGES = MIN_CHANGES + _COMPARED + _LISTED


def first_decrease(id_dtype: DType) -> Source:
    """Return the first position in [first, last) where the clamped ids decrease, or 0."""

    @kernel(ids=id_dtype)
    def search(first: int, last: int, ids: Pointer, low: int, high: int) -> int:
        # A pass without clamps or an early exit vectorizes, and settles nearly every input.
        suspect = False
        for at in range(maximum(first, 1), last):
            suspect |= ids[at] < ids[at - 1]
        if suspect:
            for at in range(maximum(first, 1), last):
                if clamp(ids[at], low, high) < clamp(ids[at - 1], low, high):
                    return at
        return 0

    return search


@typed(lambda flags: LanesType(types.int64, _LISTED)(types.int64))
def _set_bits(builder: Any, flags: Any) -> Any:
    return partition_order(builder, flags, _LISTED)


def list_changes(id_dtype: DType) -> Source:
    """List the first positions in [first, last] whose next id differs, and return their number.

    `last` always counts as one. For ids these are the last rows of segments, and for offsets the
    segments that have rows. Return 0 if the ids decrease once they are clamped to [`low`, `high`].
    """

    @kernel(ids=id_dtype, changes=INT64)
    def find(first: int, last: int, ids: Pointer, changes: Pointer, low: int, high: int) -> int:
        size = 0
        while first < last:
            own = load(ids + first, last - first, _COMPARED)
            following = load(ids + first + 1, last - first, _COMPARED)
            flags = ballot(own != following)
            if flags:
                if any_true(following < own):
                    for at in range(first, minimum(first + _COMPARED, last)):
                        if clamp(ids[at + 1], low, high) < clamp(ids[at], low, high):
                            return 0
                for lane in range(0, _COMPARED, _LISTED):
                    byte = flags >> lane & 255
                    store(changes + size, _LISTED, _set_bits(byte) + (first + lane))
                    size += bit_count(byte)
                if size >= MIN_CHANGES:
                    return size
            first += _COMPARED
        changes[size] = last
        return size + 1

    return find


def expand_offsets(offset_dtype: DType, id_dtype: DType) -> Source:
    """Write the segments of the rows [first, last), with -1 and S for those outside the offsets."""
    segment_of = boundaries_from_offsets().segment_of

    @no_unroll
    @kernel(offsets=offset_dtype, ids=id_dtype)
    def expand(
        first: int, last: int, offsets: Pointer, ids: Pointer, num_rows: int, num_segments: int
    ) -> None:
        begin, segment = first, segment_of(offsets, first, num_rows, num_segments)
        while begin < last:
            end = clamp(offsets[segment + 1], 0, last) if segment < num_segments else last
            # A short segment takes one full vector store, and later segments overwrite the excess.
            store(ids + begin, last - begin, splat(segment, LANES))
            fill_range(ids, begin + LANES, end, segment)
            begin, segment = end, segment + 1

    return expand


def widen_offsets(offset_dtype: DType) -> Source:
    """Copy the offsets [first, last) to int64, clamped to [0, N]."""

    @kernel(offsets=offset_dtype, wide=INT64)
    def widen(first: int, last: int, offsets: Pointer, wide: Pointer, num_rows: int) -> None:
        for at in range(first, last):
            wide[at] = clamp(offsets[at], 0, num_rows)

    return widen


def find_offsets(id_dtype: DType) -> Source:
    """Write the offsets that equal one of the rows [first, last), of which there are N + 1.

    Return 1 at once if the ids are not sorted with the skipped rows last, and otherwise 0. With
    `by_row`, the segments are renumbered as `numbers_by_row` describes.
    """

    @inline
    def key_at(ids: Pointer, row: int, num_rows: int, num_segments: int) -> int:
        is_kept = row < num_rows and in_range(ids[row], 0, num_segments)
        return int(np.int64(ids[row])) if is_kept else num_segments

    @no_unroll
    @kernel(ids=id_dtype, offsets=INT64)
    def find(
        first: int,
        last: int,
        ids: Pointer,
        offsets: Pointer,
        num_rows: int,
        num_segments: int,
        by_row: int,
    ) -> int:
        previous = key_at(ids, first - 1, num_rows, num_segments) if first else -1
        for row in range(first, last):
            key = key_at(ids, row, num_rows, num_segments)
            if key != previous:
                if key < previous:
                    return 1
                low, high = previous + 1, key
                if by_row:
                    low, high = row, num_rows if key == num_segments else row
                    while low > 1 and key_at(ids, low - 2, num_rows, num_segments) == previous:
                        low -= 1
                fill_range(offsets, low, high + 1, row)
                previous = key
        return 0

    return find


def count_rows(id_dtype: DType) -> Source:
    @kernel(ids=id_dtype, counts=INT64)
    def count(ids: Pointer, counts: Pointer, num_rows: int, num_segments: int) -> None:
        for segment in range(num_segments):
            counts[segment] = 0
        for row in range(num_rows):
            if in_range(ids[row], 0, num_segments):
                counts[np.int64(ids[row])] += 1

    return count


class Boundaries(NamedTuple):
    """Inline functions that locate sorted segments."""

    segment_of: Callable[..., int]  # the segment of a row, clamped to [-1, S]
    segment_at: Callable[..., int]  # the same for a position from `list_changes`
    # The segment at such a position, without a clamp, and its rows among [begin, end).
    run_at: Callable[..., tuple[int, int, int]]


def boundaries_from_ids() -> Boundaries:
    @inline
    def segment_of(ids: Pointer, row: int, num_rows: int, num_segments: int) -> Any:
        return clamp(ids[row], -1, num_segments)

    @inline
    def segment_at(ids: Pointer, change: int, num_segments: int) -> Any:
        return clamp(ids[change], -1, num_segments)

    @inline
    def run_at(ids: Pointer, change: int, begin: int, end: int) -> Any:
        return np.int64(ids[change]), begin, change + 1

    return Boundaries(segment_of, segment_at, run_at)


def boundaries_from_offsets() -> Boundaries:
    @inline
    def segment_of(offsets: Pointer, row: int, num_rows: int, num_segments: int) -> int:
        low, high = -1, num_segments
        while low < high:
            middle = (low + high + 1) >> 1
            if clamp(offsets[middle], 0, num_rows) <= row:
                low = middle
            else:
                high = middle - 1
        return low

    @inline
    def segment_at(offsets: Pointer, change: int, num_segments: int) -> Any:
        return change

    @inline
    def run_at(offsets: Pointer, change: int, begin: int, end: int) -> Any:
        return change, clamp(offsets[change], begin, end), clamp(offsets[change + 1], begin, end)

    return Boundaries(segment_of, segment_at, run_at)
