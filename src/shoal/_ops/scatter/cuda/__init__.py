"""Chooses among the GPU's algorithms for scattering and gathering."""

from collections.abc import Iterator
from math import prod

from shoal._core.algorithm import Algorithm, DeviceFacts
from shoal._core.primitive import Nothing, Spec
from shoal._ops.scatter.cuda import tuning
from shoal._ops.scatter.cuda.atomic import AtomicScatter
from shoal._ops.scatter.cuda.gather import GatherCells, GatherRows
from shoal._ops.scatter.cuda.ordered import OrderedScatter, as_segments
from shoal._ops.scatter.params import Gather, Scatter, is_broadcast, moved
from shoal._ops.segment.cuda import order_wins


def gather(facts: DeviceFacts, params: Gather, table: Spec, index: Spec) -> Iterator[Algorithm]:
    axis, output = params.axis, Spec(index.shape, table.dtype, params.strides)
    ids = is_broadcast(table, index, axis) and index.steps[axis] == 1
    if ids and _is_rows(table, axis) and _is_rows(output, axis):
        yield GatherRows(axis, table, index)
    else:
        yield GatherCells(facts, axis, table, index, output)


def scatter(
    facts: DeviceFacts, params: Scatter, table: Spec, index: Spec, updates: Spec
) -> Iterator[Algorithm]:
    if not updates.nbytes:
        yield Nothing(table.dtype)
        return
    atomic = AtomicScatter(facts, params, table, index, updates)
    sorts = _sorting_wins(atomic, params, table, index, updates)
    if not sorts:
        yield atomic
    yield OrderedScatter(facts, params, table, index, updates)
    if sorts:
        yield atomic


def _sorting_wins(
    atomic: AtomicScatter, params: Scatter, table: Spec, index: Spec, updates: Spec
) -> bool:
    axis = params.axis
    if is_broadcast(table, index, axis) and _is_rows(updates, axis):
        repeats = index.shape[axis] >= tuning.SORTED_ROWS_PER_PLACE * table.shape[axis]
        private = atomic.private_lines >= tuning.ACROSS_LINES
        if repeats and not private and order_wins(*as_segments(params, table, index, updates)):
            return True
    if params.op == "prod":  # compare-and-swap takes quadratic time on a popular cell
        return not atomic.private_lines
    cells = prod(table.shape) - tuning.SPARSE_CELLS
    return atomic.workspace_bytes > 0 and cells > tuning.SPARSE_CELLS_PER_UPDATE * prod(
        updates.shape
    )


def _is_rows(array: Spec, axis: int) -> bool:
    """Whether it would be C-contiguous with `axis` first."""
    return moved(array, axis, 0).strides is None
