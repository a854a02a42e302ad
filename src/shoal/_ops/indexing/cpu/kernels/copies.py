"""CPU kernels that copy elements by index, and that copy indices while checking them."""

import numpy as np

from shoal._core.dtypes import DType
from shoal._runtime.cpu.lib.compiler import Source, kernel
from shoal._runtime.cpu.lib.integers import in_range, maximum, minimum
from shoal._runtime.cpu.lib.pointers import Pointer


def take_or_put(value: DType, index: DType, is_put: bool, unit_width: bool) -> Source:
    """Copy `width` elements for each index of the tasks [begin, end).

    A task is `per_task` consecutive indices. A batch entry has `k` indices into `length` entries.
    """

    @kernel(source=value, indices=index, target=value)
    def run(
        begin: int,
        end: int,
        source: Pointer,
        indices: Pointer,
        target: Pointer,
        per_task: int,
        k: int,
        length: int,
        width: int,
        fill: int,
    ) -> None:
        width, start, stop = 1 if unit_width else width, begin * per_task, end * per_task
        for batch in range(start // k, (stop + k - 1) // k):
            for at in range(maximum(start, batch * k), minimum(stop, (batch + 1) * k)):
                if in_range(indices[at], 0, length):
                    direct, indexed = at * width, (batch * length + np.int64(indices[at])) * width
                    read, written = (direct, indexed) if is_put else (indexed, direct)
                    for column in range(width):
                        target[written + column] = source[read + column]
                elif not is_put:
                    for column in range(width):
                        target[at * width + column] = fill

    return run


def copy_checked(index: DType, narrow: DType) -> Source:
    """Copy the indices [begin, end). Return 1 + the position of the first bad one, or 0."""

    @kernel(indices=index, copy=narrow)
    def run(
        begin: int, end: int, indices: Pointer, copy: Pointer, limit: int, sorted_length: int
    ) -> int:
        # These two loops have no early exit, so they vectorize. Nearly every input passes them.
        suspect = False
        for at in range(begin, end):
            copy[at] = indices[at]
            suspect |= not in_range(indices[at], 0, limit)
        if sorted_length:
            for at in range(maximum(begin, 1), end):
                suspect |= indices[at] < indices[at - 1]
        if suspect:
            for at in range(begin, end):
                if not in_range(indices[at], 0, limit):
                    return at + 1
                if sorted_length and at % sorted_length and indices[at] < indices[at - 1]:
                    return at + 1
        return 0

    return run
