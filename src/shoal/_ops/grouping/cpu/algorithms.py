"""The CPU algorithms that turn one form of ids into another."""

from shoal._core.algorithm import Algorithm
from shoal._core.arrays import Spec
from shoal._core.dtypes import counter_dtype
from shoal._core.sizes import Arena, ceil_div, prev_power_of_2
from shoal._ops.grouping.cpu.base import ByRow
from shoal._ops.grouping.cpu.kernels import radix
from shoal._ops.grouping.op import ExpandOffsets, Group
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue

# Longer digits take fewer passes, but write to more places at once than the cache holds.
MAX_DIGIT_BITS = 11
# More parts feed more threads, but each has counters to clear and to sum.
MAX_PARTS = 16
MIN_PART_ROWS = 1 << 15


class RadixGroup(Algorithm):
    name = "radix_sort"

    def __init__(self, params: Group, ids: Spec) -> None:
        self._rows, self._segments = rows, segments = ids.shape[0], params.num_segments
        self.accumulator = counter = counter_dtype(rows, segments)
        bits = max(segments.bit_length(), 1)
        digit_bits = ceil_div(bits, ceil_div(bits, MAX_DIGIT_BITS))
        self._shifts, self._row_bytes = range(0, bits, digit_bits), rows * counter.size
        self._parts = min(prev_power_of_2(rows // MIN_PART_ROWS) or 1, MAX_PARTS)
        self._sizes = rows, ceil_div(rows, self._parts), 1 << digit_bits

        arena = Arena()
        arena.take(2 * self._row_bytes)
        self._counts = arena.take(self._parts * counter.size << digit_bits)
        self.workspace_bytes = arena.size
        self._make = Kernel(radix.make_keys, ids.dtype, counter)
        self._count = Kernel(radix.count_digits, counter)
        self._move = Kernel(radix.move_by_digit, counter, 1 << MAX_DIGIT_BITS)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        (ids, grouped), traffic, parts = operands, 4 * self._row_bytes, self._parts
        buffer, spare = grouped + self._row_bytes, workspace
        if len(self._shifts) % 2:
            buffer, spare = spare, buffer
        queue.parallel(
            self._make, self._rows, traffic, ids, grouped, buffer, self._rows, self._segments
        )
        for shift in self._shifts:
            digit = buffer, workspace + self._counts, *self._sizes, shift
            queue.parallel(self._count, parts, self._row_bytes, *digit)
            queue.parallel(self._move, parts, traffic, *digit, spare, parts)
            buffer, spare = spare, buffer


class LabelRows(ByRow):
    name = "expand_offsets"

    def __init__(self, params: ExpandOffsets, offsets: Spec) -> None:
        super().__init__("offsets", offsets, params.num_rows, offsets.shape[0] - 1)
        self.accumulator = self._index

    def check(self, queue: Queue, *operands: int) -> None:
        super().check(queue, 0, *operands)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        self.check(queue, *operands)
        offsets, ids = operands
        self._row_ids(queue, ids, offsets)
