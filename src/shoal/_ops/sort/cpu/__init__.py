"""Chooses among the CPU's algorithms for sorting and selection."""

from collections.abc import Iterator
from math import prod

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._ops.sort.cpu import tuning
from shoal._ops.sort.cpu.algorithms import BestBlocks, CountedRanks, PackedRows, Sorting
from shoal._ops.sort.cpu.shared import SharedRows
from shoal._ops.sort.op import SORT, Sort
from shoal._runtime.symbols import sym_min


@SORT.register("cpu")
def sort(props: DeviceProps, params: Sort, x: Spec) -> Iterator[Sorting]:
    rows, length = prod(x.shape[:-1]), x.shape[-1]
    if length <= tuning.MAX_COUNTED:
        yield CountedRanks(params, x)
        return
    if params.k and length // tuning.BLOCK_LANES >= max(
        params.k * tuning.MIN_BLOCKS_PER_RANK, tuning.MIN_BLOCKS
    ):
        yield BestBlocks(params, x)
    if length >= tuning.MIN_SHARED_LENGTH * sym_min(rows, tuning.MAX_WAITING_ROWS):
        yield SharedRows(params, x)
    for most_parts in tuning.MAX_PARTS, 1:
        yield PackedRows(params, x, most_parts)
