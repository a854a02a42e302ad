"""The host's side of `kernels/walk.py`: the chunks and the carries of one walk over the edges."""

from typing import NamedTuple

from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT64, INT64, DType
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.attention.cpu.arguments import CHUNK_CARRIES, Arguments, Carries, Edges
from shoal._ops.attention.cpu.kernels import walk
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.symbols import sym_max

# More chunks keep more threads busy, but each leaves carries that one thread merges.
MAX_CHUNKS = 128
MIN_CHUNK_ITEMS = 512


class End(NamedTuple):
    """One end of the edges: the array that holds its nodes, if there is one, and their number."""

    indices: Spec | None
    nodes: int


class Results(NamedTuple):
    """The two arrays that a walk writes, which have `dims` channels in each of their heads."""

    dtype: DType
    heads: int
    dims: tuple[int, int]
    is_softmax: bool = False


class Walk:
    """One pass over the edges, sorted by the end `own`. It takes its carries from `arena`."""

    def __init__(
        self, step: Kernel, num_edges: int, own: End, far: End, results: Results, arena: Arena
    ) -> None:
        self._step, self._own, self._results = step, own.indices, results
        self._counts = num_edges, own.nodes, far.nodes
        items = num_edges + own.nodes
        self._chunk_items = sym_max(ceil_div(items, MAX_CHUNKS), MIN_CHUNK_ITEMS)
        self.chunks = ceil_div(items, self._chunk_items)
        sizes = results.heads * sum(results.dims) * FLOAT64.size, INT64.size
        self._carries = [arena.take(CHUNK_CARRIES * self.chunks * size) for size in sizes]
        dtypes = [spec.dtype for spec in (own.indices, far.indices) if spec]
        self._walk = Kernel(walk.walk_chunks, dtypes[0], dtypes[-1])
        self._merge = Kernel(walk.merge_carries, results.dtype, results.is_softmax)

    def run(
        self,
        queue: Queue,
        workspace: int,
        traffic: int,
        ends: tuple[int, int],
        results: tuple[int, int],
        arguments: Arguments,
        zeroed: tuple[int, int] = (0, 0),
    ) -> None:
        """`zeroed` is the address and the row size of an array that holds 0 for a skipped edge."""
        (segments, neighbors), order = ends, 0
        if self._own and len(self._own.shape) == 2:
            part = self._own.nbytes // 3
            segments, order = segments + part, segments + 2 * part
        edges = Edges(segments, order, neighbors, *self._counts)
        partials, owners = (workspace + offset for offset in self._carries)
        carries = Carries(partials, owners, *results, self._results.heads, *self._results.dims)
        calls = (
            queue.address(self._step),
            queue.program.words(arguments),
            queue.address(self._merge),
        )
        args = self._chunk_items, *edges, *carries, *calls, *zeroed
        queue.parallel(self._walk, self.chunks, traffic, *args)
        queue.call(self._merge, 0, CHUNK_CARRIES * self.chunks, 1, *carries)
