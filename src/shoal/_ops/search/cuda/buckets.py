"""The workspace and the arguments of `buckets.cuh`, which partitions items into buckets."""

from pathlib import Path

from shoal._core.algorithm import DeviceProps
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.search.cuda import tuning
from shoal._runtime.cuda.queue import Queue
from shoal._runtime.symbols import sym_max, sym_min

HEADERS = (Path(__file__).parent,)  # for kernels that include `buckets.cuh`
BUCKET_SLOTS = 1024  # `kMaxBuckets`, which sizes the shared arrays of the header
STATIC_BYTES = 13 * 1024  # an upper bound on the static shared memory that the header takes


class Buckets:
    """A partition of `items` into `count` buckets, in tiles of `tile` items.

    A multiprocessor runs `resident` blocks. Setting up a bucket costs a block as much as `setup`
    items. `sizes` and `offsets` hold the fields of `BucketArgs`.
    """

    def __init__(
        self,
        props: DeviceProps,
        arena: Arena,
        resident: int,
        items: int,
        count: int,
        tile: int,
        setup: int,
    ) -> None:
        self.tiles, self.task_blocks = ceil_div(items, tile), resident * props.multiprocessors
        self.tile_blocks = sym_min(self.tiles, self.task_blocks)
        average = items // sym_max(count, self.task_blocks * tuning.TASKS_PER_BLOCK)
        least = sym_max(setup * tuning.MIN_TASK_SETUPS, tile)
        task_items = sym_max(average + average // tuning.TASK_SLACK, least)
        self.sizes = {"tiles": self.tiles, "buckets": count, "task_items": task_items}
        self.offsets = {"run_starts": arena.take(self.tiles * (count + 1) * 2)}
        cleared = {"totals": 4 * BUCKET_SLOTS, "tasks_taken": 4, "partitioned": 4}
        self.offsets |= {name: arena.take(size) for name, size in cleared.items()}
        self._cleared_bytes = arena.size - self.offsets["totals"]

    def clear(self, queue: Queue, workspace: int) -> None:
        queue.clear(workspace + self.offsets["totals"], self._cleared_bytes)
