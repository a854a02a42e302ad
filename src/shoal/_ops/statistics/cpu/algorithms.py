"""The CPU algorithms for statistics: a few reductions of terms, as `recipes` describes them.

Each reduction leaves a table in the workspace for the next to use. All sums are in float64.
"""

from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT64, INT64
from shoal._core.sizes import Arena
from shoal._ops.grouping.cpu.base import ByRow
from shoal._ops.grouping.cpu.kernels import ids as ids_kernels
from shoal._ops.segment.cpu.kernels import rows
from shoal._ops.segment.cpu.recipes import Feed, Recipe, Term, fit_of
from shoal._ops.segment.cpu.reductions import Problem, Reduction, candidates
from shoal._ops.segment.op import Op, Reduce, width_of
from shoal._ops.statistics.cpu.kernels import passes as summaries
from shoal._ops.statistics.op import Normalize, Statistic
from shoal._runtime.cpu.elements import load_dtype
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue

Step = tuple[Op, Term | None]

_EXPONENTIALS: list[Step] = [("max", None), ("sum", "exp")]


def _steps(op: str, data: Spec) -> list[Step]:
    """The reductions that give the pivots, then any summaries, then any mean squares."""
    if op in ("softmax", "log_softmax", "logsumexp"):
        return _EXPONENTIALS
    if op == "softmax_jvp":
        return [("sum", None)]
    means: list[Step] = [("mean", None)]
    if data.dtype is FLOAT64:
        # A mean of float64s is off by as much as they are rounded, which may be all that they vary.
        # Deviations from a maximum cannot cancel, so their mean also tells how large squares get.
        means = [("mean" if op == "center" else "max", None), ("mean", "deviation")]
    return means if op == "center" else [*means, ("mean", "square")]


class _Staged(Reduction):
    """Writes the terms of single elements first, since only then can they share a vector."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem, FLOAT64)
        terms = Spec(problem.data.shape, load_dtype(problem.data.dtype))
        self._reduction = next(candidates(problem._replace(data=terms, term=None)))
        self._write = Kernel(rows.write_scalars, self._recipe, self._ids.dtype, terms.dtype)
        arena = Arena()
        arena.take(self._reduction.workspace_bytes)
        self._terms = arena.take(terms.nbytes)
        self.workspace_bytes = arena.size

    def reduce(
        self, queue: Queue, workspace: int, feed: Feed, ids: int, table: int, positions: int
    ) -> None:
        terms = workspace + self._terms
        queue.parallel(self._write, self._rows, self._traffic, *feed, ids, terms, self._segments, 1)
        self._reduction.reduce(queue, workspace, Feed(terms), ids, table, positions)


class _Statistic(ByRow):
    accumulator = FLOAT64

    def __init__(
        self, params: Statistic | Normalize, data: Spec, ids: Spec, weights: Spec | None = None
    ) -> None:
        super().__init__(params.order, ids, data.shape[0], params.num_segments)
        self._width = width_of(data)
        self._cells = self._segments * self._width
        self._table_traffic = self._cells * (data.dtype.size + 2 * FLOAT64.size)
        order = "sorted" if params.order == "offsets" else params.order
        ids = Spec(ids.shape[:-1] + data.shape[:1], self._index)
        self._steps: list[Reduction] = []
        self._tables = []
        for op, term in _steps(params.op, data):
            result = data.dtype if op == "max" else FLOAT64
            step = Reduce(op, order, self._segments, fill=0, dtype=result)
            problem = Problem(step, data, ids, None, weights, term)
            staged = term == "exp" and self._width == 1
            self._steps.append(_Staged(problem) if staged else next(candidates(problem)))
            self._tables.append(self._arena.take(self._cells * result.size))
        self._scratch = self._arena.take(max(step.workspace_bytes for step in self._steps))

    def _reduce(
        self, queue: Queue, workspace: int, data: int, ids: int, weights: int = 0
    ) -> tuple[Feed, int]:
        """Run the steps. Gives the feed of their terms, and the last of their tables."""
        tables = [workspace + offset for offset in self._tables]
        feed = Feed(data, weights=weights, pivots=tables[0], summaries=tables[len(tables) > 1])
        if self._segments:
            for step, table in zip(self._steps, tables, strict=True):
                step.reduce(queue, workspace + self._scratch, feed, ids, table, 0)
        return feed, tables[-1]


class LogSumExp(_Statistic):
    name = "maxima_then_exponentials"

    def __init__(self, params: Statistic, data: Spec, ids: Spec) -> None:
        super().__init__(params, data, ids)
        self.workspace_bytes, self._fill = self._arena.size, params.fill
        self._finish = Kernel(summaries.finish_logsumexp, data.dtype)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        self.check(queue, *operands)
        data, ids, table = operands
        feed, totals = self._reduce(queue, workspace, data, self._row_ids(queue, workspace, ids))
        arrays = feed.pivots, totals, table
        queue.parallel(self._finish, self._cells, self._table_traffic, *arrays, self._fill)


class Variance(_Statistic):
    name = "means_then_squares"

    def __init__(self, params: Statistic, data: Spec, ids: Spec) -> None:
        super().__init__(params, data, ids)
        self._counted = counted = params.correction > 0
        self._counts = self._arena.take(counted * self._segments * INT64.size)
        self.workspace_bytes = self._arena.size
        self._sizes = self._segments, self._width, params.correction
        self._count = Kernel(ids_kernels.count_rows, self._index)
        root = params.op == "std"
        self._finish = Kernel(summaries.finish_variance, data.dtype, root, counted)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        self.check(queue, *operands)
        data, ids, table = operands
        ids, counts = self._row_ids(queue, workspace, ids), workspace + self._counts
        feed, squares = self._reduce(queue, workspace, data, ids)
        if self._counted:
            queue.call(self._count, ids, counts, self._rows, self._segments)
        arrays = squares, feed.summaries, counts, table
        queue.parallel(self._finish, self._cells, self._table_traffic, *arrays, *self._sizes)


class NormaliseRows(_Statistic):
    name = "reduce_then_write_rows"

    def __init__(self, params: Normalize, data: Spec, ids: Spec, weights: Spec | None) -> None:
        super().__init__(params, data, ids, weights)
        self.workspace_bytes, self._traffic = self._arena.size, 2 * data.nbytes + ids.nbytes
        if params.op == "softmax_jvp":
            recipe = Recipe(data.dtype, weighting="cell", term="deviation")
        else:
            recipe = Recipe(data.dtype, term=params.op)
        finish = Kernel(summaries.finish_shares, data.dtype, params.op == "log_softmax")
        self._finish = finish if recipe.is_exponential else None
        if self._width == 1:
            self._write = Kernel(rows.write_scalars, recipe, self._index, data.dtype)
        else:
            self._write = Kernel(rows.write_rows, recipe, self._index, fit_of(self._width))

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        self.check(queue, *operands)
        data, ids, weights, output = operands
        ids = self._row_ids(queue, workspace, ids)
        feed, totals = self._reduce(queue, workspace, data, ids, weights)
        if self._finish:
            queue.parallel(self._finish, self._cells, self._table_traffic, feed.pivots, totals)
        arrays = *feed, ids, output
        queue.parallel(self._write, self._rows, self._traffic, *arrays, self._segments, self._width)
