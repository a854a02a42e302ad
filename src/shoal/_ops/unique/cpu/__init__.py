"""Chooses among the CPU's algorithms for finding distinct items."""

from collections.abc import Iterator

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._ops.unique.cpu import tuning
from shoal._ops.unique.cpu.algorithms import Runs, SortedElements, SortedRows
from shoal._ops.unique.cpu.hashed import HashedElements
from shoal._ops.unique.op import UNIQUE, Unique


@UNIQUE.register("cpu")
def unique(props: DeviceProps, params: Unique, x: Spec) -> Iterator[Algorithm]:
    count, width = params.items(x)
    if params.consecutive or count < 2 or not width:
        yield Runs(params, x)
    elif width > 1:
        yield SortedRows(props, params, x)
    else:
        if count >= tuning.MIN_HASHED_PART:
            yield HashedElements(props, params, x)
        yield SortedElements(props, params, x)
