"""The CPU's algorithms for the indexing primitives."""

from collections.abc import Iterator
from math import prod

from shoal._core.algorithm import Algorithm, DeviceFacts
from shoal._core.primitive import Spec
from shoal._cpu.elements import bits_of
from shoal._cpu.jit import kernels_in
from shoal._cpu.queue import Queue
from shoal._ops.indexing.params import Place, Take, sizes_of

kernel_in = kernels_in(__package__)


def take(facts: DeviceFacts, params: Take, data: Spec, positions: Spec) -> Iterator[Algorithm]:
    yield _Move(data, positions, sizes_of(data, positions)[1], None)


def place(facts: DeviceFacts, params: Place, taken: Spec, positions: Spec) -> Iterator[Algorithm]:
    yield _Move(taken, positions, params.length, params)


class _Move(Algorithm):
    """Moves entries from the places that positions name, or with `place` to them."""

    def __init__(self, source: Spec, positions: Spec, length: int, place: Place | None) -> None:
        self.name, self.accumulator = "place" if place else "take", source.dtype
        batch, _, width = sizes_of(source, positions)
        count, entry_bytes = positions.shape[-1], width * source.dtype.size
        self._sizes = count, length, width
        self._cleared_bytes = batch * length * entry_bytes if place and not place.covers else 0
        # Threads that placed entries of one row would race wherever a position repeats.
        self._tasks = (batch, count) if place else (prod(positions.shape), 1)
        self._traffic = positions.nbytes + 2 * batch * count * entry_bytes
        variant = bits_of(source.dtype), positions.dtype, place is not None, width == 1
        self._move = kernel_in("moves.move_entries", *variant)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        if self._cleared_bytes:
            queue.clear(operands[-1], self._cleared_bytes)
        if self._traffic:
            tasks, step = self._tasks
            queue.parallel(self._move, tasks, self._traffic, *operands, step, *self._sizes)
