"""The GPU algorithm for `Adjacency`, which launches `adjacency.cuh`."""

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._core.sizes import ceil_div
from shoal._ops.graph.op import ADJACENCY, Adjacency
from shoal._runtime.cuda.module import Module, Settings
from shoal._runtime.cuda.queue import Kernel, KernelSequence, Launch, Queue

_MODULE = Module(__file__, "adjacency.cuh")
_MATRIX = "ids", "row_indices", "weights"


@ADJACENCY.register("cuda")
class WriteMatrices(KernelSequence):
    name = "adjacency"
    operands = "targets", "sources", *(f"transposed_{name}" for name in _MATRIX), *_MATRIX

    def __init__(self, props: DeviceProps, params: Adjacency, targets: Spec, sources: Spec) -> None:
        num_edges, self.accumulator = targets.shape[0], params.dtype
        index, (weighted, symmetric, loops) = params.index_dtype(num_edges), params.switches
        settings = Settings(
            target=targets.dtype,
            source=sources.dtype,
            index=index,
            weight=params.dtype,
            weighted=weighted,
            symmetric=symmetric,
            loops=loops,
        )
        sizes = {"num_sources": params.num_sources, "num_targets": params.num_targets}

        def launch(name: str, threads: int) -> Launch:
            kernel, blocks = Kernel(_MODULE, name, settings), ceil_div(threads, settings.threads)
            return Launch(kernel, blocks, {**sizes, "num_edges": num_edges}, {"degrees": 0})

        self.workspace_bytes = params.num_targets * index.size if weighted else 0
        count = [launch("count_degrees", num_edges)] if weighted and num_edges else []
        self.launches = [*count, launch("write_matrices", params.nnz(num_edges))]

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        if self.workspace_bytes:
            queue.clear(workspace, self.workspace_bytes)
        super().run(queue, workspace, *operands)
