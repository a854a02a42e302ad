"""Launches `runs.cuh`: the classes of equal items, as the runs in some order of them."""

from typing import NamedTuple

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import DType, counter_dtype
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.sort.cuda.algorithms import sorter_for
from shoal._ops.sort.cuda.slices import Slices, payload_dtype
from shoal._ops.unique.cuda import tuning
from shoal._ops.unique.op import Unique
from shoal._runtime.cuda.module import STAGING_SLACK, WARP, Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_MODULE = Module(__file__, "runs.cuh")
_SLACK = 2 * STAGING_SLACK  # with room for the element before a tile


class _Settings(NamedTuple):
    value: DType
    label: DType
    position: DType
    index_: DType
    rows: bool
    threads: int
    items: int
    spread: int


def looping_blocks(props: DeviceProps, most_work: int) -> int:
    busy = tuning.BLOCKS_PER_MULTIPROCESSOR * props.multiprocessors
    return min(ceil_div(max(most_work, 1), tuning.THREADS), busy)


def result_sizes(params: Unique, length: int) -> dict[str, int]:
    return {"length": length, "size": params.size, "padded": params.padded, "fill": params.fill}


def _kernel(name: str, params: Unique, x: Spec) -> Kernel:
    length, width = params.items(x)
    types = x.dtype, payload_dtype(length + 1), params.index_dtype, counter_dtype(length + 1)
    items = min(tuning.RUN_BYTES_PER_THREAD // x.dtype.size, WARP)
    if width != 1 or length < tuning.LONG_RUN_TILES_LENGTH:
        items = tuning.LEAST_RUN_ITEMS
    settings = _Settings(*types, width != 1, tuning.THREADS, items, tuning.PROGRESS_SPREAD)
    return Kernel(_MODULE, name, settings)


def _keys(params: Unique, x: Spec) -> Slices:
    length, _ = params.items(x)
    label = payload_dtype(length + 1)
    return Slices(1, length, x.dtype, False, label, label)


class Runs:
    """Writes the outputs. `shortened` is the offset of an int64 that is 0 if it is not to.

    `cleared` is the offset and size of what must be zero beforehand, if anything.
    """

    name = "runs"

    def __init__(
        self, props: DeviceProps, arena: Arena, params: Unique, x: Spec, shortened: int | None
    ) -> None:
        length, width = params.items(x)
        number, describe = (_kernel(name, params, x) for name in ("number_runs", "describe_runs"))
        tile = tuning.THREADS * number.settings.items
        tiles, staged = max(ceil_div(length, tile), 1), (width == 1) * tile * x.dtype.size
        starts = min(params.size, length) + 1 if params.counts or width != 1 else 0
        parts = {"starts": arena.take(starts * number.settings.label.size)}
        parts |= {} if shortened is None else {"shortened": shortened}
        self.cleared = None
        if length > (tuning.RECOUNTED_LENGTH if width == 1 else tile):
            words = tiles * tuning.PROGRESS_SPREAD
            parts["progress"] = arena.take(words * number.settings.index_.size)
            parts["ticket"] = arena.take(4)
            self.cleared = parts["progress"], arena.size - parts["progress"]
        sizes = result_sizes(params, length) | {"width": width}
        blocks = looping_blocks(props, params.size * max(width, 1))
        self._launches = [Launch(number, tiles, sizes, parts, staged + _SLACK)]
        if starts or params.padded:
            self._launches.append(Launch(describe, blocks, sizes, parts))

    def run(self, queue: Queue, workspace: int, args: dict[str, int]) -> None:
        for launch in self._launches:
            queue.launch(launch, workspace, args)


class SortElements:
    """Points `items` and `order`, in the arguments of `Runs`, at the sorted elements."""

    def __init__(
        self, props: DeviceProps, arena: Arena, params: Unique, x: Spec, shortened: int | None
    ) -> None:
        keys = _keys(params, x)._replace(positions=params.inverse or params.first)
        self._sorter = sorter_for(props, arena, keys, shortened)
        self._sorted = arena.take(x.nbytes)
        self._order = arena.take(keys.length * keys.label.size) if keys.positions else None
        self.name = self._sorter.name

    def run(self, queue: Queue, workspace: int, args: dict[str, int]) -> None:
        x, args["items"] = args["items"], workspace + self._sorted
        args["order"] = 0 if self._order is None else workspace + self._order
        self._sorter.run(queue, workspace, x, args["items"], args["order"])


class SortByColumns:
    """Points `order` at the lexicographic order of the rows: a stable sort by each column."""

    def __init__(self, props: DeviceProps, arena: Arena, params: Unique, x: Spec) -> None:
        keys, (length, self._width) = _keys(params, x)._replace(values=False), params.items(x)
        self._sorter = sorter_for(props, arena, keys)
        self._column = arena.take(length * x.dtype.size)
        self._orders = [arena.take(length * keys.label.size) for _ in range(2)]
        kernel, sizes = _kernel("take_column", params, x), {"length": length, "width": self._width}
        parts = {"column_values": self._column}
        self._take = Launch(kernel, looping_blocks(props, length), sizes, parts)
        self.name = f"columns+{self._sorter.name}"

    def run(self, queue: Queue, workspace: int, args: dict[str, int]) -> None:
        order = 0
        for column in reversed(range(self._width)):
            queue.launch(self._take, workspace, args | {"order": order, "column": column})
            labels, order = order, workspace + self._orders[column % 2]
            self._sorter.run(queue, workspace, workspace + self._column, 0, order, labels=labels)
        args["order"] = order
