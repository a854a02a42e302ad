"""Chooses among the GPU's algorithms for the segment primitives."""

from collections.abc import Iterator
from itertools import chain

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import opmath_dtype
from shoal._ops.segment import op as static
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.adjacency import WriteMatrices
from shoal._ops.segment.cuda.atomic import AtomicReduce
from shoal._ops.segment.cuda.divide import DivideHeads
from shoal._ops.segment.cuda.dot import DotHeads
from shoal._ops.segment.cuda.gather import LabelRows, PickRows, SpreadRows
from shoal._ops.segment.cuda.grouping import GroupRows
from shoal._ops.segment.cuda.layout import atomic_dtype
from shoal._ops.segment.cuda.owned import OwnedReduce
from shoal._ops.segment.cuda.products import StripCofactors
from shoal._ops.segment.cuda.reduction import Reduction
from shoal._ops.segment.cuda.sorted import SortedReduce
from shoal._ops.segment.cuda.statistics import (
    NormaliseRows,
    OwnedNormalise,
    OwnedSummarise,
    SummariseRows,
)
from shoal._ops.segment.cuda.terms import Terms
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
)

Algorithms = Iterator[Algorithm]


@REDUCE.register("cuda")
def reduce(
    props: DeviceProps, params: static.Reduce, data: Spec, ids: Spec, *optional: Spec | None
) -> Algorithms:
    op, order, segments, fill, index_dtype, dtype = params
    reduction, (sources, weights) = Reduction(op, order, segments, fill, index_dtype), optional
    terms = Terms(data, sources, weights, dtype=dtype)
    owned = OwnedReduce.if_suitable(props, reduction, terms, ids)
    return _ranked(owned, _balanced(props, reduction, terms, ids), terms)


def _ranked(owned: list[Algorithm], balanced: Algorithms, terms: Terms) -> Algorithms:
    """One launch comes first, unless atomics can take many narrow rows."""
    row_bytes = static.width_of(terms.data) * terms.wide.size
    if owned and terms.rows > tuning.OWNED_ROWS and row_bytes < tuning.OWNED_ROW_BYTES:
        ranked = [*owned, *balanced]
        ranked.sort(key=lambda algorithm: algorithm.deterministic)
        return iter(ranked)
    return chain(owned, balanced)


def _balanced(props: DeviceProps, reduction: Reduction, terms: Terms, ids: Spec) -> Algorithms:
    """The reductions that share the rows evenly among their blocks."""
    op, order, *_ = reduction
    # Atomics cannot keep the exponent of a product beside its mantissa.
    atomics = not (static.is_ordered(order) or (op == "prod" and terms.wide.is_float))
    if first := atomics and not order_wins(reduction, terms):
        yield AtomicReduce(props, reduction, terms, ids)
    yield (in_order := SortedReduce(props, reduction, terms, ids))
    if atomics and not first:
        yield AtomicReduce(props, reduction, terms, ids)
    if order == "sorted" and in_order.workspace_bytes:
        yield SortedReduce(props, reduction, terms, ids, regroups=False)


def order_wins(reduction: Reduction, terms: Terms) -> bool:
    """Whether reading the rows in the order of their ids, with any sort, beats atomics."""
    op, rows, width = reduction.op, terms.rows, static.width_of(terms.data)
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


@SPREAD.register("cuda")
def spread(
    props: DeviceProps, params: static.Spread, table: Spec, ids: Spec, *optional: Spec | None
) -> Algorithms:
    yield SpreadRows(params, table, ids, *optional)


@PICK.register("cuda")
def pick(
    props: DeviceProps, params: static.Pick, data: Spec, ids: Spec, positions: Spec
) -> Algorithms:
    yield PickRows(data, positions)


@DOT.register("cuda")
def dot(
    props: DeviceProps, params: static.Dot, table: Spec, ids: Spec, data: Spec, sources: Spec | None
) -> Algorithms:
    yield DotHeads(params, table, ids, data, sources)


@DIVIDE.register("cuda")
def divide(props: DeviceProps, params: static.Divide, table: Spec, divisors: Spec) -> Algorithms:
    yield DivideHeads(params, table, divisors)


@COFACTORS.register("cuda")
def cofactors(
    props: DeviceProps, params: static.Cofactors, data: Spec, ids: Spec, *optional: Spec | None
) -> Algorithms:
    _, *tangents = optional
    yield StripCofactors(props, params, data, ids, len(tangents) - tangents.count(None))


@SUMMARISE.register("cuda")
def summarise(props: DeviceProps, params: static.Summarise, data: Spec, ids: Spec) -> Algorithms:
    reduction, terms = Reduction(**params._asdict()), Terms(data)
    yield from OwnedSummarise.if_suitable(props, reduction, terms, ids)
    yield SummariseRows(props, reduction, terms, ids)


@NORMALISE.register("cuda")
def normalise(
    props: DeviceProps, params: static.Normalise, data: Spec, ids: Spec, weights: Spec | None
) -> Algorithms:
    reduction, terms = Reduction(*params), Terms(data, None, weights)

    def balanced() -> Algorithms:
        if weights and opmath_dtype(data.dtype) is data.dtype:  # the summaries are then a plain sum
            ways = _balanced(props, reduction._replace(op="sum"), terms, ids)
        else:
            ways = iter([SortedReduce(props, reduction, terms, ids)])
        yield from (NormaliseRows(way, params, data, ids) for way in ways)

    return _ranked(OwnedNormalise.if_suitable(props, reduction, terms, ids), balanced(), terms)


@GROUP.register("cuda")
def group(props: DeviceProps, params: static.Group, ids: Spec) -> Algorithms:
    yield GroupRows(props, ids, params.num_segments)


@LABEL.register("cuda")
def label(props: DeviceProps, params: static.Label, offsets: Spec) -> Algorithms:
    yield LabelRows(offsets, params.num_rows)


@ADJACENCY.register("cuda")
def adjacency(props: DeviceProps, params: static.Adjacency, *ends: Spec) -> Algorithms:
    yield WriteMatrices(params, *ends)
