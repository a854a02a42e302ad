"""Chooses among the GPU's algorithms for scattering and gathering."""

from collections.abc import Iterator
from math import prod

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import opmath_dtype
from shoal._core.primitive import NoOp
from shoal._ops.scatter.cuda import tuning
from shoal._ops.scatter.cuda.atomic import AtomicScatter
from shoal._ops.scatter.cuda.gather import GatherCells
from shoal._ops.scatter.cuda.ordered import OrderedScatter, as_segments
from shoal._ops.scatter.cuda.owned import OwnedScatter
from shoal._ops.scatter.cuda.rows import AddRows, GatherRows
from shoal._ops.scatter.op import GATHER, SCATTER, Gather, Scatter, is_broadcast, move_axis
from shoal._ops.segment.cuda import is_sparse, sorting_wins
from shoal._ops.segment.cuda.tuning import VECTOR_BYTES
from shoal._ops.segment.op import width_of


@GATHER.register("cuda")
def gather(props: DeviceProps, params: Gather, table: Spec, index: Spec) -> Iterator[Algorithm]:
    axis, output = params.axis, Spec(index.shape, table.dtype, params.strides)
    if _moves_rows(axis, table, index, output):
        yield GatherRows(axis, table, index)
    else:
        yield GatherCells(props, axis, table, index, output)


@SCATTER.register("cuda")
def scatter(
    props: DeviceProps, params: Scatter, table: Spec, index: Spec, updates: Spec
) -> Iterator[Algorithm]:
    if not updates.nbytes:
        yield NoOp(table.dtype)
        return
    owned = OwnedScatter(props, params, table, index, updates)
    if params.op == "prod" and table.dtype.is_float:
        yield from [owned] * owned.suitable
        yield OrderedScatter(props, params, table, index, updates)
        return
    atomic = AtomicScatter(props, params, table, index, updates)
    rows = _moves_rows(params.axis, table, index, updates)
    if sorts := _sorting_wins(atomic, params, table, index, updates, rows):
        yield OrderedScatter(props, params, table, index, updates)
    adds = params.op == "sum" and params.include_self and opmath_dtype(table.dtype) is table.dtype
    if owned.suitable:
        owned.alternatives = [atomic]
        yield owned
    elif rows and adds and not atomic.private_lines:
        yield AddRows(props, params.axis, table, index, updates)
    else:
        atomic.alternatives = [owned]
        yield atomic
    if not sorts:
        yield OrderedScatter(props, params, table, index, updates)


def _moves_rows(axis: int, table: Spec, index: Spec, listed: Spec) -> bool:
    """Whether these are the ids, the table and the rows of a segment kernel, as they lie."""
    ids = is_broadcast(table, index, axis) and index.full_strides[axis] == 1
    return ids and not (move_axis(table, axis, 0).strides or move_axis(listed, axis, 0).strides)


def _sorting_wins(
    atomic: AtomicScatter, params: Scatter, table: Spec, index: Spec, updates: Spec, rows: bool
) -> bool:
    if rows and atomic.private_lines < tuning.ACROSS_LINES:
        reduction, terms = as_segments(params, table, index, updates)
        repeats = terms.rows >= tuning.SORTED_ROWS_PER_PLACE * reduction.num_segments
        vectors = width_of(terms.data) * opmath_dtype(table.dtype).size % VECTOR_BYTES == 0
        if (repeats or atomic.workspace_bytes) and vectors and sorting_wins(reduction, terms):
            return True
    if params.op == "prod":  # compare-and-swap takes quadratic time on a popular cell
        return not atomic.private_lines
    return atomic.workspace_bytes > 0 and is_sparse(prod(table.shape), prod(updates.shape))
