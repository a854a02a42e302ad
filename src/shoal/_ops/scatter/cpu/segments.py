"""Scatters of dense rows under one index, as segment reductions.

Narrow rows make a single tile, whose places are too cheap to share out. The segment kernels share
out the rows instead, each part to a private table. Wide float32 rows are summed by those kernels
since they keep such totals accurate without a wider copy of the table.
"""

from math import inf, prod

from shoal._core.algorithm import Algorithm
from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT32, UINT8, DType, integer_range, scalar_bits
from shoal._core.sizes import Arena
from shoal._ops.scatter.cpu import tuning
from shoal._ops.scatter.cpu.algorithms import Problem, Staged
from shoal._ops.scatter.cpu.tiling import Tiling, tiling_of
from shoal._ops.scatter.op import Scatter
from shoal._ops.segment.cpu import reductions
from shoal._ops.segment.op import Op, Reduce
from shoal._runtime.cpu.queue import Queue


def suits_segments(tiling: Tiling) -> bool:
    least = max(tuning.MIN_SEGMENT_ROWS, tuning.MIN_ROWS_PER_SEGMENT * tiling.extent)
    narrow = tiling.columns.size <= tuning.MAX_SEGMENT_WIDTH
    return _is_dense(tiling) and narrow and tiling.line.size >= least


def suits_owners(tiling: Tiling) -> bool:
    width, extent = tiling.columns.size, tiling.extent
    large = extent * width * FLOAT32.size >= tuning.MIN_UNWIDENED_BYTES
    shared = width > tuning.MAX_NARROW_WIDTH and extent >= tuning.MIN_SHARED_PLACES
    return _is_dense(tiling) and large and shared


def _is_dense(tiling: Tiling) -> bool:
    """Whether the operands are dense `[N, width]`, `[N]` and `[S, width]`."""
    (width, *steps), (_, *line) = tiling.columns, tiling.line
    rows = width == 1 or steps == [1, 0, 1]
    return len(tiling.axes) == 1 and line == [width, 1, width] and rows


def _as_segments(problem: Problem, tiling: Tiling, op: Op, fill: int) -> reductions.Problem:
    rows = tiling.line.size
    data = Spec((rows, tiling.columns.size), problem.element)
    ids = Spec((rows,), problem.indices.dtype)
    return reductions.Problem(Reduce(op, "unsorted", tiling.extent, fill), data, ids)


class OntoSegments(Algorithm):
    """For float32 sums that include the cell."""

    def __init__(self, problem: Problem, tiling: Tiling) -> None:
        sums = _as_segments(problem, tiling, "sum", 0)
        self._reduce = reductions.UnsortedReduce(sums, FLOAT32, 1, by_segment=True, accumulate=True)
        self.name, self.accumulator = self._reduce.name, FLOAT32
        self.workspace_bytes = self._reduce.workspace_bytes

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        table, index, updates, _ = operands
        self._reduce.run(queue, workspace, updates, index, 0, 0, table)


class BySegments(Algorithm):
    """For reductions that include the cell, and whose totals may be rounded to its type."""

    def __init__(self, op: Op, problem: Problem, tiling: Tiling) -> None:
        element, shape = problem.element, (tiling.extent, tiling.columns.size)
        segments = _as_segments(problem, tiling, op, _neutral_bits(op, element))
        self._reduce = next(reductions.candidates(segments))
        self.name, self.accumulator = self._reduce.name, self._reduce.accumulator

        # The table is one row, which gets the totals as its only update.
        row = Spec((1, prod(shape)), element)
        index = Spec(row.shape, UINT8, (0, 0))
        whole = tiling_of(-2, row, index, row).sized(element.size)
        self._fold = Staged(Problem(Scatter(-2, op), element, index), whole, element, False, 1)
        arena = Arena()
        arena.take(row.nbytes)
        self._scratch = arena.take(max(self._reduce.workspace_bytes, self._fold.workspace_bytes))
        self.workspace_bytes = arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        (table, index, updates, _), scratch = operands, workspace + self._scratch
        self._reduce.run(queue, scratch, updates, index, 0, 0, workspace)
        self._fold.run(queue, scratch, table, queue.program.words([0]), workspace)


def _neutral_bits(op: Op, element: DType) -> int:
    """What leaves every value as it is, the sign of a zero too."""
    least, greatest = (-inf, inf) if element.is_float else integer_range(element)
    return scalar_bits(
        {"sum": -0.0, "prod": 1, "max": least, "min": greatest}[op], element, "input"
    )
