"""The CPU's algorithms for the indexing primitives."""

from collections.abc import Iterator
from math import prod

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._ops.indexing.cpu import check as check
from shoal._ops.indexing.cpu.kernels import moves
from shoal._ops.indexing.op import PUT, TAKE, Put, Take, sizes_of
from shoal._runtime.cpu.elements import bits_dtype
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue


@TAKE.register("cpu")
def take(props: DeviceProps, params: Take, data: Spec, positions: Spec) -> Iterator[Algorithm]:
    yield _Move(data, positions, sizes_of(data, positions)[1], None)


@PUT.register("cpu")
def place(props: DeviceProps, params: Put, taken: Spec, positions: Spec) -> Iterator[Algorithm]:
    yield _Move(taken, positions, params.length, params)


class _Move(Algorithm):
    """Moves entries from the places that positions name, or with `place` to them."""

    def __init__(self, source: Spec, positions: Spec, length: int, place: Put | None) -> None:
        self.name, self.accumulator = "place" if place else "take", source.dtype
        batch, _, width = sizes_of(source, positions)
        count, entry_bytes = positions.shape[-1], width * source.dtype.size
        self._sizes = count, length, width
        self._cleared_bytes = batch * length * entry_bytes if place and not place.covers else 0
        # Threads that placed entries of one row would race wherever a position repeats.
        self._tasks = (batch, count) if place else (prod(positions.shape), 1)
        self._traffic = positions.nbytes + 2 * batch * count * entry_bytes
        variant = bits_dtype(source.dtype), positions.dtype, place is not None, width == 1
        self._move = Kernel(moves.move_entries, *variant)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        if self._cleared_bytes:
            queue.clear(operands[-1], self._cleared_bytes)
        if self._traffic:
            tasks, step = self._tasks
            queue.parallel(self._move, tasks, self._traffic, *operands, step, *self._sizes)
