"""The CPU's algorithms that find the first or the last row of each segment."""

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._ops.grouping.cpu.base import SegmentAlgorithm
from shoal._ops.segment.op import width_of
from shoal._ops.segment_ends.cpu.kernels import ends, valid
from shoal._ops.segment_ends.op import FIND_ENDS, FIND_VALID_ENDS, FindEnds
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue


@FIND_ENDS.register("cpu")
class FindEndRows(SegmentAlgorithm):
    def __init__(self, props: DeviceProps, params: FindEnds, ids: Spec) -> None:
        super().__init__(params.order, ids, params.num_rows, params.num_segments)
        build = ends.ends_from_offsets if params.order == "offsets" else ends.ends_from_ids
        self.name = "ends_from_offsets" if params.order == "offsets" else "ends_from_ids"
        self.accumulator, self._last = params.dtype, int(params.last)
        self._kernel = Kernel(build, ids.dtype, params.dtype)

    def check(self, queue: Queue, *operands: int) -> None:
        super().check(queue, 0, *operands)  # Here the ids are the first operand.

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        count, arguments = self._num_segments, (*operands, self._num_rows, self._last)
        if self._order == "offsets":
            self.check(queue, *operands)
            queue.parallel(self._kernel, count, 2 * self._ids.nbytes, *arguments)
        else:
            queue.clear(operands[-1], count * self.accumulator.size, byte=0xFF)
            queue.call(self._kernel, *arguments, count)


@FIND_VALID_ENDS.register("cpu")
class FindValidRows(SegmentAlgorithm):
    def __init__(self, props: DeviceProps, params: FindEnds, data: Spec, ids: Spec) -> None:
        super().__init__(params.order, ids, params.num_rows, params.num_segments)
        has_offsets = params.order == "offsets"
        build = valid.valid_from_offsets if has_offsets else valid.valid_from_ids
        self.name = "valid_from_offsets" if has_offsets else "valid_from_ids"
        self.accumulator, self._width, self._last = params.dtype, width_of(data), int(params.last)
        self.workspace_bytes = 0 if has_offsets else params.num_segments
        self._kernel = Kernel(build, data.dtype, ids.dtype, params.dtype)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        count, arguments = self._num_segments, (*operands, self._num_rows, self._width, self._last)
        size = count * self._width * self.accumulator.size
        self.check(queue, *operands)
        queue.clear(operands[-1], size, byte=0xFF)
        if self._order == "offsets":
            queue.parallel(self._kernel, count, 4 * size, *arguments)
        else:
            queue.clear(workspace, count)
            queue.call(self._kernel, *arguments, workspace, count)
