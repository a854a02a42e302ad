"""Launches `spread.cuh`: the gradients of sums, means and extrema."""

from typing import NamedTuple

from shoal._core.algorithm import Algorithm
from shoal._core.dtypes import FLOAT32, DType, counter_dtype, widened
from shoal._core.primitive import Spec
from shoal._core.sizes import Arena, ceil_div
from shoal._cuda.module import Module
from shoal._cuda.queue import Kernel, Queue
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.grouping import Grouping
from shoal._ops.segment.cuda.layout import lay_out, width_of
from shoal._ops.segment.params import Spread

_MODULE = Module(__file__, "spread.cuh")
_ID_TILE_ROWS = 8 * tuning.THREADS  # of the kernels that read only ids or offsets


class _Settings(NamedTuple):
    value: DType
    id: DType
    index_: DType
    position: DType
    positions: bool = False
    offsets: bool = False
    mean: bool = False
    vector: int = 1
    batch_rows: int = 1
    threads: int = tuning.THREADS


def _args(**given: int) -> dict[str, int]:
    return dict.fromkeys(_MODULE.fields, 0) | given


class SpreadRows(Algorithm):
    name = "spread"

    def __init__(self, params: Spread, table: Spec, ids: Spec, positions: Spec | None) -> None:
        rows, segments, offsets = params.num_rows, table.shape[0], params.order == "offsets"
        index = counter_dtype(rows, segments)
        layout = lay_out(table, tuning.VECTOR_ELEMENTS // (2 if positions else 1))
        settings = _Settings(
            value=table.dtype,
            id=ids.dtype,
            index_=index,
            position=positions.dtype if positions else index,
            positions=positions is not None,
            offsets=offsets,
            mean=params.mean,
            vector=layout.vector,
            batch_rows=tuning.INTERLEAVED_BATCH_ROWS,
        )
        batches = tuning.SPREAD_BATCHES_WITH_OFFSETS if offsets else tuning.SPREAD_BATCHES
        tile_rows = layout.groups * settings.batch_rows * batches
        self.accumulator = widened(table.dtype)
        self.workspace_bytes = segments * index.size if params.mean and not offsets else 0
        self._kernel = Kernel(_MODULE, "spread_rows", settings)
        self._blocks = ceil_div(rows, tile_rows) * layout.chunks
        self._args = _args(num_rows=rows, num_segments=segments, tile_rows=tile_rows)
        self._args |= layout._asdict()
        self._output_bytes = rows * layout.width * table.dtype.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        table, ids, positions, output = operands
        if not self._args["num_segments"]:
            queue.clear(output, self._output_bytes)
            return
        args = self._args | {"source": table, "ids": ids, "positions": positions}
        args |= {"output": output, "scratch": workspace}
        if self.workspace_bytes:
            queue.clear(workspace, self.workspace_bytes)
            _launch_over_ids(queue, self._kernel._replace(name="count_rows"), args)
        queue.launch(self._kernel, self._blocks, args)


class PickRows(Algorithm):
    name = "pick"

    def __init__(self, data: Spec, positions: Spec) -> None:
        rows, segments, width = data.shape[0], positions.shape[0], width_of(data)
        index = counter_dtype(rows, segments)
        self.accumulator = data.dtype
        settings = _Settings(data.dtype, index, index, positions.dtype)
        self._kernel = Kernel(_MODULE, "pick_rows", settings)
        self._blocks = ceil_div(segments * width, tuning.THREADS)
        self._args = _args(num_rows=rows, num_segments=segments, width=width)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        data, _, positions, output = operands
        args = self._args | {"source": data, "positions": positions, "output": output}
        queue.launch(self._kernel, self._blocks, args)


class ByLabelling(Grouping):
    """Turns offsets into ids."""

    prefix = "label+"

    def __init__(
        self, arena: Arena, rows: int, segments: int, offsets: DType, index: DType
    ) -> None:
        super().__init__(index)
        self._kernel = Kernel(_MODULE, "label_rows", _Settings(FLOAT32, offsets, index, index))
        self._labels = arena.take(rows * index.size)
        self._args = _args(num_rows=rows, num_segments=segments)

    def run(self, queue: Queue, workspace: int, ids: int) -> dict[str, int]:
        labels = workspace + self._labels
        _launch_over_ids(queue, self._kernel, self._args | {"ids": ids, "scratch": labels})
        return super().run(queue, workspace, labels)


def _launch_over_ids(queue: Queue, kernel: Kernel, args: dict[str, int]) -> None:
    blocks = ceil_div(args["num_rows"], _ID_TILE_ROWS)
    queue.launch(kernel, blocks, args | {"tile_rows": _ID_TILE_ROWS})
