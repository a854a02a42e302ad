"""The CPU's algorithms that measure segments and sum their lengths."""

import functools
from math import prod

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import INT64, DType
from shoal._core.errors import InvalidProblemError
from shoal._core.sizes import SIZE_LIMIT, ceil_div
from shoal._ops.grouping.cpu.partition import PartitionAlgorithm
from shoal._ops.lengths import op
from shoal._ops.lengths.cpu.kernels import lengths as kernels
from shoal._runtime.cpu.elements import view
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.symbols import sym_min

MAX_SCAN_PARTS = 32
MIN_SCAN_PART_SIZE = 1 << 16


@op.LENGTHS.register("cpu")
@op.LONGEST.register("cpu")
class MeasureSegments(PartitionAlgorithm):
    def __init__(self, props: DeviceProps, params: op.Lengths | op.Longest, ids: Spec) -> None:
        are_lengths, count = params.order == "lengths", params.num_segments
        order = "offsets" if params.order == "lengths" else params.order
        super().__init__(order, ids, params.num_rows, count)
        # Lengths and offsets are read in place, whatever their dtype.
        self._partitions = order != "offsets"
        self.workspace_bytes = self._arena.size if self._partitions else 0
        if are_lengths:
            self._offsets_check = None
        source = INT64 if self._partitions else ids.dtype
        self._sizes: tuple[int, ...] = params.num_rows, count
        if isinstance(params, op.Lengths):
            self.name, self.accumulator, width = "write_lengths", params.dtype, prod(params.columns)
            self._kernel = Kernel(kernels.write_lengths, source, params.dtype, are_lengths)
            self._job = count, count * (source.size + width * params.dtype.size)
            self._sizes = params.num_rows, width
        else:
            self.name, self.accumulator = "find_longest", INT64
            self._kernel = Kernel(kernels.find_longest, source, are_lengths)
            self._job = op.LONGEST_PARTS, count * source.size
            self._sizes = params.num_rows, count, ceil_div(count, op.LONGEST_PARTS)

    def check(self, queue: Queue, *operands: int) -> None:
        super().check(queue, 0, *operands)  # Here the ids are the first operand.

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        ids, output = operands
        self.check(queue, ids)
        source = self._partition(queue, workspace, ids)[0] if self._partitions else ids
        queue.parallel(self._kernel, *self._job, source, output, *self._sizes)


@op.ACCUMULATE.register("cpu")
class ScanLengths(Algorithm):
    """Sums each part of the lengths, checks the total, and then scans each part."""

    name, accumulator = "reduce_then_scan", INT64

    def __init__(self, props: DeviceProps, params: op.Accumulate, lengths: Spec) -> None:
        self._params, self._lengths, count = params, lengths, lengths.shape[0]
        self._parts = sym_min(count // MIN_SCAN_PART_SIZE + 1, MAX_SCAN_PARTS)
        self._sizes = count, ceil_div(count, self._parts)
        self._sum = Kernel(kernels.sum_parts, lengths.dtype)
        self._scan = Kernel(kernels.write_offsets, lengths.dtype, params.dtype)

    def check(self, queue: Queue, *operands: int) -> None:
        self._checked_totals(queue, operands[0])

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        totals = self._checked_totals(queue, operands[0])
        traffic = self._lengths.nbytes + self._sizes[0] * self._params.dtype.size
        queue.parallel(self._scan, self._parts, traffic, *operands, totals, *self._sizes)

    def _checked_totals(self, queue: Queue, lengths: int) -> int:
        """Return the address of the total of each part."""
        totals, traffic = queue.program.words([0] * MAX_SCAN_PARTS), self._lengths.nbytes
        queue.parallel(self._sum, self._parts, traffic, lengths, totals, *self._sizes)
        total = queue.fold(lambda a, b: sym_min(a, SIZE_LIMIT - b) + b, totals, self._parts)
        error = functools.partial(_bad_lengths, self._params, self._lengths.dtype)
        queue.program.fail_if(total > self._params.limit, error, lengths, self._sizes[0])
        return totals  # type: ignore[no-any-return]


def _bad_lengths(params: op.Accumulate, dtype: DType, address: int, count: int) -> Exception:
    lengths = view(address, count, dtype)
    at = int((lengths < 0).argmax())
    if lengths[at] < 0:
        return InvalidProblemError(f"lengths[{at}] is {lengths[at]}; lengths must not be negative")
    return InvalidProblemError(
        f"lengths has a sum above {params.limit}, which is the most for {params.dtype} offsets"
    )
