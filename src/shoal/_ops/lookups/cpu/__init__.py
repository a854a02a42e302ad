"""The CPU's algorithm for `Lookups`."""

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import INT64
from shoal._ops.lookups.cpu.kernels import lookups
from shoal._ops.lookups.op import LOOKUPS, Lookups
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue


@LOOKUPS.register("cpu")
class MarkLookups(Algorithm):
    name = "mark_lookups"

    def __init__(self, props: DeviceProps, params: Lookups, ids: Spec, row_indices: Spec) -> None:
        self.accumulator, self._sizes = INT64, (row_indices.shape[-1], *params)
        self._kernel = Kernel(lookups.mark_lookups, ids.dtype, row_indices.dtype)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        queue.call(self._kernel, *operands, *self._sizes)
