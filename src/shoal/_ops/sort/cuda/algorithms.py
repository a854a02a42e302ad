"""The GPU's algorithms for the sort primitive, and the sorts that other families reuse."""

from math import prod

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import counter_dtype
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.sort.cuda import tuning
from shoal._ops.sort.cuda.onesweep import Onesweep
from shoal._ops.sort.cuda.select import RadixSelect, block_select, group_bits_for
from shoal._ops.sort.cuda.single_launch import block_sort, counting_sort, network_sort
from shoal._ops.sort.cuda.slices import Slices, Sorter, payload_dtype
from shoal._ops.sort.op import Sort
from shoal._runtime.cuda.queue import Queue


def sorter_for(
    props: DeviceProps, arena: Arena, slices: Slices, device_length: int | None = None
) -> Sorter:
    """Return the fastest sort of these slices. Only `Onesweep` makes use of `device_length`."""
    if slices.length <= tuning.NETWORK_LENGTH:
        return network_sort(props, slices, 0, slices.length)
    return block_sort(props, slices) or Onesweep(props, arena, slices, device_length=device_length)


def id_sorter(props: DeviceProps, arena: Arena, ids: Spec, limit: int) -> Sorter:
    """Return the fastest sort of segment ids. Any id outside [0, limit) becomes `limit`.

    The sorted ids and their indices both have the dtype `counter_dtype(len(ids), limit)`.
    """
    index = counter_dtype(ids.shape[0], limit)
    one_slice = Slices(1, ids.shape[0], ids.dtype, False, index, index)
    return counting_sort(props, one_slice, limit) or Onesweep(props, arena, one_slice, limit)


def _slices(params: Sort, x: Spec) -> Slices:
    *batch, length = x.shape
    dtypes = params.index_dtype, payload_dtype(length)
    return Slices(prod(batch), length, x.dtype, params.descending, *dtypes, params.values)


class SortSlices(Algorithm):
    """Sort whole slices. If they are short, this can also write only a range of ranks."""

    def __init__(self, props: DeviceProps, params: Sort, x: Spec) -> None:
        slices, arena = _slices(params, x), Arena()
        if params.k is not None and (kept := params.kept(slices.length)) < slices.length:
            self._sorter: Sorter = network_sort(props, slices, params.k - kept, params.k)
        else:
            self._sorter = sorter_for(props, arena, slices)
        self.name, self.accumulator, self.workspace_bytes = self._sorter.name, x.dtype, arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        values = operands[1] if len(operands) == 3 else 0
        self._sorter.run(queue, workspace, operands[0], values, operands[-1])


class SelectThenSort(Algorithm):
    """Find the first `k` of each long slice by radix select, and then sort only those."""

    def __init__(self, props: DeviceProps, params: Sort, x: Spec) -> None:
        assert params.k is not None
        slices, k, arena = _slices(params, x), params.k, Arena()
        self._sorter = None
        if params.kept(slices.length) > 1:
            self._sorter = sorter_for(props, arena, slices._replace(length=k))
            count = slices.num_slices * k
            self._chosen = [arena.take(count * each.size) for each in (x.dtype, slices.payload)]
            slices = slices._replace(out_index=slices.payload)
        group_bits = group_bits_for(slices, k)
        self._select = RadixSelect(props, arena, slices, k, params.kth_only, group_bits)
        self.name = "+".join(step.name for step in (self._select, self._sorter) if step)
        self.accumulator, self.workspace_bytes = x.dtype, arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        x, values, indices = operands
        if self._sorter is None:
            self._select.run(queue, workspace, x, values, indices)
            return
        chosen, payloads = (workspace + offset for offset in self._chosen)
        self._select.run(queue, workspace, x, chosen, payloads)
        self._sorter.run(queue, workspace, chosen, values, indices, payloads=payloads)


class BlockSelect(Algorithm):
    """Select a small `k` from a small input, with one block per slice and in one launch.

    If the slices are long and few, an earlier launch selects `k` from each of their pieces.
    """

    name = "block_select"

    def __init__(self, props: DeviceProps, params: Sort, x: Spec) -> None:
        assert params.k is not None
        slices, k, arena = _slices(params, x), params.k, Arena()
        self._pieces = None
        long = slices.length > tuning.BLOCK_SELECT_UNCUT_LENGTH
        if long and 2 * slices.num_slices <= props.multiprocessors:
            # This balances the length of a piece against the number of candidates from all pieces.
            balanced = ceil_div(slices.length, 1 << (slices.length * k).bit_length() // 2)
            pieces = min(balanced, props.multiprocessors // slices.num_slices)
            self._pieces = block_select(slices, k, False, pieces)
            slices = slices._replace(length=pieces * k)
            count = slices.num_slices * slices.length
            self._chosen = [arena.take(count * each.size) for each in (x.dtype, slices.out_index)]
        self._final = block_select(slices, k, params.kth_only)
        self.accumulator, self.workspace_bytes = x.dtype, arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        args = dict(zip(("x", "values", "indices"), operands, strict=True))
        if self._pieces:
            chosen, payloads = (workspace + offset for offset in self._chosen)
            queue.launch(self._pieces, workspace, args | {"values": chosen, "indices": payloads})
            args |= {"x": chosen, "payloads": payloads}
        queue.launch(self._final, workspace, args)
