"""What the CPU algorithms share. They name their kernels, since importing one imports Numba."""

from collections.abc import Callable, Iterator

from shoal._core.algorithm import Algorithm
from shoal._core.arrays import Spec
from shoal._core.dtypes import counter_dtype
from shoal._core.errors import InvalidProblemError
from shoal._core.sizes import Arena
from shoal._ops.grouping.cpu.kernels import ids as ids_kernels
from shoal._ops.grouping.op import Order, decreasing_offsets
from shoal._runtime.cpu.elements import view
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue


class OrderCheck:
    """Finds where ids or offsets decrease, once they are clamped to [`low`, `high`]."""

    def __init__(self, ids: Spec, low: int, high: int) -> None:
        self._ids, self._limits = ids, (low, high)
        self._first_decrease = Kernel(ids_kernels.first_decrease, ids.dtype)

    def first_decrease(self, queue: Queue, ids: int) -> int:
        """Its position, or 0 if there is none."""
        size, traffic = self._ids.shape[0], self._ids.nbytes
        position: int = queue.parallel(self._first_decrease, size, traffic, ids, *self._limits)
        return position

    def require(self, queue: Queue, ids: int, error: Callable[[int, int, int], Exception]) -> None:
        """Raise `error(position, value, earlier value)` for the first decrease."""
        at, dtype = self.first_decrease(queue, ids), self._ids.dtype

        def worded(at: int, ids: int) -> Exception:
            previous, value = view(ids + (at - 1) * dtype.size, 2, dtype).tolist()
            return error(at, value, previous)

        queue.program.fail_if(at, worded, at, ids)


class Segmented(Algorithm):
    """An algorithm whose second operand assigns rows to segments."""

    def __init__(self, order: Order, ids: Spec, rows: int, segments: int) -> None:
        self._order, self._ids, self._rows, self._segments = order, ids, rows, segments
        self._offsets = OrderCheck(ids, 0, rows) if order == "offsets" else None

    def check(self, queue: Queue, *operands: int) -> None:
        if self._offsets:
            self._offsets.require(queue, operands[1], decreasing_offsets)


class ByRow(Segmented):
    """An algorithm that needs an id for each row. Offsets become ids at the start of workspace."""

    def __init__(self, order: Order, ids: Spec, rows: int, segments: int) -> None:
        super().__init__(order, ids, rows, segments)
        self._index = counter_dtype(rows, segments) if order == "offsets" else ids.dtype
        self._expand = Kernel(ids_kernels.expand_offsets, ids.dtype, self._index)
        self._arena = Arena()
        self._arena.take(rows * self._index.size if order == "offsets" else 0)

    def _row_ids(self, queue: Queue, workspace: int, ids: int) -> int:
        if self._order != "offsets":
            return ids
        queue.call(self._expand, ids, workspace, self._rows, self._segments)
        return workspace


def in_any_order(
    ordered: Algorithm, unordered: Algorithm, ids: Spec, segments: int
) -> Iterator[Algorithm]:
    """The candidates for such ids. Only a plan with a tight limit gets past the first."""
    yield EitherOrder(ordered, unordered, ids, segments)
    yield SortedOnly(ordered, ids, segments)


class SortedOnly(Algorithm):
    """Has no room to serve ids that are not sorted, so it refuses them."""

    def __init__(self, ordered: Algorithm, ids: Spec, segments: int) -> None:
        self.name, self.accumulator = f"{ordered.name}_only", ordered.accumulator
        self.workspace_bytes = ordered.workspace_bytes
        self._ordered, self._order = ordered, OrderCheck(ids, -1, segments)

    def check(self, queue: Queue, *operands: int) -> None:
        self._order.require(queue, operands[1], _no_room)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        self.check(queue, *operands)
        self._ordered.run(queue, workspace, *operands)


class EitherOrder(Algorithm):
    """Reads the ids to choose. The kernels of `unordered` are compiled only if it is chosen."""

    def __init__(self, ordered: Algorithm, unordered: Algorithm, ids: Spec, segments: int) -> None:
        self.name, self.accumulator = ordered.name, ordered.accumulator
        self.workspace_bytes = max(ordered.workspace_bytes, unordered.workspace_bytes)
        self._ordered, self._unordered = ordered, unordered
        self._order = OrderCheck(ids, -1, segments)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        decrease = self._order.first_decrease(queue, operands[1])
        for chosen, algorithm in (decrease == 0, self._ordered), (decrease, self._unordered):
            with queue.program.when(chosen):
                algorithm.run(queue, workspace, *operands)


def _no_room(position: int, value: int, earlier: int) -> InvalidProblemError:
    return InvalidProblemError(
        f"segment_ids[{position}] is {value}, after {earlier}; max_workspace_bytes leaves this "
        "plan no room for ids that are not sorted, so sort them or raise that limit"
    )
