"""A least-significant-digit radix sort of rows by id: one stable counting sort per digit.

A buffer holds N keys, followed by the N rows that they came from. It is cut into parts, each with a
private histogram, and a thread takes the parts [first, last). Because the range of the keys is
known and short, this is up to twice as fast as the general sort, and compiles in a fifth of the
time.
"""

from typing import NamedTuple

import numpy as np

from shoal._core.dtypes import DType
from shoal._runtime.cpu.lib.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import clamp, minimum
from shoal._runtime.cpu.lib.memory import fill_range, prefetch, stack_array
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.tuning import CACHE_LINE_BYTES


class Pass(NamedTuple):
    buffer: Pointer
    counts: Pointer  # [part, digit]
    num_rows: int
    part_rows: int
    radix: int
    shift: int  # the lowest bit of this pass's digit


def make_keys(id_dtype: DType, counter: DType) -> Source:
    """Clamp the ids [first, last), and fill the buffer. A skipped row gets the key S."""

    @kernel(ids=id_dtype, clamped=counter, buffer=counter)
    def make(
        first: int,
        last: int,
        ids: Pointer,
        clamped: Pointer,
        buffer: Pointer,
        num_rows: int,
        num_segments: int,
    ) -> None:
        for row in range(first, last):
            segment = clamp(ids[row], -1, num_segments)
            clamped[row] = segment
            buffer[row], buffer[num_rows + row] = num_segments if segment < 0 else segment, row

    return make


def count_digits(counter: DType) -> Source:
    """Write the histogram of the digit for each part."""

    @no_unroll
    @kernel(buffer=counter, counts=counter)
    def count(first: int, last: int, radix_pass: Pass) -> None:
        buffer, counts, num_rows, part_rows, radix, shift = radix_pass
        for part in range(first, last):
            histogram = counts + part * radix
            fill_range(histogram, 0, radix, 0)
            for row in range(part * part_rows, minimum((part + 1) * part_rows, num_rows)):
                histogram[buffer[row] >> shift & radix - 1] += 1

    return count


def scatter_by_digit(counter: DType, max_radix: int) -> Source:
    """Scan the histograms, and move each key and its row to their position in `output`."""
    new_cursors, lead = stack_array(counter, max_radix), CACHE_LINE_BYTES // counter.size

    @no_unroll
    @kernel(buffer=counter, counts=counter, output=counter)
    def scatter(first: int, last: int, radix_pass: Pass, output: Pointer, parts: int) -> None:
        buffer, counts, num_rows, part_rows, radix, shift = radix_pass
        cursors, start = new_cursors(), 0
        for digit in range(radix):
            for part in range(parts):
                if part == first:
                    cursors[digit] = start
                start += counts[part * radix + digit]
        for row in range(first * part_rows, minimum(last * part_rows, num_rows)):
            key = buffer[row]
            at = np.int64(cursors[key >> shift & radix - 1])
            cursors[key >> shift & radix - 1] = at + 1
            prefetch(output + (at + lead), 1)
            prefetch(output + (num_rows + at + lead), 1)
            output[at], output[num_rows + at] = key, buffer[num_rows + row]

    return scatter
