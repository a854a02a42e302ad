"""Chooses among the CPU's algorithms for finding distinct items."""

from collections.abc import Iterator

from shoal._core.algorithm import Algorithm, DeviceFacts
from shoal._core.primitive import Spec
from shoal._ops.unique.cpu.algorithms import Runs, SortedElements, SortedRows
from shoal._ops.unique.params import Unique


def unique(facts: DeviceFacts, params: Unique, x: Spec) -> Iterator[Algorithm]:
    count, width = params.items(x)
    if params.consecutive or count < 2 or not width:
        yield Runs(params, x)
    else:
        yield (SortedElements if width == 1 else SortedRows)(facts, params, x)
