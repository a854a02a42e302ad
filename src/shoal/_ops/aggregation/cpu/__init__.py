"""The CPU's algorithms for several reductions and for their gradient."""

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._core.sizes import next_power_of_2
from shoal._ops.aggregation import forward
from shoal._ops.aggregation.cpu.kernels import spread
from shoal._ops.aggregation.op import AGGREGATE, SPREAD, Aggregate
from shoal._ops.grouping.cpu.partition import PartitionAlgorithm
from shoal._ops.segment.op import width_of
from shoal._runtime.cpu.elements import load_dtype
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue

_MAX_LANES = 16  # The kernel keeps about ten vectors in registers.

AGGREGATE.register("cpu")(forward.select)


@SPREAD.register("cpu")
class SpreadSegments(PartitionAlgorithm):
    name = "spread_segments"

    def __init__(self, props: DeviceProps, params: Aggregate, *specs: Spec) -> None:
        _, ids, data, results = specs
        super().__init__(params.order, ids, data.shape[0], params.num_segments)
        self.accumulator, self.workspace_bytes = load_dtype(data.dtype), self._arena.size
        width, self._traffic = width_of(data), 2 * (data.nbytes + results.nbytes)
        self._sizes = width, int(params.zero_ties), *params.starts(width).values()
        lanes = min(next_power_of_2(width), _MAX_LANES)
        self._kernel = Kernel(spread.spread_segments, data.dtype, self._index, lanes)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        cotangent, ids, *others = operands
        args = cotangent, *others, *self._partition(queue, workspace, ids), self._num_rows
        count = self._num_segments
        queue.parallel(self._kernel, count + 1, self._traffic, *args, count, *self._sizes)
