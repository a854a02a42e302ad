"""Launches `normalize.cuh`, after the reduction that it needs."""

from typing import NamedTuple

from shoal._core.algorithm import Algorithm
from shoal._core.arrays import Spec
from shoal._core.dtypes import DType, counter_dtype, opmath_dtype
from shoal._core.sizes import Arena
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.layout import HEADERS, interleaved, lay_out, widest_vector
from shoal._ops.segment.cuda.single_launch import OwnedReduce
from shoal._ops.segment.cuda.sorted import SortedReduce
from shoal._ops.segment.op import width_of
from shoal._ops.statistics.op import Normalize
from shoal._runtime.cuda.module import Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_MODULE = Module(__file__, "normalize.cuh", headers=HEADERS)


class _Settings(NamedTuple):
    op: str
    value: DType
    id: DType
    index_: DType
    offsets: bool
    vector: int
    batch_rows: int
    threads: int


class SummariseRows(SortedReduce):
    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        data, ids, table = operands
        super().run(queue, workspace, data, ids, 0, 0, table)


class OwnedSummarise(OwnedReduce):
    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        data, ids, table = operands
        super().run(queue, workspace, data, ids, 0, 0, table)


class OwnedNormalise(OwnedReduce):
    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        data, ids, weights, output = operands
        super().run(queue, workspace, data, ids, 0, weights, output)


class NormaliseRows(Algorithm):
    """`summarise` is a reduction that writes the summaries."""

    def __init__(self, summarise: Algorithm, params: Normalize, data: Spec, ids: Spec) -> None:
        (op, order, segments), rows, offsets = params, data.shape[0], params.order == "offsets"
        self._summarise, self.deterministic = summarise, summarise.deterministic
        self.sorts_ids = summarise.sorts_ids
        self.name, self.accumulator = f"{self._summarise.name}+normalise", opmath_dtype(data.dtype)
        layout = lay_out(width_of(data), widest_vector(data, tuning.STATISTIC_VECTOR_ELEMENTS))
        arena, parts = Arena(), 1 if op == "softmax_jvp" else 2
        arena.take(self._summarise.workspace_bytes)
        self._summaries = arena.take(segments * layout.width * parts * self.accumulator.size)
        self.workspace_bytes = arena.size
        index, batch_rows = counter_dtype(rows, segments), tuning.NORMALISE_BATCH_ROWS
        settings = _Settings(
            op, data.dtype, ids.dtype, index, offsets, layout.vector, batch_rows, layout.threads
        )
        kernel = Kernel(_MODULE, "normalise_rows", settings)
        blocks, sizes = interleaved(layout, rows, segments, batch_rows, order)
        self._launch = Launch(kernel, blocks, sizes, {"summaries": self._summaries})

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        data, ids, weights, output = operands
        self._summarise.run(queue, workspace, data, ids, 0, weights, workspace + self._summaries)
        args = {"data": data, "ids": ids, "weights": weights, "output": output}
        queue.launch(self._launch, workspace, args)
