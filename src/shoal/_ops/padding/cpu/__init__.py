"""The CPU's algorithms that pad and unpad. Threads divide the rows evenly, and no ids are sorted.

Offsets and sorted ids make each segment one contiguous copy. For other ids, one serial pass counts
its way to the slot of each row, and the rows are then put into their slots or taken from them.
"""

from abc import abstractmethod
from math import prod

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import INT64, bits_dtype, counter_dtype
from shoal._core.sizes import Arena
from shoal._ops.grouping.cpu.base import SegmentAlgorithm
from shoal._ops.grouping.cpu.partition import find_offsets
from shoal._ops.indexing.cpu.kernels import copies
from shoal._ops.padding.cpu.kernels import rows as kernels
from shoal._ops.padding.op import PAD, UNPAD, Pad, Unpad
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue


class _CopyRows(SegmentAlgorithm):
    """The workspace holds the offsets that ids imply, and then the slots."""

    def __init__(
        self, params: Pad | Unpad, ids: Spec, rows: Spec, num_segments: int, max_length: int
    ) -> None:
        num_rows, arena = rows.shape[0], Arena()
        super().__init__(params.order, ids, num_rows, num_segments)
        self.accumulator, self._value = rows.dtype, bits_dtype(rows.dtype)
        self._max_length, self._width, self._fill = max_length, prod(rows.shape[1:]), params.fill
        self._num_slots, self._traffic = num_segments * max_length, 2 * rows.nbytes + ids.nbytes
        self._offset = ids.dtype if params.order == "offsets" else INT64
        if params.order != "offsets":
            self._slot = counter_dtype(self._num_slots)
            arena.take((num_segments + 1) * INT64.size)
            self._slots = arena.take(num_rows * self._slot.size)
        self.workspace_bytes = arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        source, ids, *outputs = operands
        if self._order == "offsets":
            self.check(queue, *operands)
            return self._copy_segments(queue, source, ids, *outputs)
        arguments = ids, workspace, self._num_rows, self._num_segments
        is_unsorted = find_offsets(queue, self._ids.dtype, *arguments)
        with queue.program.when(is_unsorted == 0):
            self._copy_segments(queue, source, workspace, *outputs)
        with queue.program.when(is_unsorted):
            find, slots = Kernel(kernels.find_slots, self._ids.dtype, self._slot), self._slots
            queue.call(find, *arguments, workspace + slots, self._max_length)
            self._copy_by_slot(queue, source, workspace, workspace + slots, *outputs)

    @abstractmethod
    def _copy_segments(self, queue: Queue, source: int, offsets: int, *outputs: int) -> None: ...

    @abstractmethod
    def _copy_by_slot(
        self, queue: Queue, source: int, offsets: int, slots: int, *outputs: int
    ) -> None: ...

    def _take_or_put(self, queue: Queue, is_put: bool, *operands: int) -> None:
        kernel = Kernel(copies.take_or_put, self._value, self._slot, is_put, self._width == 1)
        sizes = 1, self._num_rows, self._num_slots, self._width, self._fill
        queue.parallel(kernel, self._num_rows, self._traffic, *operands, *sizes)


@PAD.register("cpu")
class PadRows(_CopyRows):
    name = "pad_rows"

    def __init__(self, props: DeviceProps, params: Pad, data: Spec, ids: Spec) -> None:
        super().__init__(params, ids, data, params.num_segments, params.max_length)

    def _copy_segments(self, queue: Queue, source: int, offsets: int, *outputs: int) -> None:
        kernel, mask = Kernel(kernels.pad_rows, self._value, self._offset), (*outputs, 0)[1]
        traffic = self._num_slots * (2 * self._width * self._value.size + 1)
        sizes = self._num_rows, self._max_length, self._width, self._fill
        queue.parallel(kernel, self._num_slots, traffic, source, offsets, outputs[0], mask, *sizes)

    def _copy_by_slot(
        self, queue: Queue, source: int, offsets: int, slots: int, *outputs: int
    ) -> None:
        self._copy_segments(queue, 0, offsets, *outputs)
        self._take_or_put(queue, True, source, slots, outputs[0])


@UNPAD.register("cpu")
class UnpadRows(_CopyRows):
    name = "unpad_rows"

    def __init__(self, props: DeviceProps, params: Unpad, padded: Spec, ids: Spec) -> None:
        super().__init__(params, ids, UNPAD.infer(params, padded, ids)[0], *padded.shape[:2])

    def _copy_segments(self, queue: Queue, source: int, offsets: int, *outputs: int) -> None:
        kernel = Kernel(kernels.unpad_rows, self._value, self._offset)
        sizes = self._num_rows, self._num_segments, self._max_length, self._width, self._fill
        queue.parallel(kernel, self._num_rows, self._traffic, source, offsets, *outputs, *sizes)

    def _copy_by_slot(
        self, queue: Queue, source: int, offsets: int, slots: int, *outputs: int
    ) -> None:
        self._take_or_put(queue, False, source, slots, *outputs)
