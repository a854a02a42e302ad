"""CPU kernels that copy rows to and from a padded array.

A slot is a row of the padded array: slot `s * L + j` holds row `j` of segment `s`. Both kernels
take a range of the rows that they write, which may begin and end inside a segment. If the ragged
rows are in order, the part of a segment in that range is one contiguous copy. Otherwise each row is
found through the permutation `order`.
"""

from collections.abc import Callable

from shoal._core.dtypes import INT64, UINT8, DType
from shoal._ops.grouping.cpu.kernels.ids import boundaries_from_offsets
from shoal._runtime.cpu.lib.compiler import Source, forceinline, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import clamp, minimum
from shoal._runtime.cpu.lib.lanes import load, splat, store
from shoal._runtime.cpu.lib.memory import address_of
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.tuning import CACHE_LINE_BYTES


def _copier(value: DType) -> Callable[[Pointer, Pointer, int], None]:
    lanes = CACHE_LINE_BYTES // value.size

    @forceinline
    def copy(target: Pointer, source: Pointer, count: int) -> None:
        if count == 1:
            target[0] = source[0]
            return
        for at in range(0, count, lanes):
            store(target + at, count - at, load(source + at, count - at, lanes))

    return copy


def _filler(value: DType) -> Callable[[Pointer, int, int], None]:
    lanes = CACHE_LINE_BYTES // value.size

    @forceinline
    def fill(target: Pointer, count: int, bits: int) -> None:
        for at in range(0, count, lanes):
            store(target + at, count - at, splat(bits, lanes))

    return fill


def pad_rows(value: DType, index: DType) -> Source:
    """Write the slots [first, last) of `padded`, and of `mask` unless that is absent."""
    copy, fill, fill_mask = _copier(value), _filler(value), _filler(UINT8)

    @no_unroll
    @kernel(data=value, offsets=INT64, order=index, padded=value, mask=UINT8)
    def pad(
        first: int,
        last: int,
        data: Pointer,
        offsets: Pointer,
        order: Pointer,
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
            position = clamp(offsets[segment], 0, num_rows) + place
            kept = clamp(clamp(offsets[segment + 1], 0, num_rows) - position, 0, count)
            target = padded + slot * width
            if address_of(order):
                for at in range(kept):
                    copy(target + at * width, data + order[position + at] * width, width)
            else:
                copy(target, data + position * width, kept * width)
            fill(target + kept * width, (count - kept) * width, bits)
            if address_of(mask):
                fill_mask(mask + slot, kept, 1)
                fill_mask(mask + (slot + kept), count - kept, 0)
            slot, segment, place = slot + count, segment + 1, 0

    return pad


def unpad_rows(value: DType, index: DType) -> Source:
    """Write the rows of `data` that have the positions [first, last) in the order of segments."""
    copy, fill, segment_of = _copier(value), _filler(value), boundaries_from_offsets().segment_of

    @no_unroll
    @kernel(padded=value, offsets=INT64, order=index, data=value)
    def unpad(
        first: int,
        last: int,
        padded: Pointer,
        offsets: Pointer,
        order: Pointer,
        data: Pointer,
        num_rows: int,
        num_segments: int,
        max_length: int,
        width: int,
        bits: int,
    ) -> None:
        position, segment = first, segment_of(offsets, first, num_rows, num_segments)
        while position < last:
            # The segments -1 and S hold the skipped rows, and keep none.
            end = clamp(offsets[segment + 1], 0, last) if segment < num_segments else last
            kept, source = 0, padded
            if 0 <= segment < num_segments:
                place = position - clamp(offsets[segment], 0, num_rows)
                kept = clamp(max_length - place, 0, end - position)
                source = padded + (segment * max_length + place) * width
            if address_of(order):
                for at in range(kept):
                    copy(data + order[position + at] * width, source + at * width, width)
                for at in range(position + kept, end):
                    fill(data + order[at] * width, width, bits)
            else:
                copy(data + position * width, source, kept * width)
                fill(data + (position + kept) * width, (end - position - kept) * width, bits)
            position, segment = end, segment + 1

    return unpad
