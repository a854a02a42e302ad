"""The stage that sorts the items, and the launches of `runs.cuh`, which encodes their runs."""

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import counter_dtype
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.sort.cuda import sorter_for
from shoal._ops.sort.cuda.slices import Slices, payload_dtype
from shoal._ops.unique.cuda import tuning
from shoal._ops.unique.op import Unique
from shoal._runtime.cuda.module import STAGING_SLACK, WARP, Module, Settings
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_MODULE = Module(__file__, "runs.cuh")
_SLACK = 2 * STAGING_SLACK  # with room for the element before a tile


def grid_stride_blocks(props: DeviceProps, max_work: int) -> int:
    max_blocks = tuning.BLOCKS_PER_SM * props.multiprocessors
    return min(ceil_div(max(max_work, 1), tuning.THREADS), max_blocks)


def output_sizes(params: Unique, length: int) -> dict[str, int]:
    return {"length": length, "size": params.size, "padded": params.padded, "fill": params.fill}


def _settings(params: Unique, x: Spec) -> Settings:
    length, width = params.items(x)
    items = min(tuning.RUN_BYTES_PER_THREAD // x.dtype.size, WARP)
    if width != 1 or length < tuning.LARGE_TILES_LENGTH:
        items = tuning.MIN_RUN_ITEMS
    return Settings(
        value=x.dtype,
        payload=payload_dtype(length + 1),
        out_index=params.index_dtype,
        index=counter_dtype(length + 1),
        rows=width != 1,
        equal_nan=params.equal_nan,
        threads=tuning.THREADS,
        items=items,
        sparse_runs=tuning.SPARSE_RUNS,
        status_stride=tuning.STATUS_STRIDE,
    )


class RunLengthEncode:
    """Write the outputs, unless the int64 at the workspace offset `device_length` is 0.

    `cleared` is the offset and size of the workspace that the caller must zero first, or None.
    """

    name = "runs"

    def __init__(
        self, props: DeviceProps, arena: Arena, params: Unique, x: Spec, device_length: int | None
    ) -> None:
        (length, width), settings = params.items(x), _settings(params, x)
        number, finish = (Kernel(_MODULE, n, settings) for n in ("number_runs", "finish_runs"))
        tile = tuning.THREADS * settings.items
        tiles, staged = max(ceil_div(length, tile), 1), (width == 1) * tile * x.dtype.size
        starts = min(params.size, length) + 1 if params.counts or width != 1 else 0
        offsets = {"starts": arena.take(starts * settings.payload.size)}
        offsets |= {} if device_length is None else {"device_length": device_length}
        self.cleared = None
        if length > (tuning.MAX_RECOUNT_LENGTH if width == 1 else tile):
            statuses = tiles * tuning.STATUS_STRIDE
            offsets["status"] = arena.take(statuses * counter_dtype(length + 1).size)
            offsets["ticket"] = arena.take(4)
            self.cleared = offsets["status"], arena.size - offsets["status"]
        sizes = output_sizes(params, length) | {"width": width}
        blocks = grid_stride_blocks(props, params.size * max(width, 1))
        self._launches = [Launch(number, tiles, sizes, offsets, staged + _SLACK)]
        if starts or params.padded:
            self._launches.append(Launch(finish, blocks, sizes, offsets))

    def run(self, queue: Queue, workspace: int, args: dict[str, int]) -> None:
        for launch in self._launches:
            queue.launch(launch, workspace, args)


class SortItems:
    """Sort the items, and point the next stage's `items` and `order` at the result.

    Rows stay in place. A stable sort on each column, from last to first, finds their `order`.
    """

    def __init__(
        self, props: DeviceProps, arena: Arena, params: Unique, x: Spec, device_length: int | None
    ) -> None:
        length, self._width = params.items(x)
        rows, payload = self._width != 1, payload_dtype(length + 1)
        needs_order = rows or params.inverse or params.first
        keys = Slices(1, length, x.dtype, False, payload, payload, not rows, needs_order)
        self._sorter = sorter_for(props, arena, keys, device_length)
        self.name = f"columns+{self._sorter.name}" if rows else self._sorter.name
        self._keys = arena.take(length * x.dtype.size)  # the sorted elements, or one column
        self._orders = [arena.take(length * payload.size)] if needs_order else []
        if rows:
            self._orders.append(arena.take(length * payload.size))  # The sorts alternate.
            kernel = Kernel(_MODULE, "gather_column", _settings(params, x))
            sizes, offsets = {"length": length, "width": self._width}, {"column_values": self._keys}
            self._gather = Launch(kernel, grid_stride_blocks(props, length), sizes, offsets)

    def run(self, queue: Queue, workspace: int, args: dict[str, int]) -> None:
        keys, order = workspace + self._keys, 0
        if self._width == 1:
            order = workspace + self._orders[0] if self._orders else 0
            self._sorter.run(queue, workspace, args["items"], keys, order)
            args["items"] = keys
        else:
            for column in reversed(range(self._width)):
                queue.launch(self._gather, workspace, args | {"order": order, "column": column})
                payloads, order = order, workspace + self._orders[column % 2]
                self._sorter.run(queue, workspace, keys, 0, order, payloads=payloads)
        args["order"] = order
