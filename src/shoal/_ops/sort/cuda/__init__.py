"""Chooses among the GPU's algorithms that sort and select."""

from collections.abc import Iterator
from math import prod

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._ops.sort.cuda import tuning
from shoal._ops.sort.cuda.algorithms import SelectLightly, SelectRows, SortRows
from shoal._ops.sort.op import SORT, Sort


@SORT.register("cuda")
def sort(props: DeviceProps, params: Sort, x: Spec) -> Iterator[Algorithm]:
    *batch, length = x.shape
    if params.k is None or params.kept(length) == length or length <= tuning.NETWORK_LENGTH:
        yield SortRows(props, params, x)
        return
    share = prod(batch) * max(length, tuning.LIGHT_LEAST_LENGTH) // props.multiprocessors
    light = params.k <= tuning.LIGHT_K and share <= tuning.LIGHT_SHARE
    yield (SelectLightly if light else SelectRows)(props, params, x)
