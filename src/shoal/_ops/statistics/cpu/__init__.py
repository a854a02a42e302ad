"""The CPU selectors."""

from collections.abc import Callable, Iterator

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._ops.grouping.cpu.base import in_any_order
from shoal._ops.statistics.cpu.algorithms import LogSumExp, NormaliseRows, Variance
from shoal._ops.statistics.op import NORMALIZE, STATISTIC, Normalize, Statistic


@STATISTIC.register("cpu")
def summarise(props: DeviceProps, params: Statistic, data: Spec, ids: Spec) -> Iterator[Algorithm]:
    return _statistic(LogSumExp if params.op == "logsumexp" else Variance, params, data, ids)


@NORMALIZE.register("cpu")
def normalise(
    props: DeviceProps, params: Normalize, data: Spec, ids: Spec, weights: Spec | None
) -> Iterator[Algorithm]:
    return _statistic(NormaliseRows, params, data, ids, weights)


def _statistic(
    kind: Callable[..., Algorithm],
    params: Statistic | Normalize,
    data: Spec,
    ids: Spec,
    *weights: Spec | None,
) -> Iterator[Algorithm]:
    algorithm = kind(params, data, ids, *weights)
    if params.order == "sorted":
        unordered = kind(params._replace(order="unsorted"), data, ids, *weights)
        yield from in_any_order(algorithm, unordered, ids, params.num_segments)
    else:
        yield algorithm
