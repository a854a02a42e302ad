"""Selects the GPU's algorithm for a gather or a scatter."""

from collections.abc import Iterator
from math import prod

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import opmath_dtype
from shoal._core.primitive import NoOp
from shoal._ops.scatter.cuda import tuning
from shoal._ops.scatter.cuda.algorithms import (
    AtomicScatter,
    BlockScatter,
    GatherElements,
    GatherFlat,
)
from shoal._ops.scatter.cuda.segments import AddRows, GatherRows, SortedScatter, as_segments
from shoal._ops.scatter.op import (
    GATHER,
    SCATTER,
    Gather,
    Scatter,
    drop_axis,
    is_broadcast,
    move_axis,
)
from shoal._ops.segment.cuda import is_sparse, sorting_wins
from shoal._ops.segment.cuda.tuning import VECTOR_BYTES
from shoal._ops.segment.op import width_of


@GATHER.register("cuda")
def gather(props: DeviceProps, params: Gather, target: Spec, index: Spec) -> Iterator[Algorithm]:
    axis, output = params.axis, Spec(index.shape, target.dtype, params.strides)
    row_bytes = prod(drop_axis(target.shape, axis)) * target.dtype.size
    if _moves_rows(axis, target, index, output) and row_bytes % VECTOR_BYTES == 0:
        yield GatherRows(axis, target, index)
        return
    flat = GatherFlat(axis, target, index, output)
    slices = GatherElements(props, axis, target, index, output)
    best, other = (flat, slices) if flat.suitable and not slices.beats_flat else (slices, flat)
    best.alternatives = [other]
    yield best


@SCATTER.register("cuda")
def scatter(
    props: DeviceProps, params: Scatter, target: Spec, index: Spec, updates: Spec
) -> Iterator[Algorithm]:
    if not updates.nbytes:
        yield NoOp(target.dtype)
        return
    block = BlockScatter(props, params, target, index, updates)
    if params.op == "prod" and target.dtype.is_float:
        if block.suitable:
            yield block
        yield SortedScatter(props, params, target, index, updates)
        return
    atomic = AtomicScatter(props, params, target, index, updates)
    rows = _moves_rows(params.axis, target, index, updates)
    if sorts := _sorting_wins(atomic, params, target, index, updates, rows):
        yield SortedScatter(props, params, target, index, updates)
    adds = params.op == "sum" and params.include_self and opmath_dtype(target.dtype) is target.dtype
    if block.suitable:
        block.alternatives = [atomic]
        yield block
    elif rows and adds and not atomic.private_slices:
        yield AddRows(props, params.axis, target, index, updates)
    else:
        atomic.alternatives = [block]
        yield atomic
    if not sorts:
        yield SortedScatter(props, params, target, index, updates)


def _moves_rows(axis: int, target: Spec, index: Spec, values: Spec) -> bool:
    """Return whether a segment kernel can take these as its ids, output and rows, with no copy."""
    ids = is_broadcast(target, index, axis) and index.full_strides[axis] == 1
    return ids and not (move_axis(target, axis, 0).strides or move_axis(values, axis, 0).strides)


def _sorting_wins(
    atomic: AtomicScatter, params: Scatter, target: Spec, index: Spec, updates: Spec, rows: bool
) -> bool:
    if rows and atomic.private_slices < tuning.ACROSS_SLICES:
        reduction, load = as_segments(params, target, index, updates)
        repeats = load.num_rows >= tuning.SORTED_UPDATES_PER_ROW * reduction.num_segments
        vectors = width_of(load.data) * opmath_dtype(target.dtype).size % VECTOR_BYTES == 0
        if (repeats or atomic.workspace_bytes) and vectors and sorting_wins(reduction, load):
            return True
    if params.op == "prod":  # compare-and-swap takes quadratic time on a hot element
        return not atomic.private_slices
    return atomic.workspace_bytes > 0 and is_sparse(prod(target.shape), prod(updates.shape))
