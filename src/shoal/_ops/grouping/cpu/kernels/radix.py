"""CPU kernels that sort rows by id: a stable counting sort on each digit, the lowest first.

A buffer holds N keys and then the N rows that they came from. It is cut into parts, each with its
own counters, and a thread owns a range of parts. On keys of a known, short range this is up to
twice as fast as the general sort, and compiles in a fifth of the time.
"""

import numpy as np

from shoal._core.dtypes import DType
from shoal._runtime.cpu.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.intrinsics import clamp, fill_range, minimum, prefetch, stack_array
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.tuning import CACHE_LINE_BYTES


def make_keys(index: DType, counter: DType) -> Source:
    """Clamp the ids [first, last), and put them in a buffer with S for those that are dropped."""

    @kernel(ids=index, clamped=counter, buffer=counter)
    def make(
        first: int,
        last: int,
        ids: Pointer,
        clamped: Pointer,
        buffer: Pointer,
        rows: int,
        segments: int,
    ) -> None:
        for row in range(first, last):
            segment = clamp(ids[row], -1, segments)
            clamped[row] = segment
            buffer[row], buffer[rows + row] = segments if segment < 0 else segment, row

    return make


def count_digits(counter: DType) -> Source:
    """Count each of the `digits` values of the digit at bit `shift`, in the parts [first, last)."""

    @no_unroll
    @kernel(buffer=counter, counts=counter)
    def count(
        first: int,
        last: int,
        buffer: Pointer,
        counts: Pointer,
        rows: int,
        part_rows: int,
        digits: int,
        shift: int,
    ) -> None:
        for part in range(first, last):
            own = counts + part * digits
            fill_range(own, 0, digits, 0)
            for row in range(part * part_rows, minimum((part + 1) * part_rows, rows)):
                own[buffer[row] >> shift & digits - 1] += 1

    return count


def move_by_digit(counter: DType, max_digits: int) -> Source:
    """Move the parts [first, last) of `buffer` to their places in `moved`."""
    cursors, lead = stack_array(counter, max_digits), CACHE_LINE_BYTES // counter.size

    @no_unroll
    @kernel(buffer=counter, counts=counter, moved=counter)
    def move(
        first: int,
        last: int,
        buffer: Pointer,
        counts: Pointer,
        rows: int,
        part_rows: int,
        digits: int,
        shift: int,
        moved: Pointer,
        parts: int,
    ) -> None:
        places, start = cursors(), 0
        for digit in range(digits):
            for part in range(parts):
                if part == first:
                    places[digit] = start
                start += counts[part * digits + digit]
        for row in range(first * part_rows, minimum(last * part_rows, rows)):
            key = buffer[row]
            place = np.int64(places[key >> shift & digits - 1])
            places[key >> shift & digits - 1] = place + 1
            prefetch(moved + (place + lead), 1)
            prefetch(moved + (rows + place + lead), 1)
            moved[place], moved[rows + place] = key, buffer[rows + row]

    return move
