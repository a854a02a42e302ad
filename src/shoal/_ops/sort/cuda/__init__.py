"""The GPU's algorithm for sorting and selection, and the sorts that other families reuse."""

from math import prod
from pathlib import Path

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.sizes import Arena
from shoal._ops.sort.cuda import tuning
from shoal._ops.sort.cuda.onesweep import onesweep_sort
from shoal._ops.sort.cuda.select import block_select, radix_select
from shoal._ops.sort.cuda.single_launch import block_sort, network_sort
from shoal._ops.sort.cuda.slices import Slices, Stage, payload_dtype
from shoal._ops.sort.op import SORT, Sort
from shoal._runtime.cuda.queue import Queue

HEADERS = (Path(__file__).parent,)  # for kernels that include this family's headers


@SORT.register("cuda")
class SortOrSelect(Algorithm):
    def __init__(self, props: DeviceProps, params: Sort, x: Spec) -> None:
        (*batch, length), arena = x.shape, Arena()
        dtypes = params.index_dtype, payload_dtype(length)
        slices = Slices(prod(batch), length, x.dtype, params.descending, *dtypes, params.values)
        self._stages = _choose_stages(props, arena, params, slices)
        self.name = "+".join(dict.fromkeys(stage.name for stage in self._stages))
        self.accumulator, self.workspace_bytes = x.dtype, arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        values = operands[1] if len(operands) == 3 else 0
        for stage in self._stages:
            stage.run(queue, workspace, operands[0], values, operands[-1])


def _choose_stages(props: DeviceProps, arena: Arena, params: Sort, slices: Slices) -> list[Stage]:
    k, length, kept = params.k, slices.length, params.kept(slices.length)
    if k is None or kept == length:
        return [sorter_for(props, arena, slices)]
    if length <= tuning.NETWORK_LENGTH:
        return [network_sort(props, slices, k - kept, k)]
    per_sm = slices.num_slices * max(length, tuning.BLOCK_SELECT_MIN_COST) // props.multiprocessors
    if k <= tuning.BLOCK_SELECT_K and per_sm <= tuning.BLOCK_SELECT_KEYS_PER_SM:
        return block_select(props, arena, slices, k, params.kth_only)
    if kept == 1:
        return radix_select(props, arena, slices, k, params.kth_only)
    # Select the first `k` into the workspace, and then sort only those.
    sort, count = sorter_for(props, arena, slices._replace(length=k)), slices.num_slices * k
    chosen, payloads = (arena.take(count * each.size) for each in (slices.dtype, slices.payload))
    *filters, select = radix_select(props, arena, slices._replace(out_index=slices.payload), k)
    select = select.using(values=chosen, indices=payloads)
    return [*filters, select, sort.using(x=chosen, payloads=payloads)]


def sorter_for(
    props: DeviceProps, arena: Arena, slices: Slices, device_length: int | None = None
) -> Stage:
    """Return the fastest sort of these slices. Only Onesweep makes use of `device_length`."""
    if slices.length <= tuning.NETWORK_LENGTH:
        return network_sort(props, slices, 0, slices.length)
    sort = block_sort(props, slices)
    return sort or onesweep_sort(props, arena, slices, None, device_length, tries_buckets=True)
