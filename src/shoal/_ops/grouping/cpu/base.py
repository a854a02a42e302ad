"""Base classes for CPU algorithms that take segment ids, and the fallback for unsorted ids."""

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

# It runs an algorithm, and returns nonzero if that gave up because the ids are not sorted.
Attempt = Callable[..., int]


class SortedCheck:
    """Finds where ids or offsets decrease, once they are clamped to [`low`, `high`]."""

    def __init__(self, ids: Spec, low: int, high: int) -> None:
        self._ids, self._limits = ids, (low, high)
        self._first_decrease = Kernel(ids_kernels.first_decrease, ids.dtype)

    def first_decrease(self, queue: Queue, ids: int) -> int:
        """Return the position of the first decrease, or 0 if there is none."""
        size, traffic = self._ids.shape[0], self._ids.nbytes
        position: int = queue.parallel(self._first_decrease, size, traffic, ids, *self._limits)
        return position

    def require(self, queue: Queue, ids: int, error: Callable[[int, int, int], Exception]) -> None:
        """Raise `error(position, value, previous value)` for the first decrease."""
        at, dtype = self.first_decrease(queue, ids), self._ids.dtype

        def make_error(at: int, ids: int) -> Exception:
            previous, value = view(ids + (at - 1) * dtype.size, 2, dtype).tolist()
            return error(at, value, previous)

        queue.program.fail_if(at, make_error, at, ids)


class SegmentAlgorithm(Algorithm):
    """An algorithm whose second operand is the ids. `check` refuses offsets that decrease."""

    def __init__(self, order: Order, ids: Spec, num_rows: int, num_segments: int) -> None:
        self._order, self._ids = order, ids
        self._num_rows, self._num_segments = num_rows, num_segments
        self._offsets_check = SortedCheck(ids, 0, num_rows) if order == "offsets" else None

    def check(self, queue: Queue, *operands: int) -> None:
        if self._offsets_check:
            self._offsets_check.require(queue, operands[1], decreasing_offsets)


class PerRowAlgorithm(SegmentAlgorithm):
    """An algorithm that needs one id per row. It expands offsets at the start of its workspace."""

    def __init__(self, order: Order, ids: Spec, num_rows: int, num_segments: int) -> None:
        super().__init__(order, ids, num_rows, num_segments)
        self._id_dtype = counter_dtype(num_rows, num_segments) if order == "offsets" else ids.dtype
        self._arena = Arena()
        self._arena.take(num_rows * self._id_dtype.size if order == "offsets" else 0)

    def _row_ids(self, queue: Queue, workspace: int, ids: int) -> int:
        """Check and expand `ids` if they are offsets. Return the address of one id per row."""
        if not self._offsets_check:
            return ids
        self._offsets_check.require(queue, ids, decreasing_offsets)
        expand = Kernel(ids_kernels.expand_offsets, self._ids.dtype, self._id_dtype)
        traffic = self._ids.nbytes + self._num_rows * self._id_dtype.size
        sizes = self._num_rows, self._num_segments
        queue.parallel(expand, self._num_rows, traffic, ids, workspace, *sizes)
        return workspace


def with_unsorted_fallback(
    algorithm: Algorithm,
    fallback: Algorithm,
    ids: Spec,
    num_segments: int,
    attempt: Attempt | None = None,
) -> Iterator[Algorithm]:
    """Yield the candidates for ids that should be sorted, but may not be.

    The second has no fallback. Only a plan with a tight workspace limit chooses it. An
    algorithm that can `attempt` the work saves the first a pass over the ids.
    """
    check = SortedCheck(ids, -1, num_segments)
    yield _ExpectSorted(algorithm, fallback, check, attempt)
    yield _ExpectSorted(algorithm, None, check, None)


class _ExpectSorted(Algorithm):
    """Runs `primary` on sorted ids. On others it compiles and runs `fallback`, or raises."""

    def __init__(
        self,
        primary: Algorithm,
        fallback: Algorithm | None,
        check: SortedCheck,
        attempt: Attempt | None,
    ) -> None:
        self.name = primary.name if fallback else f"{primary.name}_only"
        self.accumulator = primary.accumulator
        self.workspace_bytes = max(each.workspace_bytes for each in (primary, fallback) if each)
        self._primary, self._fallback, self._check = primary, fallback, check
        self._attempt = attempt

    def check(self, queue: Queue, *operands: int) -> None:
        if not self._fallback:
            self._check.require(queue, operands[1], _unsorted_ids)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        if not self._fallback:
            self.check(queue, *operands)
            return self._primary.run(queue, workspace, *operands)
        if self._attempt:
            decrease = self._attempt(queue, workspace, *operands)
        else:
            decrease = self._check.first_decrease(queue, operands[1])
            with queue.program.when(decrease == 0):
                self._primary.run(queue, workspace, *operands)
        with queue.program.when(decrease):
            self._fallback.run(queue, workspace, *operands)


def _unsorted_ids(position: int, value: int, earlier: int) -> InvalidProblemError:
    return InvalidProblemError(
        f"segment_ids[{position}] is {value}, after {earlier}; max_workspace_bytes leaves this "
        "plan no room for ids that are not sorted, so sort them or raise that limit"
    )
