"""Launches `atomic.cuh`, and the passes of `cells.cuh` around it."""

from shoal._core.algorithm import Algorithm, DeviceFacts
from shoal._core.dtypes import UINT32, UINT64, DType, widened
from shoal._core.primitive import Spec
from shoal._core.sizes import Arena
from shoal._cuda.queue import Kernel, Launch, Queue
from shoal._ops.scatter.cuda.lines import Lines, module
from shoal._ops.scatter.params import Scatter
from shoal._ops.segment.cuda.layout import computed_as
from shoal._ops.segment.cuda.slots import share_out

_ATOMIC, _CELLS = module("atomic.cuh"), module("cells.cuh")


class AtomicScatter(Algorithm):
    """Works on the table itself, unless its type is narrow or the reduction is a mean."""

    def __init__(
        self, facts: DeviceFacts, params: Scatter, table: Spec, index: Spec, updates: Spec
    ) -> None:
        (axis, op, include_self), value = params, computed_as(table.dtype, params.op)
        wide, arena = widened(value), Arena()
        # A maximum cannot tell which of two tied zeros came first.
        self.deterministic = not value.is_float
        self.accumulator = wide if value.is_float else table.dtype
        totals = table._replace(dtype=wide) if wide is value else Spec(table.shape, wide)
        counts = Spec(table.shape, UINT32 if index.shape[axis] < 2**32 - 1 else UINT64)
        self._widened = wide is not value
        arena.take(totals.nbytes * self._widened)
        self._counts, self._count_bytes = arena.size, counts.nbytes * (op == "mean")
        self.workspace_bytes = arena.size + self._count_bytes

        def accumulate(target: Spec, dtype: DType, **changes: object) -> tuple[Lines, Launch]:
            size = target.dtype.size
            lines = Lines(axis, index, updates._replace(dtype=dtype), target, size)
            settings = lines.settings(**changes)
            sizes = (size * lines.block_lines, lines.index.size * lines.block_lines)
            slots = share_out(facts, lines.length, lines.extent, lines.batch, lines.tiles, *sizes)
            kernel = Kernel(_ATOMIC, "accumulate", settings)
            self.is_private = slots.size == lines.extent
            return lines, lines.launch(kernel, slots.rows, slots.shared_bytes, slots=slots.size)

        self._count = accumulate(counts, counts.dtype, counts=True)[1] if op == "mean" else None
        lines, launch = accumulate(totals, value, op="sum" if op == "mean" else op)
        reset = lines.launch(launch.kernel._replace(name="reset"))
        self._launches = [launch] if include_self else [reset, launch]
        self.name = "shared_atomics" if self.is_private else "atomics"

        cells = Lines(-1, table, table._replace(dtype=value), table)
        settings = cells.settings(
            entry=counts.dtype, id=UINT32, op="mean" if op == "mean" else "sum"
        )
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
        if self.workspace_bytes:
            queue.launch(self._finish, workspace, cells)
