"""Registers the CPU algorithms of the statistics."""

from collections.abc import Iterator
from typing import Any

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._ops.grouping.cpu.base import with_unsorted_fallback
from shoal._ops.statistics.cpu.algorithms import LogSumExp, NormalizeRows, Variance
from shoal._ops.statistics.op import NORMALIZE, STATISTIC

_ALGORITHMS: dict[str, Any] = {"logsumexp": LogSumExp, "var": Variance, "std": Variance}


@STATISTIC.register("cpu")
@NORMALIZE.register("cpu")
def select(props: DeviceProps, params: Any, *specs: Any) -> Iterator[Algorithm]:
    kind = _ALGORITHMS.get(params.op, NormalizeRows)
    if params.order != "sorted":
        return iter([kind(params, *specs)])
    fallback = kind(params._replace(order="unsorted"), *specs)
    return with_unsorted_fallback(kind(params, *specs), fallback, specs[1], params.num_segments)
