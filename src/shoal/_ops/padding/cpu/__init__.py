"""The CPU's algorithms that pad and unpad. Threads divide the rows of the result evenly."""

from math import prod

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import INT64, bits_dtype
from shoal._ops.grouping.cpu.partition import PartitionAlgorithm
from shoal._ops.padding.cpu.kernels import rows
from shoal._ops.padding.op import PAD, UNPAD, Pad, Unpad
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue


@PAD.register("cpu")
class PadRows(PartitionAlgorithm):
    name = "pad_rows"

    def __init__(self, props: DeviceProps, params: Pad, data: Spec, ids: Spec) -> None:
        super().__init__(params.order, ids, data.shape[0], params.num_segments)
        self.accumulator, self.workspace_bytes = data.dtype, self._arena.size
        self._params, self._width = params, prod(data.shape[1:])
        self._kernel = Kernel(rows.pad_rows, bits_dtype(data.dtype), self._index)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        params, (data, ids, padded, mask) = self._params, (*operands, 0)[:4]
        slots = params.num_segments * params.max_length
        traffic = slots * (2 * self._width * self.accumulator.size + 1)
        arrays = data, *self._partition(queue, workspace, ids), padded, mask
        sizes = self._num_rows, params.max_length, self._width, params.fill
        queue.parallel(self._kernel, slots, traffic, *arrays, *sizes)


@UNPAD.register("cpu")
class UnpadRows(PartitionAlgorithm):
    name = "unpad_rows"

    def __init__(self, props: DeviceProps, params: Unpad, padded: Spec, ids: Spec) -> None:
        (num_segments, max_length, *columns), num_rows = padded.shape, params.num_rows
        super().__init__(params.order, ids, num_rows, num_segments)
        self.accumulator, self.workspace_bytes = padded.dtype, self._arena.size
        self._sizes = num_rows, num_segments, max_length, prod(columns), params.fill
        self._traffic = 2 * num_rows * prod(columns) * padded.dtype.size + num_segments * INT64.size
        self._kernel = Kernel(rows.unpad_rows, bits_dtype(padded.dtype), self._index)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        padded, ids, data = operands
        arrays = padded, *self._partition(queue, workspace, ids), data
        queue.parallel(self._kernel, self._num_rows, self._traffic, *arrays, *self._sizes)
