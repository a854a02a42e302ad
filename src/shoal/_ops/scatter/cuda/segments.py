"""Runs gathers and scatters on the GPU with the kernels of the segment family."""

from math import prod

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec, coalesce_axes
from shoal._core.dtypes import counter_dtype
from shoal._core.sizes import Arena
from shoal._ops.scatter.cuda.slices import SliceGrid, module
from shoal._ops.scatter.op import Scatter, is_broadcast, move_axis
from shoal._ops.segment.cuda.atomic import AtomicReduce
from shoal._ops.segment.cuda.gradients import BroadcastRows
from shoal._ops.segment.cuda.problem import FusedLoad, Reduction, StridedAccumulate
from shoal._ops.segment.cuda.sorted import SortedReduce
from shoal._ops.segment.op import Broadcast
from shoal._runtime.cuda.queue import Queue

_FLATTEN = module("flatten.cuh")


def as_segments(
    params: Scatter, target: Spec, index: Spec, updates: Spec
) -> tuple[Reduction, FusedLoad]:
    """Restate a scatter as a segment reduction.

    A broadcast index holds the segment ids of rows. Otherwise each element of the target is a
    segment. Elements are numbered slice by slice, so that the updates of neighboring slices, which
    may share sectors of memory, are read at about the same time.
    """
    axis, op, include_self = params
    if is_broadcast(target, index, axis):
        target, rows = move_axis(target, axis, 0), move_axis(updates, axis, 0)
        axes = coalesce_axes(target.shape, target.full_strides, rows.full_strides)
        accumulate = StridedAccumulate(axes, rows.full_strides[0], include_self)
        segments, data = target.shape[0], Spec(rows.shape, rows.dtype)
    else:
        target = move_axis(target, axis, -1)
        axes = coalesce_axes(target.shape, target.full_strides, [0] * len(target.shape))
        accumulate = StridedAccumulate(axes, 1, include_self)
        segments, data = prod(target.shape), Spec((prod(updates.shape),), updates.dtype)
    return Reduction(op, "unsorted", segments), FusedLoad(data, accumulate=accumulate)


class SortedScatter(Algorithm):
    """Sorts by index and then reduces. It is deterministic, and no slower for a larger target."""

    def __init__(
        self, props: DeviceProps, params: Scatter, target: Spec, index: Spec, updates: Spec
    ) -> None:
        (reduction, load), axis = as_segments(params, target, index, updates), params.axis
        ids, arena = Spec((load.num_rows,), index.dtype), Arena()
        numbered = Spec(move_axis(target, axis, -1).shape, counter_dtype(reduction.num_segments))
        if broadcast := is_broadcast(target, index, axis):  # only one slice of the index is read
            index = ids._replace(strides=(index.full_strides[axis],))
            updates = Spec(ids.shape, updates.dtype)
            numbered, axis = numbered._replace(shape=numbered.shape[-1:]), -1
        self._flatten = None
        if not broadcast or index.full_strides != (1,):
            ids = ids._replace(dtype=numbered.dtype)
            grid = SliceGrid(axis, index, updates, move_axis(numbered, -1, axis))
            self._flatten = grid.launch(grid.kernel(_FLATTEN, "flatten_index"))
        self._reduce = SortedReduce(props, reduction, load, ids)
        self.name, self.accumulator = self._reduce.name, self._reduce.accumulator
        arena.take(self._reduce.workspace_bytes)
        self._ids = arena.take(ids.nbytes if self._flatten else 0)
        self._copy = arena.take(updates.nbytes) if updates.strides else None
        self.workspace_bytes = arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        target, ids, updates, _ = operands
        if self._flatten:
            args = {"index": ids, "values": updates, "contiguous": (ids := workspace + self._ids)}
            if self._copy is not None:
                args["aux"] = updates = workspace + self._copy
            queue.launch(self._flatten, workspace, args)
        self._reduce.run(queue, workspace, updates, ids, 0, 0, target)


class GatherRows(BroadcastRows):
    """Gathers whole C-contiguous rows with a broadcast index."""

    def __init__(self, axis: int, target: Spec, index: Spec) -> None:
        ids = Spec((index.shape[axis],), index.dtype)
        super().__init__(Broadcast("unsorted", ids.shape[0]), move_axis(target, axis, 0), ids)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        target, ids, output = operands
        super().run(queue, workspace, target, ids, 0, 0, output)


class AddRows(AtomicReduce):
    """Adds whole C-contiguous rows with a broadcast index."""

    def __init__(
        self, props: DeviceProps, axis: int, target: Spec, index: Spec, updates: Spec
    ) -> None:
        total = Reduction("sum", "unsorted", target.shape[axis])
        ids = Spec((index.shape[axis],), index.dtype)
        super().__init__(props, total, FusedLoad(move_axis(updates, axis, 0)), ids, adds=True)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        target, ids, updates, _ = operands
        super().run(queue, workspace, updates, ids, 0, 0, target)
