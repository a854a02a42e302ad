"""The CPU algorithms that sort ids and expand offsets."""

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import counter_dtype
from shoal._core.sizes import Arena, ceil_div, prev_power_of_2
from shoal._ops.grouping.cpu.base import PerRowAlgorithm
from shoal._ops.grouping.cpu.kernels import radix
from shoal._ops.grouping.op import EXPAND_OFFSETS, GROUP, ExpandOffsets, Group
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue

# Longer digits need fewer passes, but write to more buckets at once than the cache holds.
MAX_DIGIT_BITS = 11
# More parts keep more threads busy, but each has a histogram to clear and to sum.
MAX_PARTS = 16
MIN_PART_ROWS = 1 << 15


class RadixSortIds(Algorithm):
    name = "radix_sort"

    def __init__(self, params: Group, ids: Spec) -> None:
        num_rows, num_segments = ids.shape[0], params.num_segments
        self._num_rows, self._num_segments = num_rows, num_segments
        self.accumulator = counter = counter_dtype(num_rows, num_segments)
        bits = max(num_segments.bit_length(), 1)
        digit_bits = ceil_div(bits, ceil_div(bits, MAX_DIGIT_BITS))
        self._shifts, self._key_bytes = range(0, bits, digit_bits), num_rows * counter.size
        self._parts = min(prev_power_of_2(num_rows // MIN_PART_ROWS) or 1, MAX_PARTS)
        self._sizes = num_rows, ceil_div(num_rows, self._parts), 1 << digit_bits

        arena = Arena()
        arena.take(2 * self._key_bytes)
        self._counts = arena.take(self._parts * counter.size << digit_bits)
        self.workspace_bytes = arena.size
        self._make = Kernel(radix.make_keys, ids.dtype, counter)
        self._count = Kernel(radix.count_digits, counter)
        self._scatter = Kernel(radix.scatter_by_digit, counter, 1 << MAX_DIGIT_BITS)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        (ids, grouped), traffic, parts = operands, 4 * self._key_bytes, self._parts
        # Passes alternate between two buffers, and the last must write the output.
        buffer, spare = grouped + self._key_bytes, workspace
        if len(self._shifts) % 2:
            buffer, spare = spare, buffer
        sizes = self._num_rows, self._num_segments
        queue.parallel(self._make, self._num_rows, traffic, ids, grouped, buffer, *sizes)
        for shift in self._shifts:
            radix_pass = buffer, workspace + self._counts, *self._sizes, shift
            queue.parallel(self._count, parts, self._key_bytes, *radix_pass)
            queue.parallel(self._scatter, parts, traffic, *radix_pass, spare, parts)
            buffer, spare = spare, buffer


@EXPAND_OFFSETS.register("cpu")
class WriteIds(PerRowAlgorithm):
    name = "expand_offsets"

    def __init__(self, props: DeviceProps, params: ExpandOffsets, offsets: Spec) -> None:
        super().__init__("offsets", offsets, params.num_rows, offsets.shape[0] - 1)
        self.accumulator = self._id_dtype = params.id_dtype(offsets)

    def check(self, queue: Queue, *operands: int) -> None:
        super().check(queue, 0, *operands)  # Here the offsets are the first operand.

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        offsets, ids = operands
        self._row_ids(queue, ids, offsets)


GROUP.register("cpu")(lambda props, *problem: RadixSortIds(*problem))
