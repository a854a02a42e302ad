"""The GPU's algorithms that find the first or the last row of each segment."""

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT32
from shoal._core.sizes import ceil_div, round_up
from shoal._ops.grouping.cuda import HEADERS
from shoal._ops.grouping.cuda.partition import PartitionedSequence
from shoal._ops.segment.op import width_of
from shoal._ops.segment_ends.op import FIND_ENDS, FIND_VALID_ENDS, FindEnds
from shoal._runtime.cuda.module import Module, Settings
from shoal._runtime.cuda.queue import Kernel, KernelSequence, Launch, Queue

_ENDS = Module(__file__, "ends.cuh", headers=HEADERS)
_VALID = Module(__file__, "valid.cuh", headers=HEADERS)

_THREADS = 512
_ITEMS = 4
_BLOCKS_PER_SM = 4
# Shared memory for a block's slots. More hold more segments, but take longer to fill and flush.
_SLOT_BYTES = 32 << 10
# The most rows that a thread searches for a valid value. With fewer, more threads start a search.
_REACH = 256
_SEARCH_THREADS = 256


@FIND_ENDS.register("cuda")
class FindEndRows(KernelSequence):
    """Finds the ends among all rows, or given ids and one column of `data`, among valid ones."""

    def __init__(
        self, props: DeviceProps, params: FindEnds, ids: Spec, data: Spec | None = None
    ) -> None:
        self.operands = ("data", "ids", "rows") if data else ("ids", "rows")
        order, num_rows, num_segments, last = params
        self.accumulator = index = params.dtype
        slots, tile = _SLOT_BYTES // (2 * index.size), _THREADS * _ITEMS
        settings = Settings(
            id=ids.dtype,
            index=index,
            threads=_THREADS,
            items=_ITEMS,
            slots=slots,
            skip_nan=data is not None,
            value=data.dtype if data else FLOAT32,
            reach=_REACH,
        )
        sizes = {"num_rows": num_rows, "num_segments": num_segments, "last": int(last)}
        if order == "offsets":
            self.name, self._cleared_bytes = "ends_from_offsets", 0
            blocks = ceil_div(num_segments, tile)
        else:
            self.name, self._cleared_bytes = "ends_from_ids", num_segments * index.size
            part_rows = ceil_div(num_rows, _BLOCKS_PER_SM * props.multiprocessors)
            sizes["part_rows"] = round_up(part_rows, tile)
            blocks = ceil_div(num_rows, sizes["part_rows"]) if num_rows else 0
        kernel = Kernel(_ENDS, self.name, settings)
        self.launches = [Launch(kernel, blocks, sizes)] if blocks else []

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        if self._cleared_bytes:
            queue.clear(operands[-1], self._cleared_bytes, byte=0xFF)
        super().run(queue, workspace, *operands)


class SearchColumns(PartitionedSequence):
    operands = "data", "ids", "rows"

    def __init__(self, props: DeviceProps, params: FindEnds, ids: Spec, data: Spec) -> None:
        order, num_rows, num_segments, last = params
        super().__init__(props, order, ids, num_rows, num_segments)
        self.name, self.accumulator = f"{self.name}search_columns", params.dtype
        self.workspace_bytes, width = self._arena.size, width_of(data)
        settings = Settings(
            **self._settings, value=data.dtype, threads=_SEARCH_THREADS, reach=_REACH
        )

        def launch(name: str, searches: int) -> Launch:
            blocks = ceil_div(searches * width, settings.threads)
            return Launch(Kernel(_VALID, name, settings), blocks, {"width": width, "last": last})

        self.launches = [launch("search_ends", num_segments)]
        if num_rows > _REACH:
            self.launches.append(launch("search_inside", ceil_div(num_rows, _REACH)))


@FIND_VALID_ENDS.register("cuda")
def find_valid_ends(props: DeviceProps, params: FindEnds, data: Spec, ids: Spec) -> Algorithm:
    needs_no_sort = params.order in ("sorted", "unsorted") and width_of(data) == 1
    return (FindEndRows if needs_no_sort else SearchColumns)(props, params, ids, data)
