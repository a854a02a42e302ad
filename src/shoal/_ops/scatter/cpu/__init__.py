"""Chooses among the CPU's algorithms for gathering and scattering."""

from collections.abc import Iterator

from shoal._core.algorithm import Algorithm, DeviceFacts
from shoal._core.dtypes import DType
from shoal._core.primitive import Nothing, Spec
from shoal._cpu.elements import accumulator_of, working_type
from shoal._ops.scatter.cpu import tuning
from shoal._ops.scatter.cpu.algorithms import EXACT_FLOAT32_COUNTS, Direct, Problem, Staged
from shoal._ops.scatter.cpu.segments import BySegments, suits_segments
from shoal._ops.scatter.cpu.tiling import Tiling, tiling_of
from shoal._ops.scatter.params import Gather, Scatter


def gather(facts: DeviceFacts, params: Gather, table: Spec, index: Spec) -> Iterator[Algorithm]:
    element, problem = table.dtype, Problem(None, table.dtype, index)
    tiling = tiling_of(params.axis, table, index, Spec(index.shape, element, params.strides))
    tiling = tiling.sized(element.size)
    if _repays_copying(tiling):
        yield Staged(problem, tiling, element, False, tuning.MAX_SLOTS)
    yield Direct(problem, tiling, element)


def scatter(
    facts: DeviceFacts, params: Scatter, table: Spec, index: Spec, updates: Spec
) -> Iterator[Algorithm]:
    element, accumulator = table.dtype, accumulator_of(params.op, table.dtype)
    if not index.nbytes:
        yield Nothing(accumulator)
        return
    problem, tiling = Problem(params, element, index), tiling_of(params.axis, table, index, updates)
    # A narrow total would stall, but not its count.
    stalls = params.op == "mean" and tiling.line.size >= EXACT_FLOAT32_COUNTS
    for total in dict.fromkeys((accumulator if stalls else working_type(element), accumulator)):
        for algorithm in _scatters(facts, problem, params, tiling, total):
            algorithm.deterministic = total is accumulator
            yield algorithm


def _scatters(
    facts: DeviceFacts, problem: Problem, params: Scatter, tiling: Tiling, total: DType
) -> Iterator[Algorithm]:
    """The workspace of the last depends on no stride, so a plan has room for it in any layout."""
    if params.op in ("max", "min") or (total is problem.element and params.op != "mean"):
        if params.include_self and suits_segments(tiling):
            yield BySegments(facts, params.op, problem, tiling)
        sized = tiling.sized(total.size)
        if _repays_copying(sized) or (total is not problem.element and _is_full(sized)):
            yield Staged(problem, sized, total, False, tuning.MAX_SLOTS)
        large = sized.extent * total.size >= tuning.MIN_SHARED_TABLE_BYTES
        if large and sized.tiles == sized.width == 1:
            sized = sized._replace(order="rows")  # of one element, whose places threads share out
        yield Direct(problem, sized, total)
        return
    hashed = _repays_hashing(tiling)
    sized = tiling.sized(total.size, hashed)
    for slots in (tuning.MAX_SLOTS, tuning.FEW_SLOTS, 1):
        yield Staged(problem, sized, total, hashed, slots)
    lines = tiling._replace(order="along")
    yield Staged(problem, lines, total, _repays_hashing(lines), 1)


def _is_full(tiling: Tiling) -> bool:
    return 0 < tiling.extent <= tuning.MAX_COPIED_CELLS * tiling.line.size


def _repays_copying(tiling: Tiling) -> bool:
    """Cells that lie far apart crowd into a few sets of the cache, and take many pages."""
    spread = (
        tiling.order != "rows" and not tiling.by_lines and abs(tiling.line.table) > tiling.width
    )
    return spread and tiling.extent in tuning.COPIED_PLACES and _is_full(tiling)


def _repays_hashing(tiling: Tiling) -> bool:
    most = tuning.MAX_SWEPT_ROWS if tiling.order == "rows" else tuning.MAX_SWEPT_CELLS
    return tiling.extent > most * tiling.line.size
