"""Checks ids and offsets, and finds the segments that the rows of a chunk reach."""

import numpy as np

from shoal._core.arrays import Array
from shoal._core.errors import prefix_errors
from shoal._core.options import current_options
from shoal._dask.chunks import check_within, framework_for, library_of
from shoal._dask.segment.problem import Problem
from shoal._ops.grouping.op import decreasing_offsets, ids_name
from shoal._ops.reading import first_true
from shoal._ops.search.api import searchsorted


def check(problem: Problem, ids: Array, start: int = 0) -> None:
    """Raise at offsets that decrease, and with `check_indices` at any value out of range."""
    by_offsets = problem.order == "offsets"
    if current_options().check_indices:
        limit = problem.rows if by_offsets else problem.segments - 1
        check_within(ids, start, ids_name(problem.order), limit)
    if by_offsets:
        clamped = _clamped(problem, ids)
        if (at := first_true(framework_for(ids), clamped[1:] < clamped[:-1])) is not None:
            raise decreasing_offsets(at + 1, ids[at + 1].item(), ids[at].item())


def _clamped(problem: Problem, offsets: Array) -> Array:
    xp, end = library_of(offsets), np.int64(problem.rows)
    return xp.where(offsets > end, end, xp.maximum(offsets.astype("int64"), 0))


def boundaries(problem: Problem, offsets: Array) -> tuple[Array]:
    """The offsets, checked and clamped, as int64."""
    with prefix_errors(problem.name):
        check(problem, offsets)
    return (_clamped(problem, offsets),)


def window(problem: Problem, ids: Array, span: slice) -> tuple[range, Array]:
    """A range of segments that holds the rows `span`, and their ids or offsets within it."""
    if problem.order == "unsorted":
        return range(problem.segments), ids
    if problem.order == "offsets":
        begun, ended = searchsorted(ids, [span.start + 1, span.stop]).tolist()
        start = max(begun - 1, 0)
        offsets = library_of(ids).clip(ids[start : max(ended, start) + 1], span.start, span.stop)
        return range(start, start + len(offsets) - 1), offsets - span.start
    # An id that wraps around in either step is out of range before and after.
    ids = ids.astype("int64", copy=False)
    reached = _extent(ids)
    if reached.start < 0 or reached.stop > problem.segments:
        reached = _extent(ids[(ids >= 0) & (ids < problem.segments)])
    return reached, ids - reached.start


def _extent(ids: Array) -> range:
    return range(int(ids.min()), int(ids.max()) + 1) if len(ids) else range(0)
