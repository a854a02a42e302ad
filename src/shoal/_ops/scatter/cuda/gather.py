"""Launches `gather.cuh`."""

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._ops.scatter.cuda import tuning
from shoal._ops.scatter.cuda.lines import Lines, module
from shoal._runtime.cuda.queue import Kernel, Queue

_MODULE = module("gather.cuh")


class GatherCells(Algorithm):
    name = "gather_cells"

    def __init__(
        self, props: DeviceProps, axis: int, table: Spec, index: Spec, output: Spec
    ) -> None:
        self.accumulator, lines = table.dtype, Lines(axis, index, output, table, table.dtype.size)
        kernel, slots = Kernel(_MODULE, "gather_cells", lines.settings()), lines.slots(props)
        repays = slots.size == lines.extent <= slots.rows // tuning.GATHERS_PER_CELL
        self._launch = lines.launch(kernel, slots if lines.across and repays else None)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        table, index, output = operands
        queue.launch(self._launch, workspace, {"table": table, "index": index, "listed": output})
