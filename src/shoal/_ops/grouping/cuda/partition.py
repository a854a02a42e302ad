"""The step that turns any form of ids into offsets and a permutation, on a GPU."""

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import counter_dtype
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.grouping.cuda.id_sort import id_sorter
from shoal._ops.grouping.op import Order, numbers_by_row
from shoal._runtime.cuda.module import Module, Settings
from shoal._runtime.cuda.queue import Kernel, KernelSequence, Launch, Queue
from shoal._runtime.symbols import sym_min

_FIND_OFFSETS = Module(__file__, "find_offsets.cuh")

_CHECK_ITEMS = 8  # ids per thread and step
_CHECK_BLOCKS_PER_SM = 8


class PartitionedSequence(KernelSequence):
    """The base of algorithms whose kernels take `PartitionArgs`. One operand is called "ids".

    A subclass appends to `name`, takes its workspace from `_arena`, and then sets
    `workspace_bytes`. Its kernels need the settings `id` and `index` of `_settings`. If it
    `renumbers`, the partition may have other segment numbers, of which there are `_num_segments`.
    """

    def __init__(
        self,
        props: DeviceProps,
        order: Order,
        ids: Spec,
        num_rows: int,
        num_segments: int,
        renumbers: bool = False,
    ) -> None:
        self._index = ids.dtype if order == "grouped" else counter_dtype(num_rows, num_segments)
        self._order, self._arena, self.name = order, Arena(), ""
        self._settings = {"id": ids.dtype if order == "offsets" else self._index}
        self._settings["index"] = self._index
        by_row = renumbers and numbers_by_row(order, num_rows, num_segments)
        self._num_segments = count = num_rows if by_row else num_segments
        self._sizes = {"num_rows": num_rows, "num_segments": count}
        if order == "offsets":
            return
        self.name, self._part_bytes = "find_offsets+", num_rows * self._index.size
        self._arena.take((count + 1) * self._index.size)
        settings = Settings(id=ids.dtype, index=self._index, items=_CHECK_ITEMS)
        kernel = Kernel(_FIND_OFFSETS, "find_offsets", settings)
        sizes = {"num_rows": num_rows, "num_segments": num_segments, "by_row": by_row}
        self._find = Launch(kernel, ceil_div(count + 1, settings.threads), sizes)
        if order == "grouped":
            return
        self._sorted, self._flag = self._arena.take(2 * self._part_bytes), self._arena.take(8)
        self._sort = id_sorter(props, self._arena, ids, num_segments, self._flag)
        self.name, self._check = f"{self._sort.name}+{self.name}", None
        if len(self._sort.launches) > 1:  # A sort in one launch takes no longer than the check.
            blocks = ceil_div(num_rows, settings.threads * _CHECK_ITEMS)
            blocks = sym_min(blocks, _CHECK_BLOCKS_PER_SM * props.multiprocessors)
            self._check = Launch(kernel._replace(name="check_sorted"), blocks, sizes)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        args = dict(zip(self.operands, operands, strict=False))
        args |= self._partition(queue, workspace, args.pop("ids"))
        for launch in self.launches:
            queue.launch(launch, workspace, args)

    def _partition(self, queue: Queue, workspace: int, ids: int) -> dict[str, int]:
        """Sort the ids if they need it, and return the fields of `PartitionArgs`."""
        if self._order == "offsets":
            return {"offsets": ids, **self._sizes}
        sorted_ids = (
            ids + self._part_bytes if self._order == "grouped" else workspace + self._sorted
        )
        order, found = sorted_ids + self._part_bytes, {"offsets": workspace}
        if self._order != "grouped":
            if self._check:
                found["is_unsorted"] = workspace + self._flag
                queue.clear(found["is_unsorted"], 8)
                queue.launch(self._check, workspace, {"ids": ids, **found})
            self._sort.run(queue, workspace, ids, sorted_ids, order)
        queue.launch(self._find, workspace, {"ids": ids, "sorted_ids": sorted_ids, **found})
        return {"order": order, **found, **self._sizes}
