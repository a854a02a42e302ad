"""Checks the ids or offsets of a chunk, and finds the segments that sorted rows reach."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shoal._core.errors import naming
from shoal._core.options import current_options
from shoal._core.primitive import Array
from shoal._dask.chunks import check_within, framework_for, library_of
from shoal._dask.segment.problem import Problem
from shoal._ops.reading import first
from shoal._ops.search.api import searchsorted
from shoal._ops.segment.params import decreasing_offsets, ids_name


class Ends(NamedTuple):
    """The row at which a stretch of sorted ids begins, and its first and last id."""

    row: int
    first: int
    last: int


def check(problem: Problem, ids: Array, start: int = 0) -> None:
    """Raise at a decrease, on a GPU too, and with `check_indices` at an id that is out of range."""
    if current_options().check_indices:
        limit = problem.rows if problem.order == "offsets" else problem.segments - 1
        check_within(ids, start, ids_name(problem.order), limit)
    if problem.order != "unsorted" and (ids[1:] < ids[:-1]).any():
        at = first(framework_for(ids), _falls(problem, ids[:-1], ids[1:]))
        if at is not None:
            pair = ids[at + 1].item(), ids[at].item()
            raise decreasing_offsets(start + at + 1, *pair)


def _falls(problem: Problem, earlier: Any, later: Any) -> Any:
    """Whether they decrease once they are clamped."""
    low, high = (0, problem.rows) if problem.order == "offsets" else (-1, problem.segments)
    return (later < earlier) & (earlier > np.int64(low)) & (later < np.int64(high)) & (low < high)


def joined(problem: Problem, stretches: Sequence[Ends]) -> Ends | None:
    """The ends of neighbouring stretches as one. Raises if the ids decrease across a border."""
    with naming(problem.name):
        for before, after in itertools.pairwise(stretches):
            if _falls(problem, before.last, after.first):
                raise decreasing_offsets(after.row, after.first, before.last)
    return stretches[0]._replace(last=stretches[-1].last) if stretches else None


def boundaries(problem: Problem, offsets: Array) -> tuple[Array]:
    """The offsets, checked and clamped, as int64."""
    with naming(problem.name):
        check(problem, offsets)
    xp, end = library_of(offsets), np.int64(problem.rows)
    return (xp.where(offsets > end, end, xp.maximum(offsets.astype("int64"), 0)),)


def window(problem: Problem, ids: Array, span: slice) -> tuple[int, Array, Ends | None]:
    """The first segment that the rows `span` reach, and their offsets from there to the last."""
    xp = library_of(ids)
    if problem.order == "offsets":
        begun, ended = searchsorted(ids, [span.start + 1, span.stop]).tolist()
        start = max(begun - 1, 0)
        offsets = ids[start : max(ended, start) + 1]
        return start, xp.clip(offsets, span.start, span.stop) - span.start, None
    ends = Ends(span.start, ids[0].item(), ids[-1].item()) if len(ids) else None
    reach = (ends.first, ends.last + 1) if ends else (0, 0)
    start, stop = (min(max(end, 0), problem.segments) for end in reach)
    return start, searchsorted(ids, xp.arange(start, stop + 1)), ends
