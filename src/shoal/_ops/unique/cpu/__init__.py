"""Chooses among the CPU's algorithms for finding distinct items."""

from collections.abc import Iterator

from shoal._core.algorithm import Algorithm, DeviceFacts
from shoal._core.primitive import Spec
from shoal._ops.unique.cpu import tuning
from shoal._ops.unique.cpu.algorithms import Runs, SortedElements, SortedRows
from shoal._ops.unique.cpu.hashed import HashedElements
from shoal._ops.unique.params import Unique


def unique(facts: DeviceFacts, params: Unique, x: Spec) -> Iterator[Algorithm]:
    count, width = params.items(x)
    if params.consecutive or count < 2 or not width:
        yield Runs(params, x)
    elif width > 1:
        yield SortedRows(facts, params, x)
    else:
        if count >= tuning.MIN_HASHED_PART:
            yield HashedElements(facts, params, x)
        yield SortedElements(facts, params, x)
