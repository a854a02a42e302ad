"""The workspace and the grid of `regroup.cuh`."""

from shoal._core.algorithm import DeviceProps
from shoal._core.dtypes import DType
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.segment.cuda import tuning
from shoal._runtime.cuda.module import WARP

COUNTER_BYTES = 256  # at the start of the workspace


class Regrouping:
    """Room to sort `rows` rows, which is touched only if their ids turn out to need it."""

    def __init__(self, props: DeviceProps, arena: Arena, rows: int, index: DType) -> None:
        most = props.multiprocessors * tuning.REGROUPING_WARPS_PER_MULTIPROCESSOR
        self.parts = min(max(ceil_div(rows, tuning.REGROUPING_ROWS_PER_WARP), 1), most)
        numbers = 2 * rows + WARP * (self.parts + 1)
        self.offset = arena.take(COUNTER_BYTES + numbers * index.size)

    def blocks(self, threads: int) -> int:
        """Enough for a warp to each part."""
        return ceil_div(self.parts * WARP, threads)
