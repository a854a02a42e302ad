"""What the CPU does with ids that are expected to be sorted, and may not be."""

from collections.abc import Iterator

from shoal._core.algorithm import Algorithm
from shoal._core.arrays import Spec
from shoal._core.errors import InvalidProblemError
from shoal._ops.segment.cpu.base import OrderCheck
from shoal._runtime.cpu.queue import Queue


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
