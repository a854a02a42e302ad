"""The GPU algorithm for `Adjacency`, which launches `adjacency.cuh`."""

from typing import NamedTuple

from shoal._core.algorithm import Algorithm
from shoal._core.arrays import Spec
from shoal._core.dtypes import DType
from shoal._core.sizes import ceil_div
from shoal._ops.graph.op import ADJACENCY, Adjacency
from shoal._runtime.cuda.module import Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_MODULE = Module(__file__, "adjacency.cuh")
_MATRIX = "ids", "row_indices", "weights"
_OPERANDS = "targets", "sources", *(f"transposed_{name}" for name in _MATRIX), *_MATRIX


class _Settings(NamedTuple):
    target: DType
    source: DType
    index_: DType
    weight: DType
    weighted: bool
    symmetric: bool
    loops: bool
    threads: int = 256


class WriteMatrices(Algorithm):
    name = "adjacency"

    def __init__(self, params: Adjacency, targets: Spec, sources: Spec) -> None:
        num_edges, self.accumulator = targets.shape[0], params.dtype
        index = params.index_dtype(num_edges)
        settings = _Settings(targets.dtype, sources.dtype, index, params.dtype, *params.switches)
        sizes = {"num_sources": params.num_sources, "num_targets": params.num_targets}

        def launch(name: str, threads: int) -> Launch:
            kernel, blocks = Kernel(_MODULE, name, settings), ceil_div(threads, settings.threads)
            return Launch(kernel, blocks, {**sizes, "num_edges": num_edges}, {"degrees": 0})

        self.workspace_bytes = params.num_targets * index.size if settings.weighted else 0
        counts = settings.weighted and num_edges
        self._launches = [launch("count_degrees", num_edges)] if counts else []
        self._launches.append(launch("write_matrices", params.nnz(num_edges)))

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        if self.workspace_bytes:
            queue.clear(workspace, self.workspace_bytes)
        for launch in self._launches:
            queue.launch(launch, workspace, dict(zip(_OPERANDS, operands, strict=False)))


ADJACENCY.register("cuda")(lambda props, *problem: [WriteMatrices(*problem)])
