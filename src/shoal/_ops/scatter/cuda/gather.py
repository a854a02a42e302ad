"""Launches `gather.cuh`, or the segment kernel that copies whole rows."""

from shoal._core.algorithm import Algorithm
from shoal._core.primitive import Spec
from shoal._cuda.queue import Kernel, Queue
from shoal._ops.scatter.cuda import tuning
from shoal._ops.scatter.cuda.lines import Lines, module
from shoal._ops.scatter.params import without
from shoal._ops.segment.cuda.gather import SpreadRows
from shoal._ops.segment.params import Spread

_MODULE = module("gather.cuh")


class GatherCells(Algorithm):
    name = "gather_cells"

    def __init__(self, axis: int, table: Spec, index: Spec, output: Spec) -> None:
        self.accumulator, lines = table.dtype, Lines(axis, index, output, table, tuning.THREADS)
        self._launch = lines.launch(Kernel(_MODULE, "gather_cells", lines.settings()))

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        args = dict(zip(("table", "index", "listed"), operands, strict=True))
        queue.launch(self._launch, workspace, args)


class GatherRows(SpreadRows):
    def __init__(self, axis: int, table: Spec, index: Spec) -> None:
        rows, entries = index.shape[axis], (table.shape[axis], *without(table.shape, axis))
        super().__init__(
            Spread("unsorted", rows), Spec(entries, table.dtype), Spec((rows,), index.dtype)
        )

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        table, ids, output = operands
        super().run(queue, workspace, table, ids, 0, 0, output)
