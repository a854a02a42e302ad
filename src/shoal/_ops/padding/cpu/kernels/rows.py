"""CPU kernels that copy rows to and from a padded array.

A slot is a row of the padded array: slot `s * L + j` holds row `j` of segment `s`. The kernels that
copy take a range of the rows that they write, which may begin and end inside a segment. The part of
a segment in that range is one contiguous copy. It is rounded up to whole vectors while the range
has room, and later stores overwrite the excess. So a short segment takes no branch on its length.
"""

from collections.abc import Callable

import numpy as np

from shoal._core.dtypes import INT64, UINT8, DType
from shoal._ops.grouping.cpu.kernels.ids import boundaries_from_offsets
from shoal._runtime.cpu.lib.compiler import Source, forceinline, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import clamp, in_range, minimum, select
from shoal._runtime.cpu.lib.lanes import load, splat, store
from shoal._runtime.cpu.lib.memory import address_of, fill_range
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.tuning import CACHE_LINE_BYTES


def _copier(value: DType) -> Callable[[Pointer, Pointer, int, int], None]:
    lanes = CACHE_LINE_BYTES // value.size

    @forceinline
    def copy(target: Pointer, source: Pointer, count: int, room: int) -> None:
        """Copy at least `count` elements and at most `room`."""
        store(target, room, load(source, room, lanes))
        for at in range(lanes, count, lanes):
            store(target + at, room - at, load(source + at, room - at, lanes))

    return copy


def _filler(value: DType) -> Callable[[Pointer, int, int, int], None]:
    lanes = CACHE_LINE_BYTES // value.size

    @forceinline
    def fill(target: Pointer, bits: int, count: int, room: int) -> None:
        """Set at least `count` elements and at most `room`."""
        store(target, room, splat(bits, lanes))
        for at in range(lanes, count, lanes):
            store(target + at, room - at, splat(bits, lanes))

    return fill


def find_slots(id_dtype: DType, slot_dtype: DType) -> Source:
    """Write the slot of each row, or -1 if it has none, and the offsets of the sorted rows."""

    @no_unroll
    @kernel(ids=id_dtype, offsets=INT64, slots=slot_dtype)
    def find(
        ids: Pointer,
        offsets: Pointer,
        num_rows: int,
        num_segments: int,
        slots: Pointer,
        max_length: int,
    ) -> None:
        fill_range(offsets, 0, num_segments + 1, 0)
        counts = offsets + 1
        for row in range(num_rows):
            slot = -1
            if in_range(ids[row], 0, num_segments):
                segment = np.int64(ids[row])
                place = counts[segment]
                counts[segment] = place + 1
                slot = select(place < max_length, segment * max_length + place, slot)
            slots[row] = slot
        for at in range(num_segments):
            counts[at] += offsets[at]

    return find


def pad_rows(value: DType, offset: DType) -> Source:
    """Write the slots [first, last) of `padded` and of `mask`.

    `mask` may be absent. If `data` is absent, only the padding is written to `padded`.
    """
    copy, fill, fill_mask = _copier(value), _filler(value), _filler(UINT8)

    @no_unroll
    @kernel(data=value, offsets=offset, padded=value, mask=UINT8)
    def pad(
        first: int,
        last: int,
        data: Pointer,
        offsets: Pointer,
        padded: Pointer,
        mask: Pointer,
        num_rows: int,
        max_length: int,
        width: int,
        bits: int,
    ) -> None:
        slot, segment = first, first // max_length
        place = first - segment * max_length
        while slot < last:
            count = minimum(max_length - place, last - slot)
            row = clamp(offsets[segment], 0, num_rows) + place
            kept = clamp(clamp(offsets[segment + 1], 0, num_rows) - row, 0, count)
            if address_of(data):
                room = clamp(num_rows - row, 0, last - slot) * width
                copy(padded + slot * width, data + row * width, kept * width, room)
            gap = slot + kept
            fill(padded + gap * width, bits, (count - kept) * width, (last - gap) * width)
            if address_of(mask):
                fill_mask(mask + slot, 1, kept, last - slot)
                fill_mask(mask + gap, 0, count - kept, last - gap)
            slot, segment, place = slot + count, segment + 1, 0

    return pad


def unpad_rows(value: DType, offset: DType) -> Source:
    """Write the rows [first, last) of `data`."""
    copy, fill, segment_of = _copier(value), _filler(value), boundaries_from_offsets().segment_of

    @no_unroll
    @kernel(padded=value, offsets=offset, data=value)
    def unpad(
        first: int,
        last: int,
        padded: Pointer,
        offsets: Pointer,
        data: Pointer,
        num_rows: int,
        num_segments: int,
        max_length: int,
        width: int,
        bits: int,
    ) -> None:
        row, segment = first, segment_of(offsets, first, num_rows, num_segments)
        while row < last:
            # The segments -1 and S hold the skipped rows, and keep none.
            end = clamp(offsets[segment + 1], 0, last) if segment < num_segments else last
            if 0 <= segment < num_segments:
                place = row - clamp(offsets[segment], 0, num_rows)
                slot, kept = segment * max_length + place, clamp(max_length - place, 0, end - row)
                room = clamp(num_segments * max_length - slot, 0, last - row) * width
                copy(data + row * width, padded + slot * width, kept * width, room)
                row += kept
            if row < end:
                fill(data + row * width, bits, (end - row) * width, (last - row) * width)
            row, segment = end, segment + 1

    return unpad
