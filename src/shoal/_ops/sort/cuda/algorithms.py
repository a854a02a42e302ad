"""The GPU's algorithms for the sort primitive."""

from math import prod

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import counter_dtype
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.sort.cuda import tuning
from shoal._ops.sort.cuda.counting import counting_sort
from shoal._ops.sort.cuda.onesweep import Onesweep
from shoal._ops.sort.cuda.resident import block_sort, network_sort
from shoal._ops.sort.cuda.select import RadixSelect, group_bits_for, light_select
from shoal._ops.sort.cuda.slices import Slices, Sorter, payload_dtype
from shoal._ops.sort.op import Sort
from shoal._runtime.cuda.queue import Queue


def sorter_for(
    props: DeviceProps, arena: Arena, rows: Slices, shortened: int | None = None
) -> Sorter:
    """`shortened` may save work: see `Onesweep`."""
    if rows.length <= tuning.NETWORK_LENGTH:
        return network_sort(props, rows, 0, rows.length)
    return block_sort(props, rows) or Onesweep(props, arena, rows, shortened=shortened)


def id_sorter(props: DeviceProps, arena: Arena, ids: Spec, limit: int) -> Sorter:
    """Any id outside [0, limit) becomes `limit`. Results are of `counter_dtype(N, limit)`."""
    index = counter_dtype(ids.shape[0], limit)
    row = Slices(1, ids.shape[0], ids.dtype, False, index, index)
    return counting_sort(props, row, limit) or Onesweep(props, arena, row, limit)


def _rows(params: Sort, x: Spec) -> Slices:
    *batch, length = x.shape
    types = params.index_dtype, payload_dtype(length)
    return Slices(prod(batch), length, x.dtype, params.descending, *types, params.values)


class SortRows(Algorithm):
    """Writes whole sorted rows, or a range of short ones."""

    def __init__(self, props: DeviceProps, params: Sort, x: Spec) -> None:
        rows, arena = _rows(params, x), Arena()
        if params.k is not None and (kept := params.kept(rows.length)) < rows.length:
            self._sorter: Sorter = network_sort(props, rows, params.k - kept, params.k)
        else:
            self._sorter = sorter_for(props, arena, rows)
        self.name, self.accumulator, self.workspace_bytes = self._sorter.name, x.dtype, arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        values = operands[1] if len(operands) == 3 else 0
        self._sorter.run(queue, workspace, operands[0], values, operands[-1])


class SelectRows(Algorithm):
    """Selects from long rows, and sorts only what it selected."""

    def __init__(self, props: DeviceProps, params: Sort, x: Spec) -> None:
        assert params.k is not None
        rows, k, arena = _rows(params, x), params.k, Arena()
        self._sorter = None
        if params.kept(rows.length) > 1:
            self._sorter = sorter_for(props, arena, rows._replace(length=k))
            self._chosen = [arena.take(rows.batch * k * t.size) for t in (x.dtype, rows.label)]
            rows = rows._replace(position=rows.label)
        group_bits = group_bits_for(rows, k)
        self._select = RadixSelect(props, arena, rows, k, params.kth_only, group_bits)
        self.name = "+".join(step.name for step in (self._select, self._sorter) if step)
        self.accumulator, self.workspace_bytes = x.dtype, arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        x, values, positions = operands
        if self._sorter is None:
            self._select.run(queue, workspace, x, values, positions)
            return
        chosen, labels = (workspace + place for place in self._chosen)
        self._select.run(queue, workspace, x, chosen, labels)
        self._sorter.run(queue, workspace, chosen, values, positions, labels=labels)


class SelectLightly(Algorithm):
    """Selects a few from few rows in one launch, or from their pieces and then from those."""

    name = "block_select"

    def __init__(self, props: DeviceProps, params: Sort, x: Spec) -> None:
        assert params.k is not None
        rows, k, arena = _rows(params, x), params.k, Arena()
        self._pieces = None
        if rows.length > tuning.UNCUT_LENGTH and 2 * rows.batch <= props.multiprocessors:
            # This balances the length of a piece against the k of all of them.
            balanced = ceil_div(rows.length, 1 << (rows.length * k).bit_length() // 2)
            pieces = min(balanced, props.multiprocessors // rows.batch)
            self._pieces = light_select(rows, k, False, pieces)
            rows = rows._replace(length=pieces * k)
            count = rows.batch * rows.length
            self._chosen = [arena.take(count * t.size) for t in (x.dtype, rows.position)]
        self._rows = light_select(rows, k, params.kth_only)
        self.accumulator, self.workspace_bytes = x.dtype, arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        args = dict(zip(("x", "values", "positions"), operands, strict=True))
        if self._pieces:
            chosen, labels = (workspace + place for place in self._chosen)
            queue.launch(self._pieces, workspace, args | {"values": chosen, "positions": labels})
            args |= {"x": chosen, "labels": labels}
        queue.launch(self._rows, workspace, args)
