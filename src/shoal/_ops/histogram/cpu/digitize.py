"""The CPU's `Digitize`: a search of the bins in increasing order, mirrored if they decrease."""

from shoal._core.algorithm import Algorithm, DeviceProps, choose_algorithm
from shoal._core.arrays import Spec
from shoal._ops.histogram.bins import unordered_edges_error
from shoal._ops.histogram.cpu.edges import FLOAT, in_order, kind_of, read_edge
from shoal._ops.histogram.cpu.kernels import mirror
from shoal._ops.histogram.op import DIGITIZE, Digitize
from shoal._ops.search.op import SEARCH
from shoal._runtime.cpu.elements import view
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.native import C, Native, Word


@Native
def _copy_increasing(given: Word, count: Word, size: Word, kind: Word, copy: Word) -> Word:
    """Copy the edges in increasing order, unless `copy` is null.

    Return where their order fails, or else -1 if they decrease and 0 if they do not.
    """
    if not count:
        return 0
    compared = kind if size == 8 else FLOAT
    earlier = read_edge(given, 0, size, kind)
    flips = not in_order(earlier, read_edge(given, count - 1, size, kind), compared)
    for at in range(count):
        edge = read_edge(given, at, size, kind)
        if at and not in_order(edge if flips else earlier, earlier if flips else edge, compared):
            return at
        if copy:
            C.memcpy(copy + (count - 1 - at if flips else at) * size, given + at * size, size)
        earlier = edge
    return -1 if flips and count > 1 else 0


@DIGITIZE.register("cpu")
class SearchMonotonic(Algorithm):
    def __init__(self, props: DeviceProps, params: Digitize, x: Spec, bins: Spec) -> None:
        self._search = choose_algorithm(
            SEARCH.candidates(props, params.search, (bins, x, None)), True
        )
        self.name, self.accumulator = self._search.name, params.index_dtype
        self._bins, self._indices = bins, Spec(x.shape, params.index_dtype)
        self._mirror = Kernel(mirror.mirror_indices, params.index_dtype)
        self.workspace_bytes = bins.nbytes + self._search.workspace_bytes

    def check(self, queue: Queue, *operands: int) -> None:
        self._order(queue, operands[1], 0)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        (x, bins, indices), copy = operands, workspace + self._search.workspace_bytes
        order, size = self._order(queue, bins, copy), self._indices.nbytes
        self._search.run(queue, workspace, copy, x, 0, indices)
        with queue.program.when(order < 0):
            count = size // self.accumulator.size
            queue.parallel(self._mirror, count, 2 * size, indices, *self._bins.shape)

    def _order(self, queue: Queue, bins: int, copy: int) -> Word:
        (count,), dtype, _ = self._bins

        def error(edges: int, at: int) -> Exception:
            return unordered_edges_error(view(edges, at + 1, dtype), at, "bins", "be monotonic")

        order = queue.call(_copy_increasing, bins, count, dtype.size, kind_of(dtype), copy)
        queue.program.fail_if(order > 0, error, bins, order)
        return order
