"""The GPU's selector for sorting and selection."""

from collections.abc import Iterator
from math import prod

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._ops.sort.cuda import tuning
from shoal._ops.sort.cuda.algorithms import BlockSelect, SelectThenSort, SortSlices
from shoal._ops.sort.op import SORT, Sort


@SORT.register("cuda")
def sort(props: DeviceProps, params: Sort, x: Spec) -> Iterator[Algorithm]:
    *batch, length = x.shape
    if params.k is None or params.kept(length) == length or length <= tuning.NETWORK_LENGTH:
        yield SortSlices(props, params, x)
        return
    keys_per_sm = prod(batch) * max(length, tuning.BLOCK_SELECT_MIN_COST) // props.multiprocessors
    small = params.k <= tuning.BLOCK_SELECT_K and keys_per_sm <= tuning.BLOCK_SELECT_KEYS_PER_SM
    yield (BlockSelect if small else SelectThenSort)(props, params, x)
