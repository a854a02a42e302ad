"""Chooses among the GPU's algorithms for the segment primitives."""

from collections.abc import Iterator

from shoal._core.algorithm import Algorithm, DeviceFacts
from shoal._core.dtypes import widened
from shoal._core.primitive import Spec
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.atomic import AtomicReduce
from shoal._ops.segment.cuda.gather import PickRows, SpreadRows
from shoal._ops.segment.cuda.layout import width_of
from shoal._ops.segment.cuda.products import StripCofactors
from shoal._ops.segment.cuda.sorted import SortedReduce
from shoal._ops.segment.params import Cofactors, Pick, Reduce, Spread


def reduce(facts: DeviceFacts, params: Reduce, data: Spec, ids: Spec) -> Iterator[Algorithm]:
    kinds: list[type[SortedReduce | AtomicReduce]] = [SortedReduce]
    if params.order == "unsorted":
        kinds.insert(_sorting_wins(params, data), AtomicReduce)
    return (kind(facts, params, data, ids) for kind in kinds)


def _sorting_wins(params: Reduce, data: Spec) -> bool:
    if params.op == "prod":  # compare-and-swap takes quadratic time on a long segment
        return True
    row_bytes = width_of(data) * widened(data.dtype).size
    large = row_bytes * data.shape[0] >= tuning.SORTING_TOTAL_BYTES
    return large and row_bytes >= tuning.SORTING_ROW_BYTES


def spread(
    facts: DeviceFacts, params: Spread, table: Spec, ids: Spec, positions: Spec | None
) -> Iterator[Algorithm]:
    yield SpreadRows(params, table, ids, positions)


def pick(
    facts: DeviceFacts, params: Pick, data: Spec, ids: Spec, positions: Spec
) -> Iterator[Algorithm]:
    yield PickRows(data, positions)


def cofactors(
    facts: DeviceFacts, params: Cofactors, data: Spec, ids: Spec, *optional: Spec | None
) -> Iterator[Algorithm]:
    _, *tangents = optional
    yield StripCofactors(facts, params, data, ids, len(tangents) - tangents.count(None))
