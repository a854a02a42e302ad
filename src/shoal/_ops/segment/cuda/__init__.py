"""Chooses among the GPU's algorithms for the segment primitives."""

from collections.abc import Iterator

from shoal._core.algorithm import Algorithm, DeviceFacts
from shoal._core.dtypes import widened
from shoal._core.primitive import Spec
from shoal._ops.segment import params as static
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.atomic import AtomicReduce
from shoal._ops.segment.cuda.divide import DivideHeads
from shoal._ops.segment.cuda.dot import DotHeads
from shoal._ops.segment.cuda.gather import LabelRows, PickRows, SpreadRows
from shoal._ops.segment.cuda.grouping import GroupRows
from shoal._ops.segment.cuda.products import StripCofactors
from shoal._ops.segment.cuda.sorted import Reduction, SortedReduce
from shoal._ops.segment.cuda.statistics import NormaliseRows, SummariseRows
from shoal._ops.segment.cuda.terms import Terms

Algorithms = Iterator[Algorithm]


def reduce(
    facts: DeviceFacts, params: static.Reduce, data: Spec, ids: Spec, *optional: Spec | None
) -> Algorithms:
    reduction, (sources, weights) = Reduction(*params[:5]), optional
    terms = Terms(data, sources, weights)
    kinds: list[type[SortedReduce | AtomicReduce]] = [SortedReduce]
    if not static.is_ordered(params.order):
        kinds.insert(order_wins(reduction, terms), AtomicReduce)
    return (kind(facts, reduction, terms, ids) for kind in kinds)


def order_wins(reduction: Reduction, terms: Terms) -> bool:
    """Whether reading the rows in the order of their ids, with any sort, beats atomics."""
    if reduction.op == "prod":  # compare-and-swap takes quadratic time on a long segment
        return True
    row_bytes = static.width_of(terms.data) * widened(terms.data.dtype).size
    if reduction.order == "grouped":
        return row_bytes >= tuning.GROUPED_ROW_BYTES
    least, total = tuning.SORTING_ROW_BYTES, tuning.SORTING_TOTAL_BYTES
    if reduction.op in ("sum", "mean"):
        least = tuning.SORTING_ODD_ROW_BYTES if row_bytes % tuning.VECTOR_BYTES else least
        straight = not terms.onto or (reduction.op == "sum" and terms.onto.include_self)
        total = tuning.SORTING_SUM_BYTES if straight and terms.data.dtype.size >= 4 else total
    return row_bytes >= least and row_bytes * terms.rows >= total


def spread(
    facts: DeviceFacts, params: static.Spread, table: Spec, ids: Spec, *optional: Spec | None
) -> Algorithms:
    yield SpreadRows(params, table, ids, *optional)


def pick(
    facts: DeviceFacts, params: static.Pick, data: Spec, ids: Spec, positions: Spec
) -> Algorithms:
    yield PickRows(data, positions)


def dot(
    facts: DeviceFacts, params: static.Dot, table: Spec, ids: Spec, data: Spec, sources: Spec | None
) -> Algorithms:
    yield DotHeads(params, table, ids, data, sources)


def divide(facts: DeviceFacts, params: static.Divide, table: Spec, divisors: Spec) -> Algorithms:
    yield DivideHeads(params, table, divisors)


def cofactors(
    facts: DeviceFacts, params: static.Cofactors, data: Spec, ids: Spec, *optional: Spec | None
) -> Algorithms:
    _, *tangents = optional
    yield StripCofactors(facts, params, data, ids, len(tangents) - tangents.count(None))


def summarise(facts: DeviceFacts, params: static.Summarise, data: Spec, ids: Spec) -> Algorithms:
    yield SummariseRows(facts, Reduction(**params._asdict()), Terms(data), ids)


def normalise(
    facts: DeviceFacts, params: static.Normalise, data: Spec, ids: Spec, weights: Spec | None
) -> Algorithms:
    if weights and widened(data.dtype) is data.dtype:  # the summaries are then a plain sum
        total = static.Reduce("sum", params.order, params.num_segments, fill=0)
        ways = reduce(facts, total, data, ids, None, weights)
    else:
        ways = iter([SortedReduce(facts, Reduction(*params), Terms(data, None, weights), ids)])
    return (NormaliseRows(way, params, data, ids) for way in ways)


def group(facts: DeviceFacts, params: static.Group, ids: Spec) -> Algorithms:
    yield GroupRows(facts, ids, params.num_segments)


def label(facts: DeviceFacts, params: static.Label, offsets: Spec) -> Algorithms:
    yield LabelRows("offsets", offsets, params.num_rows, offsets.shape[0] - 1)
