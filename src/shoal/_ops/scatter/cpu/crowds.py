"""A float32 sum of few updates for a large table, which is added where it lies if that is accurate.

Widening the cells that are named takes several times as long as adding to them. It is needed only
if some cell gets many updates, which counting them by a hash of their cells usually rules out.
"""

from shoal._core.algorithm import Algorithm
from shoal._core.dtypes import FLOAT32, DType
from shoal._core.sizes import round_up
from shoal._ops.scatter.cpu import tuning
from shoal._ops.scatter.cpu.algorithms import Direct, Problem
from shoal._ops.scatter.cpu.kernels import staging
from shoal._ops.scatter.cpu.tiling import Tiling
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import BYTES_PER_THREAD, Queue
from shoal._runtime.cpu.tuning import CACHE_LINE_BYTES
from shoal._runtime.native import Word


class UnlessCrowded(Algorithm):
    """Runs `narrow` if no cell gets too many updates for a float32 total, and otherwise `wide`."""

    def __init__(
        self, problem: Problem, tiling: Tiling, narrow: Algorithm, wide: Algorithm
    ) -> None:
        self.name, self.accumulator = f"{narrow.name}_or_{wide.name}", narrow.accumulator
        self._census, self._narrow, self._wide = _Census(problem, tiling), narrow, wide
        self.workspace_bytes = max(each.workspace_bytes for each in (self._census, narrow, wide))

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        crowded = self._census.finds_crowd(queue, workspace, *operands)
        for chosen, algorithm in (crowded == 0, self._narrow), (crowded, self._wide):
            with queue.program.when(chosen):
                algorithm.run(queue, workspace, *operands)


class _Census(Direct):
    """Each thread has a byte for its finding, and then the counters of a tile."""

    def __init__(self, problem: Problem, tiling: Tiling) -> None:
        tiling = tiling.sized(FLOAT32.size, hashed=True)
        if tiling.order == "rows":  # every column has the same index
            tiling = tiling._replace(width=tiling.columns.size)
        super().__init__(problem, tiling, FLOAT32)
        updates = tiling.line.size * (1 if tiling.order == "rows" else tiling.width)
        counters = 2 * (updates // tuning.UPDATES_PER_COUNTER | 1)
        self._slot_bytes, self._divided = round_up(1 + counters, CACHE_LINE_BYTES), False
        slots = min(tuning.MAX_SLOTS, max(self._traffic // BYTES_PER_THREAD, 1))
        self._tasks = min(self._tiles, slots)
        self.workspace_bytes = self._tasks * self._slot_bytes

    def finds_crowd(self, queue: Queue, workspace: int, *operands: int) -> Word:
        program = queue.program
        with program.loop(self._tasks) as task:
            program.store(workspace + task * self._slot_bytes, 0)
        self.run(queue, workspace, *operands)
        found = program.words([0])
        with program.loop(self._tasks) as task:
            finding = program.load(workspace + task * self._slot_bytes) & 0xFF
            program.store(found, program.load(found) | finding)
        return program.load(found)

    def _visits(self, total: DType, index: DType, counter: DType | None) -> dict[str, Kernel]:
        return {"visit": Kernel(staging.count_updates, index, self._tiling.order == "rows")}
