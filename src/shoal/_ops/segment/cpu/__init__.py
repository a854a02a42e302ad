"""Chooses among the CPU's algorithms for the segment primitives."""

from collections.abc import Iterator

from shoal._core.algorithm import Algorithm, DeviceFacts
from shoal._core.dtypes import FLOAT32, FLOAT64
from shoal._core.primitive import Spec
from shoal._ops.segment.cpu.derivatives import PickCells, SpreadRows, SweptCofactors
from shoal._ops.segment.cpu.reductions import SortedReduce, UnsortedReduce, parts_of
from shoal._ops.segment.params import Cofactors, Pick, Reduce, Spread


def reduce(
    facts: DeviceFacts,
    params: Reduce,
    data: Spec,
    ids: Spec,
    sources: Spec | None,
    weights: Spec | None,
) -> Iterator[Algorithm]:
    accumulator = data.dtype
    if data.dtype.is_float and data.dtype.size == 2:
        accumulator = FLOAT32
    elif data.dtype.is_float and params.op not in ("max", "min"):
        accumulator = FLOAT64
    if params.order != "unsorted":
        yield SortedReduce(params, data, ids, accumulator)
        return
    widens = data.dtype is FLOAT32 and accumulator is FLOAT64
    for totals in (FLOAT32, FLOAT64) if widens else (accumulator,):
        for parts in dict.fromkeys((parts_of(params, data), 1)):
            algorithm = UnsortedReduce(params, data, ids, totals, parts)
            # Narrower totals repeat their bits too, but a sum of ones stalls at 2^24.
            algorithm.deterministic = totals is accumulator
            yield algorithm


def spread(
    facts: DeviceFacts,
    params: Spread,
    table: Spec,
    ids: Spec,
    positions: Spec | None,
    weights: Spec | None,
) -> Iterator[Algorithm]:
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
