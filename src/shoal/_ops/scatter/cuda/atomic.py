"""Launches `atomic.cuh`, and the passes of `cells.cuh` around it."""

from math import prod

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec, coalesce_axes
from shoal._core.dtypes import UINT32, UINT64, counter_dtype, opmath_dtype
from shoal._core.sizes import WORKSPACE_ALIGNMENT, round_up
from shoal._ops.scatter.cuda import tuning
from shoal._ops.scatter.cuda.lines import Lines, Settings, module
from shoal._ops.scatter.op import Scatter
from shoal._ops.segment.cuda.layout import atomic_dtype, wrapping_dtype
from shoal._runtime.cuda.queue import Kernel, Queue

_ATOMIC, _CELLS = module("atomic.cuh"), module("cells.cuh")


class AtomicScatter(Algorithm):
    """Works on the table itself, but for the counts of a mean and any wider copy that it needs.

    It cannot multiply floats, whose partial products might leave their range.

    Attributes:
        private_lines: How many lines of the table a block holds whole, in shared memory.
    """

    def __init__(
        self, props: DeviceProps, params: Scatter, table: Spec, index: Spec, updates: Spec
    ) -> None:
        (axis, op, include_self), value = params, wrapping_dtype(table.dtype, params.op)
        wide, mean = atomic_dtype(op, opmath_dtype(value)), op == "mean"
        updates = updates._replace(dtype=value)
        # A maximum cannot tell which of two tied zeros came first.
        self.deterministic = not value.is_float
        self.accumulator = wide if wide.is_float else table.dtype
        counts = Spec(table.shape, UINT32 if index.shape[axis] < 2**32 - 1 else UINT64)
        self._widened = wide is not value
        self._counts = round_up(Spec(table.shape, wide).nbytes * self._widened, WORKSPACE_ALIGNMENT)
        self._count_bytes = counts.nbytes * mean
        self.workspace_bytes = self._counts + self._count_bytes

        totals = Spec(table.shape, wide) if self._widened else table._replace(dtype=wide)
        lines = Lines(axis, index, updates, totals, wide.size)
        kernel = Kernel(_ATOMIC, "accumulate", lines.settings(op="sum" if mean else op))
        self._launches = [lines.launch(kernel, slots := lines.slots(props))]
        if not include_self:
            self._launches.insert(0, lines.launch(kernel._replace(name="reset")))
        self.private_lines = lines.block_lines * (slots.size == lines.extent)
        self.name = "shared_atomics" if self.private_lines else "atomics"

        self._count = None
        if mean:
            lines = Lines(
                axis, index, index._replace(dtype=counts.dtype), counts, counts.dtype.size
            )
            kernel = Kernel(_ATOMIC, "accumulate", lines.settings(counts=True))
            self._count = lines.launch(kernel, lines.slots(props))
        if self.workspace_bytes:
            sizes, steps = zip(
                *coalesce_axes(table.shape, table.full_strides) or [(1, 1)], strict=True
            )
            merged = Spec(sizes, value, steps)
            cells = Lines(-1, merged, merged, merged)
            types = value, wide, counts.dtype, counter_dtype(prod(table.shape))
            settings = Settings(*types, tuning.THREADS, tuning.ITEMS, 1, "mean" if mean else "sum")
            self._widen, self._finish = (
                cells.launch(Kernel(_CELLS, name, settings), include_self=include_self)
                for name in ("widen_cells", "finish_cells")
            )

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        table, index, updates, _ = operands
        counts = workspace + self._counts
        cells = {"listed": table, "dense": workspace, "spare": counts}
        if self._widened:
            queue.launch(self._widen, workspace, cells)
        args = {"index": index, "listed": updates, "table": workspace if self._widened else table}
        for launch in self._launches:
            queue.launch(launch, workspace, args)
        if self._count:
            queue.clear(counts, self._count_bytes)
            queue.launch(self._count, workspace, {"index": index, "table": counts})
        if self._widened or self._count:
            queue.launch(self._finish, workspace, cells)
