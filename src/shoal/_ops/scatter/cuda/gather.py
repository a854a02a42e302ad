"""Launches `gather.cuh`, or the segment kernel that copies whole rows."""

from shoal._core.algorithm import Algorithm, DeviceFacts
from shoal._core.primitive import Spec
from shoal._cuda.queue import Kernel, Queue
from shoal._ops.scatter.cuda import tuning
from shoal._ops.scatter.cuda.lines import Lines, module
from shoal._ops.scatter.params import moved
from shoal._ops.segment.cuda.gather import SpreadRows
from shoal._ops.segment.params import Spread

_MODULE = module("gather.cuh")


class GatherCells(Algorithm):
    name = "gather_cells"

    def __init__(
        self, facts: DeviceFacts, axis: int, table: Spec, index: Spec, output: Spec
    ) -> None:
        self.accumulator, lines = table.dtype, Lines(axis, index, output, table, table.dtype.size)
        kernel, slots = Kernel(_MODULE, "gather_cells", lines.settings()), lines.slots(facts)
        repays = slots.size == lines.extent <= slots.rows / tuning.GATHERS_PER_CELL
        self._launch = lines.launch(kernel, slots if lines.across and repays else None)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        table, index, output = operands
        queue.launch(self._launch, workspace, {"table": table, "index": index, "listed": output})


class GatherRows(SpreadRows):
    def __init__(self, axis: int, table: Spec, index: Spec) -> None:
        rows, entries = index.shape[axis], moved(table, axis, 0)
        super().__init__(Spread("unsorted", rows), entries, Spec((rows,), index.dtype))

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        table, ids, output = operands
        super().run(queue, workspace, table, ids, 0, 0, output)
