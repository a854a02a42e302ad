"""The tasks of a segment reduction: reduce each chunk, merge the partial results, and finish.

Except in `unsorted_segment_*`, a partial result spans only the segments that its rows belong to. So
the work on sorted rows does not grow with the number of chunks times the number of segments.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shoal._core.arrays import Array
from shoal._core.errors import prefix_errors
from shoal._dask.operands import array_module, framework_for
from shoal._dask.segment.chunk import Problem, open_chunk
from shoal._dask.segment.states import REDUCTIONS, State
from shoal._ops.segment.op import DIVIDE, Divide


class Partial(NamedTuple):
    segments: range
    state: State


def reduce_chunk(problem: Problem, spans: Sequence[slice], *blocks: Array) -> Partial:
    with prefix_errors(problem.name):
        chunk = open_chunk(problem, spans, *blocks)
        return Partial(chunk.segments, REDUCTIONS[problem.op](problem).reduce(chunk))


def merge(problem: Problem, parts: Sequence[Partial]) -> Partial:
    """Merge partial results, which are in the order of their chunks and may span any segments."""
    reduction = REDUCTIONS[problem.op](problem)
    reached = [part for part in parts if part.segments] or parts[:1]
    start = min(part.segments.start for part in reached)
    segments = range(start, max(part.segments.stop for part in reached))
    xp = array_module(reached[0].state.values)
    total = reached[0].state.map(lambda x: xp.zeros((len(segments), *x.shape[1:]), x.dtype))
    if reduction.neutral:
        total.values.fill(reduction.neutral)
    for part in reached:
        view = total.slice(part.segments.start - start, part.segments.stop - start)
        reduction.combine(view, part.state)
        if view.counts is not None:
            view.counts[...] += part.state.counts
    return Partial(segments, total)


def finish(problem: Problem, merged: Partial) -> tuple[Array, Array]:
    """Return the values of all the segments, and any positions."""
    values, present = REDUCTIONS[problem.op](problem).finish(merged.state)
    xp, positions = array_module(values), None

    def pad(part: Array, empty: np.generic) -> Array:
        result = xp.full((problem.num_segments, *part.shape[1:]), empty, empty.dtype)
        part = part.astype(empty.dtype, copy=False)
        span = slice(merged.segments.start, merged.segments.stop)
        result[span] = part if present is None else xp.where(present, part, empty)
        return result

    if problem.index_dtype:
        absent = np.dtype(problem.index_dtype).type(problem.num_rows)
        positions = pad(merged.state.positions, absent)
    fill = np.array([problem.fill]).view(problem.dtype)[0]
    return pad(_rounded(problem, values), fill), positions


def _rounded(problem: Problem, values: Array) -> Array:
    """Round to the output dtype by a kernel, because CuPy's cast flushes subnormals."""
    if values.dtype.name == problem.dtype:
        return values
    inputs = values, array_module(values).ones(len(values), values.dtype)
    return framework_for(values).apply(DIVIDE, Divide(problem.result), inputs, True)[0]
