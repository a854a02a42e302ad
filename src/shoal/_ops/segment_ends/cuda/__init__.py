"""The GPU's algorithm that finds the first or the last row of each segment."""

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._core.sizes import ceil_div, round_up
from shoal._ops.grouping.cuda import HEADERS
from shoal._ops.segment_ends.op import FIND_ENDS, FindEnds
from shoal._runtime.cuda.module import Module, Settings
from shoal._runtime.cuda.queue import Kernel, KernelSequence, Launch, Queue

_ENDS = Module(__file__, "ends.cuh", headers=HEADERS)

_THREADS = 512
_ITEMS = 4
_BLOCKS_PER_SM = 4
# Shared memory for a block's slots. More hold more segments, but take longer to fill and flush.
_SLOT_BYTES = 32 << 10


@FIND_ENDS.register("cuda")
class FindEndRows(KernelSequence):
    operands = "ids", "rows"

    def __init__(self, props: DeviceProps, params: FindEnds, ids: Spec) -> None:
        order, num_rows, num_segments, last = params
        self.accumulator = index = params.dtype
        slots, tile = _SLOT_BYTES // (2 * index.size), _THREADS * _ITEMS
        settings = Settings(id=ids.dtype, index=index, threads=_THREADS, items=_ITEMS, slots=slots)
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
