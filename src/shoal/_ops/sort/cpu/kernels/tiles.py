"""The CPU kernel that copies columns to the rows of a tile, and back."""

from shoal._core.dtypes import DType
from shoal._runtime.cpu.lib.compiler import Source, kernel
from shoal._runtime.cpu.lib.integers import minimum, select
from shoal._runtime.cpu.lib.memory import prefetch
from shoal._runtime.cpu.lib.pointers import Pointer

# This many rows are copied together. More could evict each other from one set of the L1 cache.
_ROWS = 8
# The prefetch distance in rows. No hardware prefetcher follows rows that are pages apart.
_AHEAD = 24


def copy_columns(word: DType) -> Source:
    """Copy the rows [begin, end) of `count` columns from `first`, counted over all `matrices`."""

    @kernel(matrices=word, tile=word)
    def run(
        begin: int,
        end: int,
        matrices: Pointer,
        tile: Pointer,
        length: int,
        width: int,
        first: int,
        count: int,
        to_tile: int,
    ) -> None:
        start, first_column = first // width * length * width + first % width, first % width
        source_step, target_step = select(to_tile != 0, width, 1), select(to_tile != 0, 1, width)
        for top in range(begin, end, _ROWS):
            at, column, rows = start + top * width, first_column, minimum(_ROWS, end - top)
            for number in range(count):
                prefetch(matrices + (at + (_AHEAD + number % _ROWS) * width), 1)
                strided, packed = matrices + at, tile + (number * length + top)
                source, target = (strided, packed) if to_tile else (packed, strided)
                if rows == _ROWS:
                    for row in range(_ROWS):
                        target[row * target_step] = source[row * source_step]
                else:
                    for row in range(rows):
                        target[row * target_step] = source[row * source_step]
                wraps = column + 1 == width
                at += select(wraps, (length - 1) * width + 1, 1)
                column = select(wraps, 0, column + 1)

    return run
