"""What the CPU algorithms share. They name their kernels, since importing one imports Numba."""

from shoal._core.algorithm import Algorithm
from shoal._core.dtypes import counter_dtype
from shoal._core.primitive import Spec
from shoal._core.sizes import Arena
from shoal._cpu.elements import view
from shoal._cpu.jit import kernels_in
from shoal._cpu.threads import parallel
from shoal._ops.segment.params import Order, decreasing_offsets, is_ordered

kernel_in = kernels_in(__package__)


class Segmented(Algorithm):
    """An algorithm whose second operand assigns rows to segments."""

    def __init__(self, op: str, order: Order, ids: Spec, rows: int, segments: int) -> None:
        self._op, self._order, self._ids = op, order, ids
        self._rows, self._segments = rows, segments
        self._limits = (0, rows) if order == "offsets" else (-1, segments)
        self._first_decrease = kernel_in("ids.first_decrease", ids.dtype)

    def check(self, *operands: int) -> None:
        if not is_ordered(self._order):
            return
        ids, ((size,), dtype, _) = operands[1], self._ids
        found: list[int] = []

        def search(first: int, last: int) -> None:
            if at := self._first_decrease(first, last, ids, *self._limits):
                found.append(at)

        parallel(search, size, size * dtype.size)
        if found:
            at = min(found)
            previous, value = view(ids + (at - 1) * dtype.size, 2, dtype).tolist()
            raise decreasing_offsets(at, value, previous)


class ByRow(Segmented):
    """An algorithm that needs an id for each row. Offsets become ids at the start of workspace."""

    def __init__(self, op: str, order: Order, ids: Spec, rows: int, segments: int) -> None:
        super().__init__(op, order, ids, rows, segments)
        self._index = counter_dtype(rows, segments) if order == "offsets" else ids.dtype
        self._expand = kernel_in("ids.expand_offsets", ids.dtype, self._index)
        self._arena = Arena()
        self._arena.take(rows * self._index.size if order == "offsets" else 0)

    def _row_ids(self, workspace: int, ids: int) -> int:
        if self._order != "offsets":
            return ids
        self._expand(ids, workspace, self._rows, self._segments)
        return workspace
