"""Chooses among the CPU algorithms of the segment primitives."""

from collections.abc import Iterator
from typing import Any

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._ops.grouping.cpu.base import with_unsorted_fallback
from shoal._ops.segment.cpu import gradients, items, reductions
from shoal._ops.segment.op import BROADCAST, REDUCE, REDUCE_ITEMS, Reduce


@REDUCE.register("cpu")
def reduce(props: DeviceProps, params: Reduce, *specs: Any) -> Iterator[Algorithm]:
    problem = reductions.Problem(params, *specs)
    if params.order != "sorted":
        return reductions.candidates(problem)
    # The fallback's workspace is reserved even if it never runs, so take the smallest.
    unsorted = reductions.candidates(problem._replace(params=params._replace(order="unsorted")))
    fallback = min((x for x in unsorted if x.deterministic), key=lambda x: x.workspace_bytes)
    algorithm = next(reductions.candidates(problem))
    ids, num_segments = problem.ids, params.num_segments
    return with_unsorted_fallback(algorithm, fallback, ids, num_segments, algorithm.attempt)


@BROADCAST.register("cpu")
def broadcast(props: DeviceProps, *problem: Any) -> Iterator[Algorithm]:
    params, values, ids, positions, weights = problem
    if weights:
        yield gradients.BroadcastWeighted(params, values, ids, weights)
    else:
        yield gradients.BroadcastRows(params, values, ids, positions)


REDUCE_ITEMS.register("cpu")(items.ReduceItems)
