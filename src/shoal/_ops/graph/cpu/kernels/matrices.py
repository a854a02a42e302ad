"""CPU kernels that write a graph's sparse matrices.

A thread takes the nodes [first, last), and finds their edges by binary search in the sorted list.
"""

from typing import NamedTuple

from shoal._core.dtypes import DType
from shoal._runtime.cpu.lib.compiler import Source, inline, kernel, no_unroll
from shoal._runtime.cpu.lib.floats import sqrt
from shoal._runtime.cpu.lib.integers import in_range, select
from shoal._runtime.cpu.lib.pointers import Pointer


class Graph(NamedTuple):
    ends: Pointer  # one end of each edge, sorted
    order: Pointer  # for a transpose, the position in `others` of each edge
    others: Pointer  # the other end of each edge
    degrees: Pointer
    num_edges: int
    num_targets: int


@inline
def _lower_bound(ends: Pointer, num_edges: int, node: int) -> int:
    low, high = 0, num_edges
    while low < high:
        middle = (low + high) >> 1
        if ends[middle] < node:
            low = middle + 1
        else:
            high = middle
    return low


def count_degrees(target: DType, source: DType, index: DType) -> Source:
    """Count the edges into each node. With `loops`, each node has exactly one self-loop."""

    @no_unroll
    @kernel(ends=target, others=source, degrees=index)
    def count(first: int, last: int, graph: Graph, loops: int) -> None:
        targets, _, sources, degrees, num_edges, _ = graph
        for node in range(first, last):
            degrees[node] = loops
        begin, end = _lower_bound(targets, num_edges, first), _lower_bound(targets, num_edges, last)
        for edge in range(begin, end):
            degrees[targets[edge]] += select(loops != 0 and sources[edge] == targets[edge], 0, 1)

    return count


def write_matrix(
    nodes: tuple[DType, ...], index: DType, weight: DType, flags: tuple[bool, ...], transposed: bool
) -> Source:
    """Write each node's entries. An extra node at the end takes the edges that are out of range."""
    (end, other), (weighted, symmetric, loops) = nodes, flags

    @no_unroll
    @kernel(ends=end, order=end, others=other, degrees=index, ids=index, rows=index, weights=weight)
    def write(
        first: int, last: int, graph: Graph, ids: Pointer, rows: Pointer, weights: Pointer
    ) -> None:
        ends, order, others, degrees, num_edges, num_targets = graph
        edge = _lower_bound(ends, num_edges, first)
        for node in range(first, last):
            shift = node if loops else 0  # Each earlier node has added a self-loop.
            while edge < num_edges and ends[edge] == node:
                row = others[order[edge]] if transposed else others[edge]
                ids[edge + shift] = node
                rows[edge + shift] = -1 if loops and row == node else row
                if weighted:
                    divisor = float(degrees[row]) if in_range(row, 0, num_targets) else 0.0
                    if symmetric:
                        divisor = sqrt(divisor * degrees[node]) if node < num_targets else 0.0
                    weights[edge + shift] = select(divisor == 0, 0.0, 1 / divisor)
                edge += 1
            if loops and node < num_targets:
                ids[edge + node] = rows[edge + node] = node
                weights[edge + node] = 1 / degrees[node]

    return write
