"""Chooses among the GPU's algorithms for the segment primitives."""

from collections.abc import Iterator
from itertools import chain

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._ops.grouping.op import is_ordered
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.atomic import AtomicReduce
from shoal._ops.segment.cuda.divide import DivideHeads
from shoal._ops.segment.cuda.dot import DotHeads
from shoal._ops.segment.cuda.gradients import BroadcastRows, PickRows
from shoal._ops.segment.cuda.layout import atomic_dtype
from shoal._ops.segment.cuda.problem import FusedLoad, Reduction
from shoal._ops.segment.cuda.products import StripCofactors
from shoal._ops.segment.cuda.single_launch import OwnedReduce
from shoal._ops.segment.cuda.sorted import SortedReduce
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
    width_of,
)


@REDUCE.register("cuda")
def reduce(
    props: DeviceProps, params: Reduce, data: Spec, ids: Spec, *optional: Spec | None
) -> Iterator[Algorithm]:
    op, order, segments, fill, index_dtype, dtype = params
    reduction, (sources, weights) = Reduction(op, order, segments, fill, index_dtype), optional
    terms = FusedLoad(data, sources, weights, dtype=dtype)
    owned = OwnedReduce.if_suitable(props, reduction, terms, ids)
    return ranked(owned, multi_launch(props, reduction, terms, ids), terms)


def ranked(
    owned: list[Algorithm], balanced: Iterator[Algorithm], terms: FusedLoad
) -> Iterator[Algorithm]:
    """One launch comes first, unless atomics can take many narrow rows."""
    row_bytes = width_of(terms.data) * terms.wide.size
    if (
        owned
        and terms.rows > tuning.SINGLE_LAUNCH_ROWS
        and row_bytes < tuning.SINGLE_LAUNCH_ROW_BYTES
    ):
        ranked = [*owned, *balanced]
        ranked.sort(key=lambda algorithm: algorithm.deterministic)
        return iter(ranked)
    return chain(owned, balanced)


def multi_launch(
    props: DeviceProps, reduction: Reduction, terms: FusedLoad, ids: Spec
) -> Iterator[Algorithm]:
    """The reductions that share the rows evenly among their blocks."""
    op, order, *_ = reduction
    # Atomics cannot keep the exponent of a product beside its mantissa.
    atomics = not (is_ordered(order) or (op == "prod" and terms.wide.is_float))
    if first := atomics and not sorting_wins(reduction, terms):
        yield AtomicReduce(props, reduction, terms, ids)
    yield (in_order := SortedReduce(props, reduction, terms, ids))
    if atomics and not first:
        yield AtomicReduce(props, reduction, terms, ids)
    if order == "sorted" and in_order.workspace_bytes:
        yield SortedReduce(props, reduction, terms, ids, regroups=False)


def sorting_wins(reduction: Reduction, terms: FusedLoad) -> bool:
    """Whether reading the rows in the order of their ids, with any sort, beats atomics."""
    op, rows, width = reduction.op, terms.rows, width_of(terms.data)
    if op == "prod":  # compare-and-swap takes quadratic time on a long segment
        return True
    cell = atomic_dtype(op, terms.wide)
    row_bytes, in_place = width * cell.size, cell is terms.result
    if not in_place and is_sparse(reduction.num_segments * width, rows * width):
        return True
    if reduction.order == "grouped":
        return row_bytes >= tuning.GROUPED_ROW_BYTES
    least, total = tuning.SORTING_ROW_BYTES, tuning.SORTING_TOTAL_BYTES
    if op in ("sum", "mean"):
        odd = width * terms.wide.size % tuning.VECTOR_BYTES
        least, total = tuning.SORTING_ODD_ROW_BYTES if odd else least, tuning.SORTING_SUM_BYTES
        rows += 0 if in_place else tuning.ROWS_PER_PASSED_SEGMENT * reduction.num_segments
    return row_bytes >= least and row_bytes * rows >= total


def is_sparse(cells: int, updates: int) -> bool:
    """Whether sorting the updates costs less than passes over the whole table."""
    return cells - tuning.SPARSE_CELLS > tuning.SPARSE_CELLS_PER_UPDATE * updates


@BROADCAST.register("cuda")
def spread(
    props: DeviceProps, params: Broadcast, table: Spec, ids: Spec, *optional: Spec | None
) -> Iterator[Algorithm]:
    yield BroadcastRows(params, table, ids, *optional)


@TAKE.register("cuda")
def pick(
    props: DeviceProps, params: Take, data: Spec, ids: Spec, positions: Spec
) -> Iterator[Algorithm]:
    yield PickRows(data, positions)


@DOT.register("cuda")
def dot(
    props: DeviceProps, params: Dot, table: Spec, ids: Spec, data: Spec, sources: Spec | None
) -> Iterator[Algorithm]:
    yield DotHeads(params, table, ids, data, sources)


@DIVIDE.register("cuda")
def divide(props: DeviceProps, params: Divide, table: Spec, divisors: Spec) -> Iterator[Algorithm]:
    yield DivideHeads(params, table, divisors)


@EXCLUSIVE_PRODUCT.register("cuda")
def cofactors(
    props: DeviceProps, params: ExclusiveProduct, data: Spec, ids: Spec, *optional: Spec | None
) -> Iterator[Algorithm]:
    _, *tangents = optional
    yield StripCofactors(props, params, data, ids, len(tangents) - tangents.count(None))
