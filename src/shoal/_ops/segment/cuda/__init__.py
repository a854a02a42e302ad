"""Chooses among the GPU algorithms of the segment primitives."""

from collections.abc import Iterator
from itertools import chain

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._ops.grouping.op import is_ordered
from shoal._ops.segment.cuda import gradients, items, tuning
from shoal._ops.segment.cuda.atomic import AtomicReduce
from shoal._ops.segment.cuda.layout import atomic_dtype
from shoal._ops.segment.cuda.problem import FusedLoad, Reduction
from shoal._ops.segment.cuda.single_launch import SingleLaunchReduce
from shoal._ops.segment.cuda.sorted import SortedReduce
from shoal._ops.segment.op import BROADCAST, REDUCE, REDUCE_ITEMS, Reduce

Algorithms = Iterator[Algorithm]


@REDUCE.register("cuda")
def reduce(
    props: DeviceProps, params: Reduce, data: Spec, ids: Spec, *optional: Spec | None
) -> Algorithms:
    (row_indices, weights), counts = optional, params.op == "count"
    reduction = Reduction("sum" if counts else params.op, *params[1:5], skip_nan=params.skip_nan)
    load = FusedLoad(data, row_indices, weights, dtype=params.dtype, counts=counts)
    single = SingleLaunchReduce.if_suitable(props, reduction, load, ids)
    return rank(single, load_balanced(props, reduction, load, ids), load)


def rank(single: list[Algorithm], others: Algorithms, load: FusedLoad) -> Algorithms:
    """Put a single-launch algorithm first, unless there are many narrow rows for atomics."""
    row_bytes = load.width * load.wide.size
    many_rows = single and load.num_rows > tuning.SINGLE_LAUNCH_NARROW_ROWS
    if many_rows and row_bytes < tuning.SINGLE_LAUNCH_ROW_BYTES:
        ranked = [*single, *others]  # In this package, the name `sorted` is a module.
        ranked.sort(key=lambda algorithm: algorithm.deterministic)
        return iter(ranked)
    return chain(single, others)


def load_balanced(props: DeviceProps, params: Reduction, load: FusedLoad, ids: Spec) -> Algorithms:
    """Yield the algorithms that share the rows evenly among their blocks, the fastest first."""
    # Atomics cannot keep the exponent of a product beside its mantissa.
    atomics = not (is_ordered(params.order) or params.is_scaled(load))
    if atomics_first := atomics and not sorting_wins(params, load):
        yield AtomicReduce(props, params, load, ids)
    yield (in_order := SortedReduce(props, params, load, ids))
    if atomics and not atomics_first:
        yield AtomicReduce(props, params, load, ids)
    if params.order == "sorted" and in_order.workspace_bytes:
        yield SortedReduce(props, params, load, ids, fallback=False)


def sorting_wins(params: Reduction, load: FusedLoad) -> bool:
    """Return whether reducing in the order of the ids, after any sort, beats atomics."""
    op, num_rows, width = params.op, load.num_rows, load.width
    if op == "prod":  # Compare-and-swap takes quadratic time on a long segment.
        return True
    accumulator = atomic_dtype(op, load.wide)
    row_bytes, in_place = width * accumulator.size, accumulator is load.result
    if not in_place and is_sparse(params.num_segments * width, num_rows * width):
        return True
    if params.order == "grouped":
        return row_bytes >= tuning.GROUPED_ROW_BYTES
    min_row, min_total = tuning.SORTING_ROW_BYTES, tuning.SORTING_TOTAL_BYTES
    if op in ("sum", "mean"):
        odd = width * load.wide.size % tuning.VECTOR_BYTES
        min_row = tuning.SORTING_ODD_ROW_BYTES if odd else min_row
        min_total = tuning.SORTING_SUM_BYTES
        num_rows += 0 if in_place else tuning.PASS_ROWS_PER_SEGMENT * params.num_segments
    return row_bytes >= min_row and row_bytes * num_rows >= min_total


def is_sparse(elements: int, updates: int) -> bool:
    """Return whether sorting the updates costs less than passes over all the output's elements."""
    return elements - tuning.SPARSE_ELEMENTS > tuning.SPARSE_ELEMENTS_PER_UPDATE * updates


BROADCAST.register("cuda")(lambda props, *problem: gradients.BroadcastRows(*problem))
REDUCE_ITEMS.register("cuda")(items.ReduceItems)
