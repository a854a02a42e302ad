"""Chooses among the CPU's algorithms for the segment primitives."""

from collections.abc import Iterator

from shoal._core.algorithm import Algorithm, DeviceFacts
from shoal._core.primitive import Spec
from shoal._ops.segment.cpu import reductions
from shoal._ops.segment.cpu.derivatives import (
    DivideHeads,
    DotRows,
    PickCells,
    SpreadRows,
    SpreadWeighted,
    SweptCofactors,
)
from shoal._ops.segment.cpu.grouping import LabelRows, RadixGroup
from shoal._ops.segment.cpu.statistics import LogSumExp, NormaliseRows, Variance
from shoal._ops.segment.params import (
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


def reduce(
    facts: DeviceFacts,
    params: Reduce,
    data: Spec,
    ids: Spec,
    sources: Spec | None,
    weights: Spec | None,
) -> Iterator[Algorithm]:
    return reductions.candidates(reductions.Problem(params, data, ids, sources, weights))


def spread(
    facts: DeviceFacts,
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


def pick(
    facts: DeviceFacts, params: Pick, data: Spec, ids: Spec, positions: Spec
) -> Iterator[Algorithm]:
    yield PickCells(data, positions)


def cofactors(
    facts: DeviceFacts, params: Cofactors, data: Spec, ids: Spec, *optional: Spec | None
) -> Iterator[Algorithm]:
    scaled, first, second = (spec is not None for spec in optional)
    yield SweptCofactors(params, data, ids, first + second, scaled)


def dot(
    facts: DeviceFacts, params: Dot, table: Spec, ids: Spec, data: Spec, sources: Spec | None
) -> Iterator[Algorithm]:
    yield DotRows(params, table, ids, data, sources)


def divide(facts: DeviceFacts, params: Divide, table: Spec, divisors: Spec) -> Iterator[Algorithm]:
    yield DivideHeads(params, table, divisors)


def summarise(facts: DeviceFacts, params: Summarise, data: Spec, ids: Spec) -> Iterator[Algorithm]:
    yield (LogSumExp if params.op == "logsumexp" else Variance)(params, data, ids)


def normalise(
    facts: DeviceFacts, params: Normalise, data: Spec, ids: Spec, weights: Spec | None
) -> Iterator[Algorithm]:
    yield NormaliseRows(params, data, ids, weights)


def group(facts: DeviceFacts, params: Group, ids: Spec) -> Iterator[Algorithm]:
    yield RadixGroup(params, ids)


def label(facts: DeviceFacts, params: Label, offsets: Spec) -> Iterator[Algorithm]:
    yield LabelRows(params, offsets)
