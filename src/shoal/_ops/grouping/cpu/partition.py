"""The step that turns any form of ids into offsets and a permutation, on the CPU."""

from shoal._core.arrays import Spec
from shoal._core.dtypes import INT64, DType, counter_dtype
from shoal._core.sizes import Arena
from shoal._ops.grouping.cpu import RadixSortIds
from shoal._ops.grouping.cpu.base import SegmentAlgorithm
from shoal._ops.grouping.cpu.kernels import ids as ids_kernels
from shoal._ops.grouping.op import Group, Order, numbers_by_row
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue


def find_offsets(
    queue: Queue,
    dtype: DType,
    ids: int,
    offsets: int,
    num_rows: int,
    num_segments: int,
    by_row: bool = False,
) -> int:
    """Write the int64 offsets of sorted ids. Return nonzero if the ids are not sorted."""
    kernel, args = Kernel(ids_kernels.find_offsets, dtype), (num_rows, num_segments, int(by_row))
    traffic = num_rows * dtype.size
    is_unsorted: int = queue.parallel(kernel, num_rows + 1, traffic, ids, offsets, *args)
    return is_unsorted


class PartitionAlgorithm(SegmentAlgorithm):
    """An algorithm whose kernels visit the rows of one segment after another.

    A subclass takes its own workspace from `_arena`, and then sets `workspace_bytes`. If it
    `renumbers`, the partition may have other segment numbers, of which there are `_num_segments`.
    """

    def __init__(
        self, order: Order, ids: Spec, num_rows: int, num_segments: int, renumbers: bool = False
    ) -> None:
        by_row = renumbers and numbers_by_row(order, num_rows, num_segments)
        super().__init__(order, ids, num_rows, num_rows if by_row else num_segments)
        self._id_sizes = num_rows, num_segments, by_row
        self._arena, self._sort = Arena(), None
        self._index = ids.dtype if order == "grouped" else counter_dtype(num_rows, num_segments)
        self._has_offsets = order == "offsets" and ids.dtype is INT64
        self._arena.take(0 if self._has_offsets else (self._num_segments + 1) * INT64.size)
        if order in ("sorted", "unsorted"):
            self._sort, self.sorts_ids = RadixSortIds(Group(num_segments), ids), True
            self._grouped = self._arena.take(3 * num_rows * self._index.size)
            self._sort_workspace = self._arena.take(self._sort.workspace_bytes)

    def _partition(self, queue: Queue, workspace: int, ids: int) -> tuple[int, int]:
        """Check the ids, and return the addresses of `offsets` and of `order`.

        The rows of segment `s` are `order[offsets[s] : offsets[s + 1]]`, in ascending order. The
        rest of `order` lists the skipped rows. `offsets` is int64, and kernels must clamp it to
        [0, N]. `order` has the dtype `_index`. Its address is 0 if the rows are already in order,
        which may be known only at run time.
        """
        program, num_rows = queue.program, self._num_rows
        if self._order == "offsets":
            self.check(queue, 0, ids)
            if self._has_offsets:
                return ids, 0
            widen, count = Kernel(ids_kernels.widen_offsets, self._ids.dtype), self._ids.shape[0]
            queue.parallel(widen, count, count * INT64.size, ids, workspace, num_rows)
            return workspace, 0

        def unpack(grouped: int) -> int:
            part_bytes = num_rows * self._index.size
            find_offsets(queue, self._index, grouped + part_bytes, workspace, *self._id_sizes)
            return grouped + 2 * part_bytes

        if not self._sort:
            return workspace, unpack(ids)
        order, grouped = program.words([0]), workspace + self._grouped
        with program.when(find_offsets(queue, self._ids.dtype, ids, workspace, *self._id_sizes)):
            self._sort.run(queue, workspace + self._sort_workspace, ids, grouped)
            program.store(order, unpack(grouped))
        return workspace, program.load(order)
