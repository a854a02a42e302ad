"""A scatter of many narrow rows under one index, as a segment reduction that is then folded in.

Such a problem is a single tile, whose places are too cheap to share out. The segment kernels share
out the rows instead, each part to a private table.
"""

import ctypes
from math import inf, prod
from typing import Any

from shoal._core.algorithm import Algorithm, DeviceFacts, choose
from shoal._core.dtypes import UINT8, DType, integer_range, scalar_bits
from shoal._core.primitive import Spec
from shoal._core.sizes import Arena
from shoal._ops.scatter.cpu import tuning
from shoal._ops.scatter.cpu.algorithms import Problem, Staged
from shoal._ops.scatter.cpu.tiling import Tiling, tiling_of
from shoal._ops.scatter.params import Scatter
from shoal._ops.segment.cpu import reduce
from shoal._ops.segment.params import Op, Reduce

_FIRST_PLACE = ctypes.c_uint8(0)


def suits_segments(tiling: Tiling) -> bool:
    """Whether the operands are dense `[N, width]`, `[N]` and `[S, width]`, and repay it."""
    (width, *steps), (length, *line) = tiling.columns, tiling.line
    dense = (
        len(tiling.axes) == 1 and line == [width, 1, width] and (width == 1 or steps == [1, 0, 1])
    )
    least = max(tuning.MIN_SEGMENT_ROWS, tuning.MIN_ROWS_PER_SEGMENT * tiling.extent)
    return dense and width <= tuning.MAX_SEGMENT_WIDTH and length >= least


class BySegments(Algorithm):
    """For reductions that include the cell, and whose totals lose nothing in its type."""

    def __init__(self, facts: DeviceFacts, op: Op, problem: Problem, tiling: Tiling) -> None:
        element, rows, shape = (
            problem.element,
            tiling.line.size,
            (tiling.extent, tiling.columns.size),
        )
        params = Reduce(op, "unsorted", tiling.extent, _neutral_bits(op, element))
        data, ids = Spec((rows, shape[1]), element), Spec((rows,), problem.indices.dtype)
        self._reduce = choose(reduce(facts, params, data, ids, None, None), False)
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

    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        (table, index, updates, _), scratch = operands, workspace + self._scratch
        self._reduce.run(queue, scratch, updates, index, 0, 0, workspace)
        self._fold.run(queue, scratch, table, ctypes.addressof(_FIRST_PLACE), workspace)


def _neutral_bits(op: Op, element: DType) -> int:
    """What leaves every value as it is, the sign of a zero too."""
    least, greatest = (-inf, inf) if element.is_float else integer_range(element)
    return scalar_bits(
        {"sum": -0.0, "prod": 1, "max": least, "min": greatest}[op], element, "input"
    )
