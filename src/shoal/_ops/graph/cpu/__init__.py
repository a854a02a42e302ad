"""The CPU algorithm for `Adjacency`."""

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._ops.graph.cpu.kernels import matrices
from shoal._ops.graph.op import ADJACENCY, Adjacency
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue


@ADJACENCY.register("cpu")
class WriteMatrices(Algorithm):
    name = "adjacency"

    def __init__(self, props: DeviceProps, params: Adjacency, targets: Spec, sources: Spec) -> None:
        self._params, self._num_edges, self.accumulator = params, targets.shape[0], params.dtype
        index = params.index_dtype(self._num_edges)
        self._part_bytes = self._num_edges * sources.dtype.size
        self.workspace_bytes = params.num_targets * index.size if params.op != "sum" else 0
        ends, variant = (targets.dtype, sources.dtype), (index, params.dtype, params.switches)
        self._count = Kernel(matrices.count_degrees, *ends, index)
        self._write = Kernel(matrices.write_matrix, ends, *variant, False)
        self._transpose = Kernel(matrices.write_matrix, ends[::-1], *variant, True)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        targets, sources, *outputs = operands
        op, num_sources, num_targets, _, loops = self._params
        sizes, traffic = (workspace, self._num_edges, num_targets), 6 * self._part_bytes
        by_target = targets, 0, sources, *sizes
        by_source = sources + self._part_bytes, sources + 2 * self._part_bytes, targets, *sizes
        if op != "sum":
            queue.parallel(self._count, num_targets, traffic, *by_target, int(loops))
        transpose = [*outputs, 0][:3]  # A "sum" has no weights.
        queue.parallel(self._transpose, num_sources + 1, traffic, *by_source, *transpose)
        if op == "gcn":
            queue.parallel(self._write, num_targets + 1, traffic, *by_target, *outputs[3:])
