"""The CPU's algorithms that write edges."""

from typing import Any

from shoal._core.algorithm import Algorithm
from shoal._core.primitive import Spec
from shoal._cpu.elements import view
from shoal._cpu.threads import parallel
from shoal._ops.histogram.edges import check_order, equal_edges
from shoal._ops.histogram.params import CheckEdges, Edges
from shoal._ops.search.rounding import bound_dtype

# More take fewer calls of NumPy, and more cache.
EDGES_AT_A_TIME = 1 << 15


def write_edges(address: int, params: Edges) -> int:
    """Without a second array of their size."""
    edges = view(address, params.dimension.bins + 1, params.dtype)

    def write(first: int, last: int) -> None:
        for at in range(first, last, EDGES_AT_A_TIME):
            end = min(at + EDGES_AT_A_TIME, last)
            edges[at:end] = equal_edges(params, at, end)

    parallel(write, len(edges), edges.nbytes)
    return address


class EqualEdges(Algorithm):
    name = "linspace"

    def __init__(self, params: Edges) -> None:
        self._params, self.accumulator = params, params.dtype

    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        write_edges(operands[-1], self._params)


class CheckedEdges(Algorithm):
    name = "check_edges"

    def __init__(self, params: CheckEdges, edges: Spec) -> None:
        self._name, self._dtype, (self._count,) = params.name, edges.dtype, edges.shape
        self.accumulator = bound_dtype(edges.dtype)

    def check(self, *operands: int) -> None:
        check_order(view(operands[0], self._count, self._dtype), self._name)

    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        self.check(*operands)
        given, copy = operands
        view(copy, self._count, self.accumulator)[:] = view(given, self._count, self._dtype)
