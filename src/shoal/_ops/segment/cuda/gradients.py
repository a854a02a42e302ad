"""Launches `gather.cuh`: the gradients of sums, means and extrema."""

from typing import NamedTuple

from shoal._core.algorithm import Algorithm
from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT32, DType, counter_dtype
from shoal._core.sizes import ceil_div
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.layout import HEADERS, interleaved, lay_out, widest_vector
from shoal._ops.segment.cuda.problem import FusedLoad
from shoal._ops.segment.op import Broadcast, width_of
from shoal._runtime.cuda.module import Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_MODULE = Module(__file__, "gather.cuh", headers=HEADERS)
_ID_TILE_ROWS = 8 * tuning.THREADS  # of the kernels that read only ids or offsets


class _Settings(NamedTuple):
    value: DType
    id: DType
    index_: DType
    position: DType
    weight: DType = FLOAT32
    positions: bool = False
    offsets: bool = False
    mean: bool = False
    weights: int = 0
    vector: int = 1
    batch_rows: int = 1
    threads: int = tuning.THREADS


class BroadcastRows(Algorithm):
    name = "spread"

    def __init__(
        self,
        params: Broadcast,
        table: Spec,
        ids: Spec,
        positions: Spec | None = None,
        weights: Spec | None = None,
    ) -> None:
        rows, segments, offsets = params.num_rows, table.shape[0], params.order == "offsets"
        index = counter_dtype(rows, segments)
        terms = FusedLoad(table, weights=weights)
        vector = widest_vector(table, tuning.VECTOR_ELEMENTS // (2 if positions else 1))
        layout = lay_out(width_of(table), terms.vector(vector))
        settings = _Settings(
            value=table.dtype,
            id=ids.dtype,
            index_=index,
            position=positions.dtype if positions else index,
            weight=weights.dtype if weights else FLOAT32,
            positions=positions is not None,
            offsets=offsets,
            mean=params.mean,
            weights=terms.weights_in(layout.vector),
            vector=layout.vector,
            batch_rows=tuning.INTERLEAVED_BATCH_ROWS,
        )
        self.accumulator = terms.wide
        self.workspace_bytes = segments * index.size if params.mean and not offsets else 0
        self._zeros = 0 if segments else rows * layout.width * table.dtype.size
        self._count = _over_ids("count_rows", settings, rows, segments)
        blocks, sizes = interleaved(layout, rows, segments, settings.batch_rows, params.order)
        self._spread = Launch(Kernel(_MODULE, "spread_rows", settings), blocks, sizes | terms.heads)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        table, ids, positions, weights, output = operands
        args = {"source": table, "ids": ids, "positions": positions, "weights": weights}
        args["output"], args["scratch"] = output, workspace
        if self._zeros:
            queue.clear(output, self._zeros)
            return
        if self.workspace_bytes:
            queue.clear(workspace, self.workspace_bytes)
            queue.launch(self._count, workspace, args)
        queue.launch(self._spread, workspace, args)


class PickRows(Algorithm):
    name = "pick"

    def __init__(self, data: Spec, positions: Spec) -> None:
        rows, segments, width = data.shape[0], positions.shape[0], width_of(data)
        index = counter_dtype(rows, segments)
        self.accumulator = data.dtype
        kernel = Kernel(_MODULE, "pick_rows", _Settings(data.dtype, index, index, positions.dtype))
        sizes = {"num_rows": rows, "num_segments": segments, "width": width}
        self._pick = Launch(kernel, ceil_div(segments * width, tuning.THREADS), sizes)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        data, _, positions, table = operands
        queue.launch(
            self._pick, workspace, {"source": data, "positions": positions, "output": table}
        )


def _over_ids(name: str, settings: _Settings, rows: int, segments: int) -> Launch:
    sizes = {"num_rows": rows, "num_segments": segments, "tile_rows": _ID_TILE_ROWS}
    blocks = ceil_div(rows, _ID_TILE_ROWS)
    return Launch(Kernel(_MODULE, name, settings), blocks, sizes)
