"""Runs a scatter of contiguous rows with one index for each row as a segment reduction.

Narrow rows make a single tile, which is too cheap to split by index. The segment kernels split the
rows instead, and reduce each part into a private output. They also sum wide float32 rows, because
they keep such sums accurate without a float64 copy of the target.
"""

from math import prod

from shoal._core.algorithm import Algorithm
from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT32, UINT8, DType, identity_of, scalar_bits
from shoal._core.sizes import Arena
from shoal._ops.scatter.cpu import tuning
from shoal._ops.scatter.cpu.algorithms import Problem, Staged
from shoal._ops.scatter.cpu.tiling import Tiling, plan_tiling
from shoal._ops.scatter.op import Scatter
from shoal._ops.segment.cpu import reductions
from shoal._ops.segment.op import Op, Reduce
from shoal._runtime.cpu.queue import Queue


def has_narrow_rows(tiling: Tiling) -> bool:
    """Return whether `ReduceSegments` suits the problem."""
    least = max(tuning.MIN_SEGMENT_ROWS, tuning.MIN_ROWS_PER_SEGMENT * tiling.dim_size)
    narrow = tiling.columns.size <= tuning.MAX_SEGMENT_WIDTH
    return _is_contiguous(tiling) and narrow and tiling.along.size >= least


def has_wide_rows(tiling: Tiling) -> bool:
    """Return whether `AddToSegments` suits the problem."""
    width, dim_size = tiling.columns.size, tiling.dim_size
    large = dim_size * width * FLOAT32.size >= tuning.MIN_UNWIDENED_BYTES
    splits = width > tuning.MAX_NARROW_WIDTH and dim_size >= tuning.MIN_SPLIT_DIM_SIZE
    return _is_contiguous(tiling) and large and splits


def _is_contiguous(tiling: Tiling) -> bool:
    """Return whether the operands are contiguous, of shapes `[N, width]`, `[N]`, `[S, width]`."""
    (width, *steps), (_, *along) = tiling.columns, tiling.along
    rows = width == 1 or steps == [1, 0, 1]
    return len(tiling.axes) == 1 and along == [width, 1, width] and rows


def _as_segments(problem: Problem, tiling: Tiling, op: Op, fill: int) -> reductions.Problem:
    rows = tiling.along.size
    data = Spec((rows, tiling.columns.size), problem.element)
    ids = Spec((rows,), problem.indices.dtype)
    return reductions.Problem(Reduce(op, "unsorted", tiling.dim_size, fill), data, ids)


class AddToSegments(Algorithm):
    """Adds wide float32 rows straight to the target, for a sum with `include_self`."""

    def __init__(self, problem: Problem, tiling: Tiling) -> None:
        sums = _as_segments(problem, tiling, "sum", 0)
        self._reduce = reductions.UnsortedReduce(sums, FLOAT32, 1, by_segment=True, accumulate=True)
        self.name, self.accumulator = self._reduce.name, FLOAT32
        self.workspace_bytes = self._reduce.workspace_bytes

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        target, index, updates, _ = operands
        self._reduce.run(queue, workspace, updates, index, 0, 0, target)


class ReduceSegments(Algorithm):
    """Reduces narrow rows into the workspace, and then combines that result with the target.

    This needs `include_self`, and rounds the partial result to the target's dtype.
    """

    def __init__(self, op: Op, problem: Problem, tiling: Tiling) -> None:
        element, shape = problem.element, (tiling.dim_size, tiling.columns.size)
        segments = _as_segments(problem, tiling, op, _identity_bits(op, element))
        self._reduce = next(reductions.candidates(segments))
        self.name, self.accumulator = self._reduce.name, self._reduce.accumulator

        # View the target as one row, whose only update is the partial result.
        row = Spec((1, prod(shape)), element)
        index = Spec(row.shape, UINT8, (0, 0))
        whole = plan_tiling(-2, row, index, row).sized(element.size)
        self._combine = Staged(Problem(Scatter(-2, op), element, index), whole, element, False, 1)
        arena = Arena()
        arena.take(row.nbytes)
        self._scratch = arena.take(max(self._reduce.workspace_bytes, self._combine.workspace_bytes))
        self.workspace_bytes = arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        (target, index, updates, _), scratch = operands, workspace + self._scratch
        self._reduce.run(queue, scratch, updates, index, 0, 0, workspace)
        self._combine.run(queue, scratch, target, queue.program.words([0]), workspace)


def _identity_bits(op: Op, element: DType) -> int:
    """Return the bits of the value that changes no operand, not even the sign of a zero."""
    return scalar_bits(-0.0 if op == "sum" else identity_of(op, element), element, "input")
