"""The CPU kernel that copies slices to a tile and back."""

from typing import Any

from llvmlite import ir
from numba import types

from shoal._core.dtypes import DType
from shoal._runtime.cpu.lib.compiler import Source, inline, kernel
from shoal._runtime.cpu.lib.instructions import LONG, shuffle
from shoal._runtime.cpu.lib.integers import minimum
from shoal._runtime.cpu.lib.lanes import load, store
from shoal._runtime.cpu.lib.memory import prefetch
from shoal._runtime.cpu.lib.pointers import Pointer, intrinsic
from shoal._runtime.cpu.tuning import CACHE_LINE_BYTES

# The shuffles of x86 and Arm are fastest within this many bytes.
_SHUFFLE_BYTES = 16
# The prefetch distance along each row. The hardware does not follow so many rows at once.
_LEAD_LINES = 4


def transpose(word: DType, single: bool) -> Source:
    """Transpose the blocks [first, last) of a matrix, whose entries have `words` words each."""
    across = _SHUFFLE_BYTES // word.size
    down, line = 2 * across, CACHE_LINE_BYTES // word.size

    @inline
    def transpose_square(
        source: Pointer, stride: int, target: Pointer, rows: int, height: int, breadth: int
    ) -> None:
        for y in range(0, height, down):
            for row in range(y, y + down):
                prefetch(source + (row * stride + _LEAD_LINES * line), 1)
            for x in range(0, breadth, across):
                _transpose_patch(source + (y * stride + x), stride, target + (x * rows + y), rows)

    @kernel(source=word, target=word)
    def run(
        first: int,
        last: int,
        source: Pointer,
        target: Pointer,
        rows: int,
        columns: int,
        stride: int,
        words: int,
        block: int,
    ) -> None:
        blocks_across = (columns + block - 1) // block
        # Squares with a side of one cache line use each line that they read or write at once.
        height, breadth = minimum(rows & -down, line), minimum(columns & -across, line)
        for number in range(first, last):
            top, left = number // blocks_across * block, number % blocks_across * block
            bottom, right = minimum(top + block, rows), minimum(left + block, columns)
            if single and height and breadth:
                # A square that would cross the edge of the matrix moves back inside it.
                for start in range((bottom - top + height - 1) // height):
                    row = minimum(top + start * height, rows - height)
                    for begin in range((right - left + breadth - 1) // breadth):
                        column = minimum(left + begin * breadth, columns - breadth)
                        square, copy = (
                            source + (row * stride + column),
                            target + (column * rows + row),
                        )
                        if height == line and breadth == line:  # These loops unroll.
                            transpose_square(square, stride, copy, rows, line, line)
                        else:
                            transpose_square(square, stride, copy, rows, height, breadth)
                continue
            for row in range(top, bottom):
                for column in range(left, right):
                    entry = source + (row * stride + column) * words
                    copy = target + (column * rows + row) * words
                    if single:
                        copy[0] = entry[0]
                    elif words < across:
                        for at in range(words):
                            copy[at] = entry[at]
                    else:
                        for step in range(0, words, across):
                            at = minimum(step, words - across)
                            store(copy + at, across, load(entry + at, across, across))

    return run


@intrinsic
def _transpose_patch(typing: Any, source: Any, stride: Any, target: Any, target_stride: Any) -> Any:
    """Transpose two squares with rows of 16 bytes, one above the other, in the same vectors."""
    size = source.element.size
    side = _SHUFFLE_BYTES // size
    half = side // 2

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def address(matrix: Any, row: int, lanes: int) -> Any:
            start, step = matrix
            vector = ir.VectorType(ir.IntType(8 * size), lanes)
            pointer = builder.gep(start, [builder.mul(step, LONG(row))])
            return builder.bitcast(pointer, vector.as_pointer())

        def interleave(pair: Any, start: int) -> Any:
            left, right = pair
            lanes = [square + start + at for square in (0, side) for at in range(half)]
            return shuffle(builder, left, right, [x + y for x in lanes for y in (0, 2 * side)])

        loaded = [builder.load(address(args[:2], row, side), align=1) for row in range(2 * side)]
        pairs = zip(loaded[:side], loaded[side:], strict=True)
        vectors = [shuffle(builder, upper, lower, range(2 * side)) for upper, lower in pairs]
        for _ in range(half.bit_length()):
            vectors = [interleave(vectors[at::half], x) for at in range(half) for x in (0, half)]
        for row, vector in enumerate(vectors):
            builder.store(vector, address(args[2:], row, 2 * side), align=1)

    return types.void(source, types.int64, target, types.int64), emit
