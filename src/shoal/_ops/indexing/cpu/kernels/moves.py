"""The CPU kernel that takes entries from an axis, or places them on it."""

import numpy as np

from shoal._core.dtypes import DType
from shoal._runtime.cpu.compiler import Source, kernel
from shoal._runtime.cpu.lib.intrinsics import in_range, maximum, minimum
from shoal._runtime.cpu.lib.pointers import Pointer


def move_entries(value: DType, index: DType, places: bool, narrow: bool) -> Source:
    """Move the entries of the positions [`first * step`, `last * step`), counted over the batch.

    Each row has `count` positions on an axis of `length`. A `narrow` entry is one element.
    """

    @kernel(source=value, positions=index, target=value)
    def move(
        first: int,
        last: int,
        source: Pointer,
        positions: Pointer,
        target: Pointer,
        step: int,
        count: int,
        length: int,
        width: int,
    ) -> None:
        width, begin, end = 1 if narrow else width, first * step, last * step
        for row in range(begin // count, (end + count - 1) // count):
            for at in range(maximum(begin, row * count), minimum(end, (row + 1) * count)):
                if in_range(positions[at], 0, length):
                    listed, named = at * width, (row * length + np.int64(positions[at])) * width
                    read, written = (listed, named) if places else (named, listed)
                    for column in range(width):
                        target[written + column] = source[read + column]
                elif not places:
                    for column in range(width):
                        target[at * width + column] = 0

    return move
