"""The primitive that builds a graph's sparse matrices. `shoal.compat.pyg` is its only caller."""

from typing import Literal, NamedTuple

from shoal._core.arrays import Spec
from shoal._core.derivative import zero_derivative
from shoal._core.dtypes import DType, counter_dtype
from shoal._core.primitive import Primitive


class Adjacency(NamedTuple):
    """Builds the COO matrices of a propagation and of its gradient from `(targets, sources)`.

    `targets` holds the sorted target of each edge, and `sources` is the `Group` of the same edges'
    sources. A matrix is the sorted ids, gather indices and weights of a `Reduce` that sums. The
    outputs are the transposed matrix, followed for "gcn" by the matrix itself.

    - "sum": there are no weights.
    - "mean": an edge weighs `1 / degree(target)`.
    - "gcn": an edge weighs `1 / sqrt(degree(source) * degree(target))`, or 0 if a degree is 0. With
      `loops`, each node gains a self-loop, and its existing self-loops get the gather index -1.

    A degree counts incoming edges. A node that is out of range fails a device assertion on a GPU.
    On the CPU it stays in the matrix, and `Reduce` skips it.
    """

    op: Literal["sum", "mean", "gcn"]
    num_sources: int
    num_targets: int
    dtype: DType
    loops: bool = False

    @property
    def switches(self) -> tuple[bool, bool, bool]:
        """The kernels' settings `weighted`, `symmetric` (both degrees count) and `loops`."""
        return self.op != "sum", self.op == "gcn", self.loops

    def nnz(self, num_edges: int) -> int:
        return num_edges + self.num_targets if self.loops else num_edges

    def index_dtype(self, num_edges: int) -> DType:
        return counter_dtype(self.nnz(num_edges), self.num_sources, self.num_targets)


def _infer(params: Adjacency, targets: Spec, sources: Spec) -> tuple[Spec, ...]:
    shape, index = (params.nnz(targets.shape[0]),), params.index_dtype(targets.shape[0])
    matrix = Spec(shape, index), Spec(shape, index), Spec(shape, params.dtype)
    return {"sum": matrix[:2], "mean": matrix, "gcn": 2 * matrix}[params.op]


ADJACENCY = Primitive("adjacency", _infer, (None, None), 1, derivative=zero_derivative)
