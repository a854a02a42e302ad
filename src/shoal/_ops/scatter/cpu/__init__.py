"""Selects the CPU's algorithm for a gather or a scatter."""

from collections.abc import Callable, Iterator
from functools import partial

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT32, FLOAT64, DType
from shoal._core.primitive import NoOp
from shoal._ops.scatter.cpu import segments, tuning
from shoal._ops.scatter.cpu.algorithms import Direct, Problem, SplitAmongMany, Staged, UnlessHot
from shoal._ops.scatter.cpu.tiling import Axis, Tiling, plan_tiling
from shoal._ops.scatter.op import GATHER, SCATTER, Gather, Scatter, drop_axis
from shoal._runtime.cpu.elements import accumulator_dtype, has_exponent, load_dtype
from shoal._runtime.cpu.tuning import MAX_FLOAT32_TERMS


@GATHER.register("cpu")
def gather(props: DeviceProps, params: Gather, target: Spec, index: Spec) -> Iterator[Algorithm]:
    element, problem = target.dtype, Problem(None, target.dtype, index)
    tiling = plan_tiling(params.axis, target, index, Spec(index.shape, element, params.strides))
    tiling = tiling.sized(element.size, gathers=True)
    if _staging_pays(tiling):
        yield Staged(problem, tiling, element, False, tuning.MAX_BUFFERS)
    yield Direct(problem, tiling, element)


@SCATTER.register("cpu")
def scatter(
    props: DeviceProps, params: Scatter, target: Spec, index: Spec, updates: Spec
) -> Iterator[Algorithm]:
    element, accumulator = target.dtype, accumulator_dtype(params.op, target.dtype)
    if not index.nbytes:
        yield NoOp(accumulator)
        return
    covers = drop_axis(index.shape, params.axis) == drop_axis(target.shape, params.axis)
    problem = Problem(params, element, index, covers)
    tiling = plan_tiling(params.axis, target, index, updates)
    if params.op in ("sum", "mean") and load_dtype(element) is FLOAT32:
        for algorithm in _float32_sums(problem, params, tiling):
            algorithm.deterministic = False  # asking for determinism also asks for float64 sums
            yield algorithm
    yield from _scatters(problem, params, tiling, accumulator)


def _float32_sums(problem: Problem, params: Scatter, tiling: Tiling) -> Iterator[Algorithm]:
    """Yield the faster algorithms that accumulate in float32, never over many terms at once."""
    if tiling.along.size < MAX_FLOAT32_TERMS:
        yield from _scatters(problem, params, tiling, FLOAT32)
    elif params.op == "sum" and problem.element is FLOAT32:
        if params.include_self and segments.has_narrow_rows(tiling):
            yield segments.ReduceSegments(params.op, problem, tiling)
        elif not _is_densely_indexed(tiling):
            wide = next(_scatters(problem, params, tiling, FLOAT64))
            yield UnlessHot(problem, tiling, _direct(problem, tiling, FLOAT32), wide)
        elif params.include_self and segments.has_wide_rows(tiling):
            yield segments.AddToSegments(problem, tiling)


def _scatters(
    problem: Problem, params: Scatter, tiling: Tiling, total: DType
) -> Iterator[Algorithm]:
    """Yield the algorithms that accumulate in the dtype `total`.

    The workspace of the last one depends on no stride, so a plan has room for it in any layout.
    """
    plain = params.op != "mean" and not has_exponent(params.op, total)
    if params.op in ("max", "min") or (total is problem.element and plain):
        if params.include_self and segments.has_narrow_rows(tiling):
            yield segments.ReduceSegments(params.op, problem, tiling)
        sized = tiling.sized(total.size)
        if _staging_pays(sized) or (total is not problem.element and _is_densely_indexed(sized)):
            build = partial(
                Staged, problem, accumulator=total, hashed=False, buffers=tuning.MAX_BUFFERS
            )
            yield _split_if_large(build, sized, total)
        yield _direct(problem, tiling, total)
        return
    hashed = _hashing_pays(tiling)
    sized = tiling.sized(total.size, hashed)
    for buffers in (tuning.MAX_BUFFERS, tuning.FEW_BUFFERS, 1):
        build = partial(Staged, problem, accumulator=total, hashed=hashed, buffers=buffers)
        yield build(sized) if hashed else _split_if_large(build, sized, total)
    slices = tiling._replace(order="along")
    yield Staged(problem, slices, total, _hashing_pays(slices), 1)


def _direct(problem: Problem, tiling: Tiling, total: DType) -> Algorithm:
    return _split_if_large(
        lambda each: Direct(problem, each, total), tiling.sized(total.size), total
    )


def _split_if_large(build: Callable[[Tiling], Direct], tiling: Tiling, total: DType) -> Algorithm:
    """Let threads split the indices of narrow tiles that outgrow one core's cache."""
    size, rows = tiling.dim_size * tiling.width * total.size, tiling.order == "rows"
    if size < tuning.MIN_SHARED_TARGET_BYTES or tiling.width > tuning.MAX_NARROW_WIDTH:
        return build(tiling)
    if not (rows or tiling.tiles == tiling.width == 1):
        return build(tiling)
    # A single slice is a column of rows that have one element each.
    axes = tiling.axes if rows else (Axis(1, 1, 0, 1),)
    split = build(tiling._replace(axes=axes, order="rows", filters=True))
    if size < tuning.MIN_SPLIT_TARGET_BYTES:
        return SplitAmongMany(build(tiling), split, tuning.MIN_SPLIT_THREADS)
    # Filtered rows are prefetched, which pays even on one thread, unless staging sweeps them all.
    return SplitAmongMany(build(tiling), split, 2) if isinstance(split, Staged) else split


def _is_densely_indexed(tiling: Tiling) -> bool:
    return 0 < tiling.dim_size <= tuning.MAX_STAGED_PER_UPDATE * tiling.along.size


def _staging_pays(tiling: Tiling) -> bool:
    """Return whether to stage. Widely strided elements share few cache sets and span many pages."""
    interleaved = tiling.order != "rows" and not tiling.slice_major
    spread = interleaved and abs(tiling.along.target) > tiling.width
    least, end = tuning.STAGED_DIM_SIZES
    return spread and least <= tiling.dim_size < end and _is_densely_indexed(tiling)


def _hashing_pays(tiling: Tiling) -> bool:
    most = tuning.MAX_SWEPT_ROWS if tiling.order == "rows" else tuning.MAX_SWEPT_ELEMENTS
    return tiling.dim_size > most * tiling.along.size
