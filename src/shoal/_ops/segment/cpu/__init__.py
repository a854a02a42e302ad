"""Chooses among the CPU's algorithms for the segment primitives."""

from collections.abc import Iterator

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._ops.grouping.cpu.base import in_any_order
from shoal._ops.segment.cpu import reductions
from shoal._ops.segment.cpu.derivatives import (
    DivideHeads,
    DotRows,
    PickCells,
    SpreadRows,
    SpreadWeighted,
    SweptCofactors,
)
from shoal._ops.segment.op import (
    BROADCAST,
    DIVIDE,
    DOT,
    EXCLUSIVE_PRODUCT,
    REDUCE,
    TAKE,
    Broadcast,
    Divide,
    Dot,
    ExclusiveProduct,
    Reduce,
    Take,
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


@BROADCAST.register("cpu")
def spread(
    props: DeviceProps,
    params: Broadcast,
    table: Spec,
    ids: Spec,
    positions: Spec | None,
    weights: Spec | None,
) -> Iterator[Algorithm]:
    if weights:
        yield SpreadWeighted(params, table, ids, weights)
    else:
        yield SpreadRows(params, table, ids, positions)


@TAKE.register("cpu")
def pick(
    props: DeviceProps, params: Take, data: Spec, ids: Spec, positions: Spec
) -> Iterator[Algorithm]:
    yield PickCells(data, positions)


@EXCLUSIVE_PRODUCT.register("cpu")
def cofactors(
    props: DeviceProps, params: ExclusiveProduct, data: Spec, ids: Spec, *optional: Spec | None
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
