"""The CPU's algorithm for a batch of small reductions."""

from math import prod

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._ops.segment.cpu.arguments import vector_layout
from shoal._ops.segment.cpu.kernels import items
from shoal._ops.segment.op import Reduce
from shoal._runtime.cpu.elements import accumulator_dtype
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.cpu.tuning import LANES


class ReduceItems(Algorithm):
    name = "thread_per_item"

    def __init__(self, props: DeviceProps, params: Reduce, data: Spec, ids: Spec) -> None:
        (self._items, num_rows), width = ids.shape, prod(data.shape[2:])
        self.accumulator = accumulator_dtype(params.op, data.dtype)
        self._sizes = num_rows, params.num_segments, width, params.fill
        output_bytes = self._items * params.num_segments * width * data.dtype.size
        self._traffic = data.nbytes + ids.nbytes + output_bytes
        dtypes = data.dtype, ids.dtype, params.index_dtype
        lanes = vector_layout(width, LANES).lanes
        self._kernel = Kernel(items.reduce_items, params.op, *dtypes, lanes)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        pointers = [*operands, 0][:4]  # There may be no positions.
        queue.parallel(self._kernel, self._items, self._traffic, *pointers, *self._sizes)
