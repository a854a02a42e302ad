"""Chooses among the GPU's algorithms that sort and select."""

from collections.abc import Iterator

from shoal._core.algorithm import Algorithm, DeviceFacts
from shoal._core.primitive import Spec
from shoal._ops.sort.cuda import tuning
from shoal._ops.sort.cuda.algorithms import SelectRows, SortRows
from shoal._ops.sort.params import Sort


def sort(facts: DeviceFacts, params: Sort, x: Spec) -> Iterator[Algorithm]:
    length = x.shape[-1]
    whole = params.kept(length) == length
    yield (SortRows if whole or length <= tuning.NETWORK_LENGTH else SelectRows)(facts, params, x)
