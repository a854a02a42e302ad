"""The CPU's algorithms that write edges."""

from shoal._core.algorithm import Algorithm
from shoal._core.arrays import Spec
from shoal._ops.histogram.bins import unordered_edges_error
from shoal._ops.histogram.cpu.scalars import (
    FLOAT,
    UNSIGNED,
    from_signed,
    from_single,
    in_order,
    kind_of,
    plus,
    times,
)
from shoal._ops.histogram.op import CheckEdges, Edges
from shoal._ops.search.rounding import lossless_dtype
from shoal._runtime.cpu.elements import view
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.native import C, Native, Word
from shoal._runtime.native.instructions import stack


@Native
def _linspace(
    first: Word, last: Word, edges: Word, bins: Word, low: Word, high: Word, step: Word
) -> None:
    for at in range(first, last):
        edges[at] = plus(times(from_signed(at), step), low) if at < bins else high


@Native
def _whole_linspace(
    first: Word, last: Word, edges: Word, bins: Word, low: Word, step: Word, rest: Word
) -> None:
    for at in range(first, last):
        edges[at] = low + at * step + (at * rest + bins - 1) // bins


@Native
def _copy_in_order(given: Word, count: Word, size: Word, kind: Word, copy: Word) -> Word:
    """Gives the position of the first edge that is out of order, or 0. `copy` may be absent."""
    element, spare, earlier = stack(1), 64 - 8 * size, 0
    for at in range(count):
        if spare:
            element[0] = 0
            C.memcpy(element, given + at * size, size)
            edge = element[0]
            if kind == FLOAT:
                edge = from_single(edge)
            else:
                edge = from_signed(edge if kind == UNSIGNED else edge << spare >> spare)
        else:
            edge = given[at]
        if at and not in_order(earlier, edge, FLOAT if spare else kind):
            return at
        if copy:
            copy[at] = edge
        earlier = edge
    return 0


class EqualEdges(Algorithm):
    name = "linspace"

    def __init__(self, params: Edges) -> None:
        self._dimension, self.accumulator = params

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        write = _linspace if self.accumulator.is_float else _whole_linspace
        count = self._dimension.bins + 1
        traffic = count * self.accumulator.size
        queue.parallel(write, count, traffic, operands[-1], *self._dimension.linspace)


class CheckedEdges(Algorithm):
    name = "check_edges"

    def __init__(self, params: CheckEdges, edges: Spec) -> None:
        self._name, self._dtype, (self._count,) = params.name, edges.dtype, edges.shape
        self.accumulator = lossless_dtype(edges.dtype)

    def check(self, queue: Queue, *operands: int) -> None:
        self.run(queue, 0, operands[0], 0)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        (given, copy), name, dtype = operands, self._name, self._dtype

        def error(edges: int, at: int) -> Exception:
            return unordered_edges_error(view(edges, at + 1, dtype), at, name)

        at = queue.call(_copy_in_order, given, self._count, dtype.size, kind_of(dtype), copy)
        queue.program.fail_if(at, error, given, at)
