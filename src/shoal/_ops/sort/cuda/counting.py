"""Launches `counting.cuh`: the sort of few ids of a small range."""

from typing import NamedTuple

from shoal._core.algorithm import DeviceProps
from shoal._core.dtypes import DType
from shoal._core.sizes import ceil_div, round_up
from shoal._ops.sort.cuda import tuning
from shoal._ops.sort.cuda.resident import FIXED_SHARED_BYTES, ResidentSort
from shoal._ops.sort.cuda.slices import Slices
from shoal._runtime.cuda.module import WARP, Module
from shoal._runtime.cuda.queue import Kernel, Launch

_MODULE = Module(__file__, "counting.cuh")


class _Settings(NamedTuple):
    value: DType
    index_: DType
    threads: int
    items: int


def counting_sort(props: DeviceProps, ids: Slices, limit: int) -> ResidentSort | None:
    """None unless every multiprocessor can afford to count all of the one row."""
    threads, shared_bytes = tuning.COUNTED_THREADS, 4 * (limit + 2)  # with a spare bin
    if not 0 < ids.length <= min(tuning.COUNTED_LENGTH, threads * props.multiprocessors):
        return None
    if shared_bytes + FIXED_SHARED_BYTES > props.shared_bytes:
        return None
    span = round_up(ceil_div(ids.length, props.multiprocessors), WARP)
    settings = _Settings(ids.dtype, ids.position, threads, tuning.COUNTED_ITEMS)
    kernel, blocks = Kernel(_MODULE, "sort_ids", settings), ceil_div(ids.length, span)
    sizes = {"length": ids.length, "limit": limit, "span": span}
    return ResidentSort("counting_sort", Launch(kernel, blocks, sizes, {}, shared_bytes))
