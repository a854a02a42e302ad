"""The segment kernels, for a broadcast index that moves whole C-contiguous rows."""

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._ops.scatter.op import move_axis
from shoal._ops.segment.cuda.atomic import AtomicReduce
from shoal._ops.segment.cuda.gradients import BroadcastRows
from shoal._ops.segment.cuda.problem import FusedLoad, Reduction
from shoal._ops.segment.op import Broadcast
from shoal._runtime.cuda.queue import Queue


class GatherRows(BroadcastRows):
    def __init__(self, axis: int, table: Spec, index: Spec) -> None:
        ids = Spec((index.shape[axis],), index.dtype)
        super().__init__(Broadcast("unsorted", ids.shape[0]), move_axis(table, axis, 0), ids)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        table, ids, output = operands
        super().run(queue, workspace, table, ids, 0, 0, output)


class AddRows(AtomicReduce):
    def __init__(
        self, props: DeviceProps, axis: int, table: Spec, index: Spec, updates: Spec
    ) -> None:
        total, ids = (
            Reduction("sum", "unsorted", table.shape[axis]),
            Spec((index.shape[axis],), index.dtype),
        )
        super().__init__(props, total, FusedLoad(move_axis(updates, axis, 0)), ids, adds=True)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        table, ids, updates, _ = operands
        super().run(queue, workspace, updates, ids, 0, 0, table)
