"""CPU kernels that subtract offsets into lengths, and that sum lengths into offsets."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._core.dtypes import INT64, DType
from shoal._core.sizes import SIZE_LIMIT
from shoal._runtime.cpu.lib.compiler import Source, inline, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import clamp, in_range, maximum, minimum
from shoal._runtime.cpu.lib.memory import fill_range
from shoal._runtime.cpu.lib.pointers import Pointer


def _length_reader(are_lengths: bool) -> Callable[[Pointer, int, int], Any]:
    @inline
    def length_of(source: Pointer, segment: int, num_rows: int) -> Any:
        start = clamp(source[segment], 0, num_rows)
        return start if are_lengths else clamp(source[segment + 1], 0, num_rows) - start

    return length_of


def write_lengths(source_dtype: DType, output_dtype: DType, are_lengths: bool) -> Source:
    """Write the lengths of the segments [first, last), each `width` times."""
    length_of = _length_reader(are_lengths)

    @kernel(source=source_dtype, output=output_dtype)
    def write(
        first: int, last: int, source: Pointer, output: Pointer, num_rows: int, width: int
    ) -> None:
        if width == 1:
            for segment in range(first, last):
                output[segment] = length_of(source, segment, num_rows)
            return
        for segment in range(first, last):
            fill_range(output + segment * width, 0, width, length_of(source, segment, num_rows))

    return write


def find_longest(source_dtype: DType, are_lengths: bool) -> Source:
    """Write the greatest length in each of the parts [first, last)."""
    length_of = _length_reader(are_lengths)

    @kernel(source=source_dtype, maxima=INT64)
    def find(
        first: int,
        last: int,
        source: Pointer,
        maxima: Pointer,
        num_rows: int,
        num_segments: int,
        part_size: int,
    ) -> None:
        for part in range(first, last):
            longest = 0
            for segment in range(part * part_size, minimum((part + 1) * part_size, num_segments)):
                longest = maximum(longest, length_of(source, segment, num_rows))
            maxima[part] = longest

    return find


def sum_parts(length_dtype: DType) -> Source:
    """Sum each of the parts [first, last). A negative length or an overflow gives `SIZE_LIMIT`."""

    @no_unroll
    @kernel(lengths=length_dtype, totals=INT64)
    def add(
        first: int, last: int, lengths: Pointer, totals: Pointer, count: int, part_size: int
    ) -> None:
        for part in range(first, last):
            # Unsigned sums may wrap, but not before one of them has set a high bit.
            total = bits = np.uint64(0)
            for at in range(part * part_size, minimum((part + 1) * part_size, count)):
                length = np.uint64(np.int64(lengths[at]))
                total += length
                bits |= length | total
            totals[part] = np.int64(total) if in_range(bits, 0, SIZE_LIMIT) else SIZE_LIMIT

    return add


def write_offsets(length_dtype: DType, offset_dtype: DType) -> Source:
    """Write the end of each segment in the parts [first, last), given the total of each part."""

    @no_unroll
    @kernel(lengths=length_dtype, offsets=offset_dtype, totals=INT64)
    def scan(
        first: int,
        last: int,
        lengths: Pointer,
        offsets: Pointer,
        totals: Pointer,
        count: int,
        part_size: int,
    ) -> None:
        if first == 0:
            offsets[0] = 0
        offset = np.int64(0)
        for part in range(first):
            offset += totals[part]
        for at in range(first * part_size, minimum(last * part_size, count)):
            offset += np.int64(lengths[at])
            offsets[at + 1] = offset

    return scan
