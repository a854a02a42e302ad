"""CPU kernels that put rows in lexicographic order.

As many leading columns as fit are packed into one int64 for each row, and those are sorted. Rows
that tie on them, if there are more columns, are then merged by comparing the rest.
"""

from shoal._core.dtypes import INT64, DType
from shoal._runtime.cpu.compiler import Source, forceinline, kernel, no_unroll
from shoal._runtime.cpu.lib.intrinsics import minimum
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.sort_keys import key_at


def pack_columns(value: DType) -> Source:
    """Pack the rows [begin, end), giving `bits` to each key's offset from `low`."""

    @no_unroll
    @kernel(x=value, packed=INT64)
    def pack(
        begin: int,
        end: int,
        x: Pointer,
        packed: Pointer,
        width: int,
        columns: int,
        low: int,
        bits: int,
    ) -> None:
        for row in range(begin, end):
            word = 0
            for at in range(row * width, row * width + columns):
                word = (word << bits) | (key_at(x, at, 0) - low)
            packed[row] = word

    return pack


def settle_ties(value: DType, position: DType) -> Source:
    """Merge sort, in `order`, each run of equal `packed` words that starts in [begin, end)."""

    @forceinline
    def precedes(x: Pointer, width: int, row: int, other: int) -> bool:
        for column in range(width):
            left, right = key_at(x, row * width + column, 0), key_at(x, other * width + column, 0)
            if left != right:
                return bool(left < right)
        return False

    @no_unroll
    @kernel(x=value, packed=INT64, order=position, spare=position)
    def settle(
        begin: int,
        end: int,
        x: Pointer,
        packed: Pointer,
        order: Pointer,
        spare: Pointer,
        count: int,
        width: int,
    ) -> None:
        for start in range(begin, end):
            if start and packed[start] == packed[start - 1]:
                continue
            stop, span = start + 1, 1
            while stop < count and packed[stop] == packed[start]:
                stop += 1
            while span < stop - start:
                for pair in range((stop - start + span - 1) // (2 * span)):
                    middle = start + (2 * pair + 1) * span
                    if not precedes(x, width, order[middle], order[middle - 1]):
                        continue
                    for at in range(middle - span, middle):
                        spare[at] = order[at]
                    left, right, limit = middle - span, middle, minimum(middle + span, stop)
                    while left < middle:
                        at = left + right - middle
                        if right < limit and precedes(x, width, order[right], spare[left]):
                            order[at], right = order[right], right + 1
                        else:
                            order[at], left = spare[left], left + 1
                span *= 2

    return settle
