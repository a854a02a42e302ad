"""x"""

from typing import Literal, NamedTuple

from shoal._core.arrays import Spec
from shoal._core.derivative import zero_derivative
from shoal._core.dtypes import DType, counter_dtype
from shoal._core.primitive import Primitive


class Adjacency(NamedTuple):
    """`(targets, sources)` to the sparse matrices of a graph's propagation and of its gradient.

    `targets` is the ascending part of a `Group`, and `sources` the whole `Group` of the same edges'
    other ends. A matrix is the sorted ids, the sources and the weights of a `Reduce` that sums. The
    outputs are the transposed matrix, and for "gcn" also the matrix itself.

    - "sum": there are no weights.
    - "mean": an edge weighs one over the degree of its target.
    - "gcn": it weighs one over the root of the product of both ends' degrees, or 0 if one is 0.
      With `loops`, each node gains an edge to itself, and those that it had get the source -1.

    A degree counts incoming edges. An end that is out of range fails a device assertion on a GPU.
    On the CPU it is kept, and so is dropped by that `Reduce`.
    """

    op: Literal["sum", "mean", "gcn"]
    num_sources: int
    num_targets: int
    dtype: DType
    loops: bool = False

    @property
    def switches(self) -> tuple[bool, bool, bool]:
        """Whether edges have weights, whether both ends decide those, and `loops`."""
        return self.op != "sum", self.op == "gcn", self.loops

    def entries(self, edges: int) -> int:
        return edges + self.num_targets if self.loops else edges

    def index_dtype(self, edges: int) -> DType:
        return counter_dtype(self.entries(edges), self.num_sources, self.num_targets)


def of_adjacency(params: Adjacency, targets: Spec, sources: Spec) -> tuple[Spec, ...]:
    shape, index = (params.entries(targets.shape[0]),), params.index_dtype(targets.shape[0])
    matrix = Spec(shape, index), Spec(shape, index), Spec(shape, params.dtype)
    return {"sum": matrix[:2], "mean": matrix, "gcn": 2 * matrix}[params.op]


ADJACENCY = Primitive("adjacency", of_adjacency, (None, None), 1, derivative=zero_derivative)
