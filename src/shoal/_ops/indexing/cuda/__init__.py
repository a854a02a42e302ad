"""Launches `move.cuh`, for both indexing primitives."""

from collections.abc import Iterator
from typing import NamedTuple

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import DTYPES, DType, counter_dtype
from shoal._core.sizes import ceil_div
from shoal._ops.indexing.cuda import check as check, transpose as transpose
from shoal._ops.indexing.op import PUT, TAKE, Put, Take, sizes_of
from shoal._runtime.cuda.module import Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_MODULE = Module(__file__, "move.cuh")


class _Settings(NamedTuple):
    value: DType
    position: DType
    index_: DType
    places: bool
    threads: int = 256
    items: int = 4  # more keep more loads in flight, and leave a small problem fewer blocks


class _Move(Algorithm):
    def __init__(self, source: Spec, positions: Spec, place: Put | None) -> None:
        batch, length, width = sizes_of(source, positions)
        count, size = positions.shape[-1], source.dtype.size
        cells, length = batch * count * width, place.length if place else length
        self.name, self.accumulator = "place" if place else "take", source.dtype
        self._zeros = batch * length * width * size if place and not place.covers else 0
        bits = DTYPES[f"uint{8 * size}"]
        settings = _Settings(bits, positions.dtype, counter_dtype(cells), place is not None)
        self._blocks = ceil_div(cells, settings.threads * settings.items)
        sizes = {"cells": cells, "count": count, "width": width, "length": length}
        self._launch = Launch(Kernel(_MODULE, "move_cells", settings), self._blocks, sizes)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        args = dict(zip(("source", "positions", "target"), operands, strict=True))
        if self._zeros:
            queue.clear(args["target"], self._zeros)
        if self._blocks:
            queue.launch(self._launch, workspace, args)


@TAKE.register("cuda")
def take(props: DeviceProps, params: Take, data: Spec, positions: Spec) -> Iterator[Algorithm]:
    yield _Move(data, positions, None)


@PUT.register("cuda")
def place(props: DeviceProps, params: Put, taken: Spec, positions: Spec) -> Iterator[Algorithm]:
    yield _Move(taken, positions, params)
