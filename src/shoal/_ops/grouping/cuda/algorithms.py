"""The GPU algorithms that sort ids and expand offsets, alone or as a step of another algorithm."""

from pathlib import Path
from typing import NamedTuple

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import DType, counter_dtype
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.grouping.op import Order
from shoal._ops.sort.cuda import id_sorter
from shoal._runtime.cuda.module import WARP, Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

HEADERS = (Path(__file__).parent,)  # for kernels that include ids.cuh or fallback_sort.cuh
_EXPAND_OFFSETS = Module(__file__, "expand_offsets.cuh")

# The block size of a kernel that reads only ids or offsets, and its rows per block.
THREADS = 256
ID_TILE_ROWS = 8 * THREADS
# More warps finish the fallback sort sooner, but slow the launch for ids that were sorted.
FALLBACK_WARPS_PER_MULTIPROCESSOR = 16
FALLBACK_ROWS_PER_WARP = 128


class SortIds(Algorithm):
    """Implements `Group` with the sort family's radix sort."""

    def __init__(self, props: DeviceProps, ids: Spec, num_segments: int) -> None:
        arena, self.accumulator = Arena(), counter_dtype(ids.shape[0], num_segments)
        self._part_bytes = ids.shape[0] * self.accumulator.size
        self._sort = id_sorter(props, arena, ids, num_segments)
        self.name, self.workspace_bytes = self._sort.name, arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        ids, grouped = operands
        sorted_ids, permutation = grouped + self._part_bytes, grouped + 2 * self._part_bytes
        self._sort.run(queue, workspace, ids, sorted_ids, permutation, clamped=grouped)


class _Settings(NamedTuple):
    id: DType
    index_: DType
    threads: int = THREADS


class WriteIds(Algorithm):
    """Implements `ExpandOffsets`."""

    name = "expand_offsets"

    def __init__(self, offsets: Spec, num_rows: int) -> None:
        num_segments = offsets.shape[0] - 1
        self.accumulator = index = counter_dtype(num_rows, num_segments)
        kernel = Kernel(_EXPAND_OFFSETS, "expand_offsets", _Settings(offsets.dtype, index))
        sizes = {"num_rows": num_rows, "num_segments": num_segments, "tile_rows": ID_TILE_ROWS}
        self._launch = Launch(kernel, ceil_div(num_rows, ID_TILE_ROWS), sizes)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        offsets, ids = operands
        queue.launch(self._launch, workspace, {"offsets": offsets, "ids": ids})


class Grouping:
    """The step that prepares ids for a kernel that needs each segment's rows together.

    This base class does nothing. It serves sorted ids, and offsets if the kernel reads those.
    """

    prefix = ""  # goes before the name of the algorithm that follows
    permuted = False  # whether the kernel must read its rows through `order`

    def __init__(self, id_dtype: DType) -> None:
        self.id_dtype = id_dtype

    def run(self, queue: Queue, workspace: int, args: dict[str, int]) -> None:
        """Prepare the ids, and point `args["ids"]` and `args["order"]` at the result."""


def grouping_of(
    props: DeviceProps, arena: Arena, order: Order, ids: Spec, num_segments: int
) -> Grouping:
    """Return the step for ids in `order`. It takes its workspace from `arena`."""
    if order == "unsorted":
        return _FromUnsorted(props, arena, ids, num_segments)
    return _FromGroups(ids) if order == "grouped" else Grouping(ids.dtype)


class _FromGroups(Grouping):
    prefix = "grouped+"
    permuted = True

    def __init__(self, grouped: Spec) -> None:
        super().__init__(grouped.dtype)
        self._part_bytes = grouped.nbytes // 3

    def run(self, queue: Queue, workspace: int, args: dict[str, int]) -> None:
        args["ids"] += self._part_bytes
        args["order"] = args["ids"] + self._part_bytes


class _FromUnsorted(Grouping):
    prefix = "radix_sort+"
    permuted = True

    def __init__(self, props: DeviceProps, arena: Arena, ids: Spec, num_segments: int) -> None:
        super().__init__(counter_dtype(ids.shape[0], num_segments))
        self._ids, self._order = (arena.take(ids.shape[0] * self.id_dtype.size) for _ in range(2))
        self._sort = id_sorter(props, arena, ids, num_segments)

    def run(self, queue: Queue, workspace: int, args: dict[str, int]) -> None:
        unsorted = args["ids"]
        args["ids"], args["order"] = workspace + self._ids, workspace + self._order
        self._sort.run(queue, workspace, unsorted, args["ids"], args["order"])


class FromOffsets(Grouping):
    """Expands offsets to ids, for a kernel that cannot read offsets."""

    prefix = "expand_offsets+"

    def __init__(self, arena: Arena, num_rows: int, offsets: Spec) -> None:
        self._expand = WriteIds(offsets, num_rows)
        super().__init__(self._expand.accumulator)
        self._ids = arena.take(num_rows * self.id_dtype.size)

    def run(self, queue: Queue, workspace: int, args: dict[str, int]) -> None:
        self._expand.run(queue, workspace, args["ids"], workspace + self._ids)
        args["ids"] = workspace + self._ids


class FallbackSort:
    """The workspace and grid of `fallback_sort.cuh`. Sorted ids never touch its arrays."""

    _COUNTER_BYTES = 256  # the two counters at the start of a `SortState`

    def __init__(self, props: DeviceProps, arena: Arena, num_rows: int, index: DType) -> None:
        max_parts = props.multiprocessors * FALLBACK_WARPS_PER_MULTIPROCESSOR
        self.parts = min(max(ceil_div(num_rows, FALLBACK_ROWS_PER_WARP), 1), max_parts)
        elements = 2 * num_rows + WARP * (self.parts + 1)
        self.offset = arena.take(self._COUNTER_BYTES + elements * index.size)

    def blocks(self, threads: int) -> int:
        """Return the number of blocks that provide one warp for each part of the rows."""
        return ceil_div(self.parts * WARP, threads)
