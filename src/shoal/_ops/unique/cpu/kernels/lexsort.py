"""CPU kernels that sort rows in lexicographic order.

As many leading columns as fit are packed into one int64 key per row, and the caller sorts those
keys. If there are more columns, rows with equal keys are then ordered by a bottom-up merge sort.
"""

from shoal._core.dtypes import INT64, DType
from shoal._ops.unique.cpu.records import Runs
from shoal._runtime.cpu.lib.compiler import Source, forceinline, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import minimum
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.sort_keys import key_at


def pack_columns(value: DType) -> Source:
    """Pack the first `columns` of the rows [begin, end), each as `key - low` in `bits` bits."""

    @no_unroll
    @kernel(x=value, packed=INT64)
    def run(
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
            key = 0
            for at in range(row * width, row * width + columns):
                key = (key << bits) | (key_at(x, at, 0) - low)
            packed[row] = key

    return run


def break_ties(value: DType, position: DType) -> Source:
    """Merge-sort the `order` of each run of equal `packed` keys that starts in [begin, end)."""

    @forceinline
    def precedes(x: Pointer, width: int, row: int, other: int) -> bool:
        for column in range(width):
            left, right = key_at(x, row * width + column, 0), key_at(x, other * width + column, 0)
            if left != right:
                return bool(left < right)
        return False

    @no_unroll
    @kernel(items=value, order=position, packed=INT64, spare=position)
    def run(begin: int, end: int, rows: Runs, packed: Pointer, spare: Pointer) -> None:
        x, order, _, _, _, count, width = rows
        for start in range(begin, end):
            if start and packed[start] == packed[start - 1]:
                continue
            stop, size = start + 1, 1
            while stop < count and packed[stop] == packed[start]:
                stop += 1
            while size < stop - start:
                for pair in range((stop - start + size - 1) // (2 * size)):
                    middle = start + (2 * pair + 1) * size
                    if not precedes(x, width, order[middle], order[middle - 1]):
                        continue
                    for at in range(middle - size, middle):
                        spare[at] = order[at]
                    left, right, limit = middle - size, middle, minimum(middle + size, stop)
                    while left < middle:
                        at = left + right - middle
                        if right < limit and precedes(x, width, order[right], spare[left]):
                            order[at], right = order[right], right + 1
                        else:
                            order[at], left = spare[left], left + 1
                size *= 2

    return run
