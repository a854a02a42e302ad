"""Chooses among the CPU's algorithms for the segment primitives."""

from collections.abc import Callable, Iterator

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._ops.segment.cpu import reductions
from shoal._ops.segment.cpu.adjacency import WriteMatrices
from shoal._ops.segment.cpu.derivatives import (
    DivideHeads,
    DotRows,
    PickCells,
    SpreadRows,
    SpreadWeighted,
    SweptCofactors,
)
from shoal._ops.segment.cpu.disorder import in_any_order
from shoal._ops.segment.cpu.grouping import LabelRows, RadixGroup
from shoal._ops.segment.cpu.statistics import LogSumExp, NormaliseRows, Variance
from shoal._ops.segment.op import (
    ADJACENCY,
    COFACTORS,
    DIVIDE,
    DOT,
    GROUP,
    LABEL,
    NORMALISE,
    PICK,
    REDUCE,
    SPREAD,
    SUMMARISE,
    Adjacency,
    Cofactors,
    Divide,
    Dot,
    Group,
    Label,
    Normalise,
    Pick,
    Reduce,
    Spread,
    Summarise,
)


@REDUCE.register("cpu")
def reduce(
    props: DeviceProps,
    params: Reduce,
    data: Spec,
    ids: Spec,
    sources: Spec | None,
    weights: Spec | None,
) -> Iterator[Algorithm]:
    problem = reductions.Problem(params, data, ids, sources, weights)
    if params.order != "sorted":
        return reductions.candidates(problem)
    unordered = reductions.leanest(problem._replace(params=params._replace(order="unsorted")))
    return in_any_order(next(reductions.candidates(problem)), unordered, ids, params.num_segments)


@SPREAD.register("cpu")
def spread(
    props: DeviceProps,
    params: Spread,
    table: Spec,
    ids: Spec,
    positions: Spec | None,
    weights: Spec | None,
) -> Iterator[Algorithm]:
    if weights:
        yield SpreadWeighted(params, table, ids, weights)
    else:
        yield SpreadRows(params, table, ids, positions)


@PICK.register("cpu")
def pick(
    props: DeviceProps, params: Pick, data: Spec, ids: Spec, positions: Spec
) -> Iterator[Algorithm]:
    yield PickCells(data, positions)


@COFACTORS.register("cpu")
def cofactors(
    props: DeviceProps, params: Cofactors, data: Spec, ids: Spec, *optional: Spec | None
) -> Iterator[Algorithm]:
    scaled, first, second = (spec is not None for spec in optional)
    yield SweptCofactors(params, data, ids, first + second, scaled)


@DOT.register("cpu")
def dot(
    props: DeviceProps, params: Dot, table: Spec, ids: Spec, data: Spec, sources: Spec | None
) -> Iterator[Algorithm]:
    yield DotRows(params, table, ids, data, sources)


@DIVIDE.register("cpu")
def divide(props: DeviceProps, params: Divide, table: Spec, divisors: Spec) -> Iterator[Algorithm]:
    yield DivideHeads(params, table, divisors)


@SUMMARISE.register("cpu")
def summarise(props: DeviceProps, params: Summarise, data: Spec, ids: Spec) -> Iterator[Algorithm]:
    return _statistic(LogSumExp if params.op == "logsumexp" else Variance, params, data, ids)


@NORMALISE.register("cpu")
def normalise(
    props: DeviceProps, params: Normalise, data: Spec, ids: Spec, weights: Spec | None
) -> Iterator[Algorithm]:
    return _statistic(NormaliseRows, params, data, ids, weights)


def _statistic(
    kind: Callable[..., Algorithm],
    params: Summarise | Normalise,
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


@GROUP.register("cpu")
def group(props: DeviceProps, params: Group, ids: Spec) -> Iterator[Algorithm]:
    yield RadixGroup(params, ids)


@LABEL.register("cpu")
def label(props: DeviceProps, params: Label, offsets: Spec) -> Iterator[Algorithm]:
    yield LabelRows(params, offsets)


@ADJACENCY.register("cpu")
def adjacency(props: DeviceProps, params: Adjacency, *ends: Spec) -> Iterator[Algorithm]:
    yield WriteMatrices(params, *ends)
