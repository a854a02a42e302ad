"""Brings the rows of each segment together, for kernels that need them in order."""

from shoal._core.algorithm import DeviceFacts
from shoal._core.dtypes import DType
from shoal._core.sizes import Arena
from shoal._cuda.queue import Queue
from shoal._ops.sort.cuda.onesweep import Onesweep
from shoal._ops.sort.cuda.rows import Rows


class Grouping:
    """Ids that are in order already, or offsets."""

    prefix = ""
    permuted = False

    def __init__(self, ids: DType) -> None:
        self.ids = ids

    def run(self, queue: Queue, workspace: int, args: dict[str, int]) -> None:
        """Point `ids` and `order`, in the arguments of the kernels that follow, at the result."""


class BySorting(Grouping):
    """Sorts the ids. Kernels then read the rows through the permutation."""

    prefix = "radix_sort+"
    permuted = True

    def __init__(
        self, facts: DeviceFacts, arena: Arena, rows: int, segments: int, ids: DType, index: DType
    ) -> None:
        super().__init__(index)
        self._ids, self._order = arena.take(rows * index.size), arena.take(rows * index.size)
        self._sort = Onesweep(facts, arena, Rows(1, rows, ids, False, index, index), segments)

    def run(self, queue: Queue, workspace: int, args: dict[str, int]) -> None:
        unsorted = args["ids"]
        args["ids"], args["order"] = workspace + self._ids, workspace + self._order
        self._sort.run(queue, workspace, unsorted, args["ids"], args["order"])
