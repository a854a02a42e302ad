"""Brings the rows of each segment together, for kernels that need them in order."""

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import DType, counter_dtype
from shoal._core.sizes import Arena
from shoal._ops.segment.cuda.gather import LabelRows
from shoal._ops.segment.op import Order
from shoal._ops.sort.cuda.algorithms import id_sorter
from shoal._runtime.cuda.queue import Queue


class Grouping:
    """Ids that are in order already, or offsets. `ids` is the type of the result."""

    prefix = ""
    permuted = False  # whether kernels read the rows through `order`

    def __init__(self, ids: DType) -> None:
        self.ids = ids

    def run(self, queue: Queue, workspace: int, args: dict[str, int]) -> None:
        """Point `ids` and `order`, in the arguments of the kernels that follow, at the result."""


def grouping_of(
    props: DeviceProps, arena: Arena, order: Order, ids: Spec, segments: int
) -> Grouping:
    if order == "unsorted":
        return _BySorting(props, arena, ids, segments)
    return _Given(ids) if order == "grouped" else Grouping(ids.dtype)


class _Given(Grouping):
    prefix = "grouped+"
    permuted = True

    def __init__(self, grouped: Spec) -> None:
        super().__init__(grouped.dtype)
        self._part_bytes = grouped.nbytes // 3

    def run(self, queue: Queue, workspace: int, args: dict[str, int]) -> None:
        args["ids"] += self._part_bytes
        args["order"] = args["ids"] + self._part_bytes


class _BySorting(Grouping):
    prefix = "radix_sort+"
    permuted = True

    def __init__(self, props: DeviceProps, arena: Arena, ids: Spec, segments: int) -> None:
        super().__init__(counter_dtype(ids.shape[0], segments))
        self._ids, self._order = (arena.take(ids.shape[0] * self.ids.size) for _ in range(2))
        self._sort = id_sorter(props, arena, ids, segments)

    def run(self, queue: Queue, workspace: int, args: dict[str, int]) -> None:
        unsorted = args["ids"]
        args["ids"], args["order"] = workspace + self._ids, workspace + self._order
        self._sort.run(queue, workspace, unsorted, args["ids"], args["order"])


class ByLabelling(Grouping):
    """Turns offsets into ids."""

    prefix = "label+"

    def __init__(self, arena: Arena, rows: int, offsets: Spec) -> None:
        self._label = LabelRows(offsets, rows)
        super().__init__(self._label.accumulator)
        self._labels = arena.take(rows * self.ids.size)

    def run(self, queue: Queue, workspace: int, args: dict[str, int]) -> None:
        self._label.run(queue, workspace, args["ids"], workspace + self._labels)
        args["ids"] = workspace + self._labels


class GroupRows(Algorithm):
    def __init__(self, props: DeviceProps, ids: Spec, segments: int) -> None:
        arena, self.accumulator = Arena(), counter_dtype(ids.shape[0], segments)
        self._part_bytes = ids.shape[0] * self.accumulator.size
        self._sort = id_sorter(props, arena, ids, segments)
        self.name, self.workspace_bytes = self._sort.name, arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        ids, grouped = operands
        in_order, order = grouped + self._part_bytes, grouped + 2 * self._part_bytes
        self._sort.run(queue, workspace, ids, in_order, order, clamped=grouped)
