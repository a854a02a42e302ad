"""Chooses among the CPU's algorithms for gathering and scattering."""

from collections.abc import Iterator

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT32, FLOAT64, DType
from shoal._core.primitive import NoOp
from shoal._ops.scatter.cpu import tuning
from shoal._ops.scatter.cpu.algorithms import Direct, Problem, Staged
from shoal._ops.scatter.cpu.crowds import UnlessCrowded
from shoal._ops.scatter.cpu.segments import BySegments, OntoSegments, suits_owners, suits_segments
from shoal._ops.scatter.cpu.tiling import Tiling, tiling_of
from shoal._ops.scatter.op import GATHER, SCATTER, Gather, Scatter, drop_axis
from shoal._runtime.cpu.elements import accumulator_dtype, has_exponent, load_dtype
from shoal._runtime.cpu.tuning import MAX_FLOAT32_TERMS


@GATHER.register("cpu")
def gather(props: DeviceProps, params: Gather, table: Spec, index: Spec) -> Iterator[Algorithm]:
    element, problem = table.dtype, Problem(None, table.dtype, index)
    tiling = tiling_of(params.axis, table, index, Spec(index.shape, element, params.strides))
    tiling = tiling.sized(element.size)
    if _repays_copying(tiling):
        yield Staged(problem, tiling, element, False, tuning.MAX_SLOTS)
    yield Direct(problem, tiling, element)


@SCATTER.register("cpu")
def scatter(
    props: DeviceProps, params: Scatter, table: Spec, index: Spec, updates: Spec
) -> Iterator[Algorithm]:
    element, accumulator = table.dtype, accumulator_dtype(params.op, table.dtype)
    if not index.nbytes:
        yield NoOp(accumulator)
        return
    covers = drop_axis(index.shape, params.axis) == drop_axis(table.shape, params.axis)
    problem = Problem(params, element, index, covers)
    tiling = tiling_of(params.axis, table, index, updates)
    if params.op in ("sum", "mean") and load_dtype(element) is FLOAT32:
        for algorithm in _float32_sums(problem, params, tiling):
            algorithm.deterministic = False  # which also asks for float64 totals
            yield algorithm
    yield from _scatters(problem, params, tiling, accumulator)


def _float32_sums(problem: Problem, params: Scatter, tiling: Tiling) -> Iterator[Algorithm]:
    """The algorithms that are faster for their float32 totals, none of which takes many terms."""
    if tiling.line.size < MAX_FLOAT32_TERMS:
        yield from _scatters(problem, params, tiling, FLOAT32)
    elif params.op == "sum" and problem.element is FLOAT32:
        if params.include_self and suits_segments(tiling):
            yield BySegments(params.op, problem, tiling)
        elif not _is_full(tiling):
            wide = next(_scatters(problem, params, tiling, FLOAT64))
            yield UnlessCrowded(problem, tiling, _direct(problem, tiling, FLOAT32), wide)
        elif params.include_self and suits_owners(tiling):
            yield OntoSegments(problem, tiling)


def _scatters(
    problem: Problem, params: Scatter, tiling: Tiling, total: DType
) -> Iterator[Algorithm]:
    """The workspace of the last depends on no stride, so a plan has room for it in any layout."""
    plain = params.op != "mean" and not has_exponent(params.op, total)
    if params.op in ("max", "min") or (total is problem.element and plain):
        if params.include_self and suits_segments(tiling):
            yield BySegments(params.op, problem, tiling)
        sized = tiling.sized(total.size)
        if _repays_copying(sized) or (total is not problem.element and _is_full(sized)):
            yield Staged(problem, sized, total, False, tuning.MAX_SLOTS)
        yield _direct(problem, tiling, total)
        return
    hashed = _repays_hashing(tiling)
    sized = tiling.sized(total.size, hashed)
    for slots in (tuning.MAX_SLOTS, tuning.FEW_SLOTS, 1):
        yield Staged(problem, sized, total, hashed, slots)
    lines = tiling._replace(order="along")
    yield Staged(problem, lines, total, _repays_hashing(lines), 1)


def _direct(problem: Problem, tiling: Tiling, total: DType) -> Direct:
    sized = tiling.sized(total.size)
    large = sized.extent * total.size >= tuning.MIN_SHARED_TABLE_BYTES
    if large and sized.tiles == sized.width == 1:
        sized = sized._replace(order="rows")  # of one element, whose places threads share out
    return Direct(problem, sized, total)


def _is_full(tiling: Tiling) -> bool:
    return 0 < tiling.extent <= tuning.MAX_COPIED_CELLS * tiling.line.size


def _repays_copying(tiling: Tiling) -> bool:
    """Cells that lie far apart crowd into a few sets of the cache, and take many pages."""
    spread = (
        tiling.order != "rows" and not tiling.by_lines and abs(tiling.line.table) > tiling.width
    )
    least, end = tuning.COPIED_PLACES
    return spread and least <= tiling.extent < end and _is_full(tiling)


def _repays_hashing(tiling: Tiling) -> bool:
    most = tuning.MAX_SWEPT_ROWS if tiling.order == "rows" else tuning.MAX_SWEPT_CELLS
    return tiling.extent > most * tiling.line.size
