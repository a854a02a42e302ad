"""Scatters by a sorted segment reduction: deterministic, and no slower for a larger table."""

from math import prod

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec, coalesce_axes
from shoal._core.dtypes import counter_dtype
from shoal._core.sizes import Arena
from shoal._ops.scatter.cuda.lines import Lines, module
from shoal._ops.scatter.op import Scatter, is_broadcast, move_axis
from shoal._ops.segment.cuda.problem import FusedLoad, Reduction, StridedAccumulate
from shoal._ops.segment.cuda.sorted import SortedReduce
from shoal._runtime.cuda.queue import Kernel, Queue

_FLATTEN = module("flatten.cuh")


def as_segments(
    params: Scatter, table: Spec, index: Spec, updates: Spec
) -> tuple[Reduction, FusedLoad]:
    """A broadcast index holds the ids of rows. Otherwise each cell is a segment of updates.

    Cells are numbered line by line, so that the updates of neighbouring lines, which may share
    sectors of memory, are read at about the same time.
    """
    axis, op, include_self = params
    if is_broadcast(table, index, axis):
        table, rows = move_axis(table, axis, 0), move_axis(updates, axis, 0)
        onto = StridedAccumulate(
            coalesce_axes(table.shape, table.full_strides, rows.full_strides),
            rows.full_strides[0],
            include_self,
        )
        segments, data = table.shape[0], Spec(rows.shape, rows.dtype)
    else:
        table = move_axis(table, axis, -1)
        onto = StridedAccumulate(
            coalesce_axes(table.shape, table.full_strides, [0] * len(table.shape)), 1, include_self
        )
        segments, data = prod(table.shape), Spec((prod(updates.shape),), updates.dtype)
    return Reduction(op, "unsorted", segments), FusedLoad(data, accumulate=onto)


class OrderedScatter(Algorithm):
    def __init__(
        self, props: DeviceProps, params: Scatter, table: Spec, index: Spec, updates: Spec
    ) -> None:
        (reduction, terms), axis = as_segments(params, table, index, updates), params.axis
        ids, arena = Spec((terms.rows,), index.dtype), Arena()
        numbered = Spec(move_axis(table, axis, -1).shape, counter_dtype(reduction.num_segments))
        if broadcast := is_broadcast(table, index, axis):  # only one line of the index is read
            index, updates = (
                ids._replace(strides=(index.full_strides[axis],)),
                Spec(ids.shape, updates.dtype),
            )
            numbered, axis = numbered._replace(shape=numbered.shape[-1:]), -1
        self._flatten = None
        if not broadcast or index.full_strides != (1,):
            ids = ids._replace(dtype=numbered.dtype)
            lines = Lines(axis, index, updates, move_axis(numbered, -1, axis))
            self._flatten = lines.launch(Kernel(_FLATTEN, "number_cells", lines.settings()))
        self._reduce = SortedReduce(props, reduction, terms, ids)
        self.name, self.accumulator = self._reduce.name, self._reduce.accumulator
        arena.take(self._reduce.workspace_bytes)
        self._ids = arena.take(ids.nbytes if self._flatten else 0)
        self._copy = arena.take(updates.nbytes) if updates.strides else None
        self.workspace_bytes = arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        table, ids, updates, _ = operands
        if self._flatten:
            args = {"index": ids, "listed": updates, "dense": (ids := workspace + self._ids)}
            if self._copy is not None:
                args["spare"] = updates = workspace + self._copy
            queue.launch(self._flatten, workspace, args)
        self._reduce.run(queue, workspace, updates, ids, 0, 0, table)
