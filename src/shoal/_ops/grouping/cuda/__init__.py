"""The GPU algorithms that sort ids and expand offsets, alone or as a step of another algorithm."""

from pathlib import Path

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import DType, counter_dtype
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.grouping.cuda.id_sort import can_carry, id_sorter
from shoal._ops.grouping.op import EXPAND_OFFSETS, GROUP, ExpandOffsets, Group, Order, is_ordered
from shoal._runtime.cuda.module import WARP, Module, Settings
from shoal._runtime.cuda.queue import Kernel, KernelSequence, Launch, Queue
from shoal._runtime.symbols import sym_max

HEADERS = (Path(__file__).parent,)  # for kernels that include this family's headers
_EXPAND_OFFSETS = Module(__file__, "expand_offsets.cuh")

ID_TILE_ROWS = 2048  # per block, in a kernel that reads only ids or offsets
_EXPAND_ITEMS = 16  # rows per thread
# More warps finish the fallback sort sooner, but slow the launch for ids that were sorted.
FALLBACK_WARPS_PER_MULTIPROCESSOR = 16
FALLBACK_ROWS_PER_WARP = 128


@GROUP.register("cuda")
class SortIds(Algorithm):
    def __init__(self, props: DeviceProps, params: Group, ids: Spec) -> None:
        arena, self.accumulator = Arena(), counter_dtype(ids.shape[0], params.num_segments)
        self._part_bytes = ids.shape[0] * self.accumulator.size
        self._sort = id_sorter(props, arena, ids, params.num_segments)
        self.name, self.workspace_bytes = self._sort.name, arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        ids, grouped = operands
        sorted_ids, permutation = grouped + self._part_bytes, grouped + 2 * self._part_bytes
        self._sort.run(queue, workspace, ids, sorted_ids, permutation, clamped=grouped)


@EXPAND_OFFSETS.register("cuda")
class WriteIds(KernelSequence):
    name = "expand_offsets"
    operands = "offsets", "ids"

    def __init__(self, props: DeviceProps, params: ExpandOffsets, offsets: Spec) -> None:
        num_rows, num_segments = params.num_rows, offsets.shape[0] - 1
        self.accumulator, index = params.id_dtype(offsets), counter_dtype(num_rows, num_segments)
        settings = Settings(
            id=offsets.dtype, index=index, output=self.accumulator, items=_EXPAND_ITEMS
        )
        blocks = row_tile_blocks(settings, num_rows, num_segments)
        sizes = {"num_rows": num_rows, "num_segments": num_segments}
        self.launches = [Launch(Kernel(_EXPAND_OFFSETS, "expand_offsets", settings), blocks, sizes)]


def row_tile_blocks(settings: Settings, count: int, num_segments: int) -> int:
    """Return the grid for `row_tile.cuh`: enough blocks for `count` items and for the offsets."""
    return ceil_div(sym_max(count, num_segments), settings.threads * settings.items)


class GroupedSequence(KernelSequence):
    """The base of algorithms whose kernels need each segment's rows together.

    It sorts unsorted ids into the start of the workspace, and expands offsets there unless the
    kernels read those. If `_permuted`, the kernels must read their rows through `Args.order`. A
    subclass appends to `name`, and takes its own workspace from `_arena`.

    A `payload` is the name and dtype of the only operand that has an element for each row. If the
    sort `_carries` it along, the kernels get it in sorted order, in at most 32 bits per element.
    """

    reads_offsets = True

    def __init__(
        self,
        props: DeviceProps,
        order: Order,
        ids: Spec,
        num_rows: int,
        num_segments: int,
        payload: tuple[str, DType] | None = None,
    ) -> None:
        self._order, self._permuted, self._arena = order, not is_ordered(order), Arena()
        self.name, self._id_dtype, self._expand = "", ids.dtype, None
        self._carries = ""
        if order == "grouped":
            self.name, self._part_bytes = "grouped+", ids.nbytes // 3
        elif order == "unsorted":
            self.name, self._id_dtype = "radix_sort+", counter_dtype(num_rows, num_segments)
            self._arena.take(num_rows * self._id_dtype.size)
            self._permutation = self._arena.take(num_rows * self._id_dtype.size)
            operand, dtype = payload or ("", None)
            self._sort = id_sorter(props, self._arena, ids, num_segments, payload=dtype)
            if payload and can_carry(self._sort):
                self._carries, self._permuted = operand, False
        elif order == "offsets" and not self.reads_offsets:
            self._expand = WriteIds(props, ExpandOffsets(num_rows), ids)
            self.name, self._id_dtype = "expand_offsets+", self._expand.accumulator
            self._arena.take(num_rows * self._id_dtype.size)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        args = dict(zip(self.operands, operands, strict=False))
        ids = args["ids"]
        if self._order == "grouped":
            args |= {"ids": ids + self._part_bytes, "order": ids + 2 * self._part_bytes}
        elif self._order == "unsorted":
            args |= {"ids": workspace, "order": workspace + self._permutation}
            carried = {"payloads": args[self._carries]} if self._carries else {}
            self._sort.run(queue, workspace, ids, args["ids"], args["order"], **carried)
            if self._carries:
                args[self._carries] = args["order"]
        elif self._expand:
            args["ids"] = workspace
            self._expand.run(queue, workspace, ids, args["ids"])
        for launch in self.launches:
            queue.launch(launch, workspace, args)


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
