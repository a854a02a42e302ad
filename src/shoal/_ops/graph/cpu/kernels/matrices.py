"""The CPU kernels that write a graph's sparse matrices."""

from shoal._core.dtypes import DType
from shoal._runtime.cpu.compiler import Source, inline, kernel, no_unroll
from shoal._runtime.cpu.lib.floats import sqrt
from shoal._runtime.cpu.lib.intrinsics import in_range, select
from shoal._runtime.cpu.lib.pointers import Pointer


@inline
def _first_edge(ends: Pointer, edges: int, node: int) -> int:
    """The number of sorted `ends` that are less than `node`."""
    low, high = 0, edges
    while low < high:
        middle = (low + high) >> 1
        if ends[middle] < node:
            low = middle + 1
        else:
            high = middle
    return low


def count_degrees(target: DType, source: DType, index: DType) -> Source:
    """Count the edges into the nodes [first, last). With `loops`, each node has exactly one."""

    @kernel(targets=target, sources=source, degrees=index)
    def count(
        first: int,
        last: int,
        targets: Pointer,
        sources: Pointer,
        degrees: Pointer,
        edges: int,
        loops: int,
    ) -> None:
        for node in range(first, last):
            degrees[node] = loops
        for edge in range(_first_edge(targets, edges, first), _first_edge(targets, edges, last)):
            degrees[targets[edge]] += select(loops != 0 and sources[edge] == targets[edge], 0, 1)

    return no_unroll(count)


def write_matrix(
    end: DType,
    other: DType,
    index: DType,
    weight: DType,
    weighted: bool,
    symmetric: bool,
    loops: bool,
    transposed: bool,
) -> Source:
    """Write the entries of the nodes [first, last), of which the last may stand for stray edges.

    `ends` are sorted. The same edges' other ends are `others`, or `others[order]` in a transpose.
    """

    @kernel(ends=end, order=end, others=other, degrees=index, ids=index, rows=index, weights=weight)
    def write(
        first: int,
        last: int,
        ends: Pointer,
        order: Pointer,
        others: Pointer,
        degrees: Pointer,
        ids: Pointer,
        rows: Pointer,
        weights: Pointer,
        edges: int,
        targets: int,
    ) -> None:
        edge = _first_edge(ends, edges, first)
        for node in range(first, last):
            shift = node if loops else 0
            while edge < edges and ends[edge] == node:
                row = others[order[edge]] if transposed else others[edge]
                ids[edge + shift] = node
                rows[edge + shift] = -1 if loops and row == node else row
                if weighted:
                    divisor = float(degrees[row]) if in_range(row, 0, targets) else 0.0
                    if symmetric:
                        divisor = sqrt(divisor * degrees[node]) if node < targets else 0.0
                    weights[edge + shift] = select(divisor == 0, 0.0, 1 / divisor)
                edge += 1
            if loops and node < targets:
                ids[edge + node] = rows[edge + node] = node
                weights[edge + node] = 1 / degrees[node]

    return no_unroll(write)
