"""The CUDA selectors."""

from collections.abc import Iterator

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import opmath_dtype
from shoal._ops.segment.cuda import multi_launch, ranked
from shoal._ops.segment.cuda.problem import FusedLoad, Reduction
from shoal._ops.segment.cuda.sorted import SortedReduce
from shoal._ops.statistics.cuda.algorithms import (
    NormaliseRows,
    OwnedNormalise,
    OwnedSummarise,
    SummariseRows,
)
from shoal._ops.statistics.op import NORMALIZE, STATISTIC, Normalize, Statistic


@STATISTIC.register("cuda")
def summarise(props: DeviceProps, params: Statistic, data: Spec, ids: Spec) -> Iterator[Algorithm]:
    reduction, terms = Reduction(**params._asdict()), FusedLoad(data)
    yield from OwnedSummarise.if_suitable(props, reduction, terms, ids)
    yield SummariseRows(props, reduction, terms, ids)


@NORMALIZE.register("cuda")
def normalise(
    props: DeviceProps, params: Normalize, data: Spec, ids: Spec, weights: Spec | None
) -> Iterator[Algorithm]:
    reduction, terms = Reduction(*params), FusedLoad(data, None, weights)

    def balanced() -> Iterator[Algorithm]:
        if weights and opmath_dtype(data.dtype) is data.dtype:  # the summaries are then a plain sum
            ways = multi_launch(props, reduction._replace(op="sum"), terms, ids)
        else:
            ways = iter([SortedReduce(props, reduction, terms, ids)])
        yield from (NormaliseRows(way, params, data, ids) for way in ways)

    return ranked(OwnedNormalise.if_suitable(props, reduction, terms, ids), balanced(), terms)
